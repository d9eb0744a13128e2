//! `rushlight predict`.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;
use rushlight_data::Target;
use rushlight_train::Predictions;
use serde_json::{Map, Value, json};

use crate::{eval, terminal};

#[derive(Args)]
pub struct Arguments {
    /// Write the CSV here instead of to standard output
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    #[command(flatten)]
    subject: eval::Arguments,
}

pub fn run(Arguments { out, subject }: &Arguments, json: bool) -> Result<()> {
    if let Some(out) = out {
        let inputs = [&subject.data, &subject.model, &subject.model.join("model.safetensors")];
        ensure!(
            !inputs.iter().any(|input| is_same_file(input, out)),
            "{}: --out would overwrite an input",
            out.display()
        );
    }
    let (model, samples) = subject.open(true)?;
    let features = terminal::noting(|notes| model.encoding().features(samples, notes))?;
    let (backend, rows) = (subject.backend.open_for(model.demand(&features))?, features.rows);
    let predictions = model.predict(&backend, features)?;
    let labels = match &model.encoding().target {
        Target::Classes { labels, .. } => &labels[..],
        Target::Number { .. } => &[],
    };
    match out {
        None if json => terminal::json(&columns(&predictions, labels))?,
        None => write_csv(io::stdout().lock(), &predictions, labels)?,
        Some(path) => {
            let written = File::create(path).and_then(|file| write_csv(file, &predictions, labels));
            written.with_context(|| format!("cannot write {}", path.display()))?;
            if json {
                terminal::json(&json!({ "out": path.display().to_string(), "rows": rows }))?;
            }
        }
    }
    Ok(())
}

fn is_same_file(a: &Path, b: &Path) -> bool {
    a.is_file() && a.canonicalize().ok() == b.canonicalize().ok()
}

fn write_csv(out: impl Write, predictions: &Predictions, labels: &[String]) -> io::Result<()> {
    // csv's own conversion would hide the kind of error, and so a closed pipe.
    let cause = |error: csv::Error| match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => io::Error::other(format!("{other:?}")),
    };
    let mut csv = csv::WriterBuilder::new().has_headers(false).from_writer(out);
    let header = labels.iter().map(|label| format!("p_{}", terminal::printable(label)));
    csv.write_record(["prediction".to_owned()].into_iter().chain(header)).map_err(cause)?;
    match predictions {
        Predictions::Numbers(numbers) => {
            numbers.iter().try_for_each(|number| csv.serialize(number)).map_err(cause)?
        }
        Predictions::Classes { classes, log_probabilities } => {
            let cells: Vec<_> = labels.iter().map(|label| inert(label)).collect();
            for row in log_probabilities.chunks_exact(*classes) {
                let probabilities: Vec<_> = row.iter().map(|log| log.exp() as f32).collect();
                csv.serialize((&cells[Predictions::likeliest(row)], probabilities))
                    .map_err(cause)?;
            }
        }
    }
    csv.flush()
}

/// `label` as a cell that no spreadsheet takes for a formula, and no terminal for a command.
fn inert(label: &str) -> String {
    let is_formula =
        label.starts_with(['=', '+', '-', '@']) && !label.parse().is_ok_and(f64::is_finite);
    format!("{}{}", if is_formula { "'" } else { "" }, terminal::printable(label))
}

/// The columns of the CSV, as arrays by name.
fn columns(predictions: &Predictions, labels: &[String]) -> Map<String, Value> {
    match predictions {
        Predictions::Numbers(numbers) => {
            Map::from_iter([("prediction".to_owned(), json!(numbers))])
        }
        Predictions::Classes { classes, log_probabilities } => {
            let rows = log_probabilities.chunks_exact(*classes);
            let likeliest =
                rows.clone().map(|row| labels[Predictions::likeliest(row)].as_str()).collect();
            let column = |(class, label)| {
                (
                    format!("p_{label}"),
                    rows.clone().map(|row: &[f64]| f64::exp(row[class])).collect(),
                )
            };
            [("prediction".to_owned(), likeliest)]
                .into_iter()
                .chain(labels.iter().enumerate().map(column))
                .collect()
        }
    }
}
