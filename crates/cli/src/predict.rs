//! `rushlight predict`.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use rushlight_data::Samples;
use rushlight_train::{Model, Predictions};
use serde_json::{Map, Value, json};

use crate::output::Output;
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
    let (model, samples) = subject.open(true)?;
    let labels = model.encoding().target.labels();
    let job = (subject, &model, samples);
    match out {
        None if json => {
            let mut all = Vec::new();
            predict(job, |predictions, _| {
                all.push(predictions);
                Ok(())
            })?;
            let all = all.into_iter().reduce(Predictions::followed_by).expect("there is a row");
            terminal::json(&columns(&all, labels))?;
        }
        None => {
            let write = |x, is_first| write_csv(io::stdout().lock(), &x, labels, is_first);
            predict(job, |x, is_first| Ok(write(x, is_first).map_err(terminal::unwritten)?))?;
        }
        Some(path) => {
            let output = Output::create(path, &[&subject.data, &subject.model])?;
            let rows = predict(job, |x, is_first| {
                output.write(|file| write_csv(file, &x, labels, is_first))
            })?;
            output.commit()?;
            if json {
                terminal::json(&json!({ "out": path.display().to_string(), "rows": rows }))?;
            }
        }
    }
    Ok(())
}

/// Hands `take` each piece, and whether it is the first. Returns the number of rows.
fn predict(
    (subject, model, samples): (&eval::Arguments, &Model, Samples),
    mut take: impl FnMut(Predictions, bool) -> Result<()>,
) -> Result<usize> {
    let (mut oracle, mut rows) = (None, 0);
    terminal::noting(|notes| {
        model.encoding().stream_features(samples, notes, |features| {
            let (oracle, before) = (subject.oracle(&mut oracle, model, &features)?, rows);
            rows += features.rows;
            take(
                oracle.predictions(features).map_err(|error| error.after_rows(before))?,
                before == 0,
            )
        })
    })?;
    Ok(rows)
}

fn write_csv(
    out: impl Write,
    predictions: &Predictions,
    labels: &[String],
    has_header: bool,
) -> io::Result<()> {
    // csv's own conversion would hide the kind of error.
    let cause = |error: csv::Error| match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => io::Error::other(format!("{other:?}")),
    };
    let mut csv = csv::WriterBuilder::new().has_headers(false).from_writer(out);
    let header = labels.iter().map(|label| format!("p_{}", terminal::printable(label)));
    if has_header {
        csv.write_record(["prediction".to_owned()].into_iter().chain(header)).map_err(cause)?;
    }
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
