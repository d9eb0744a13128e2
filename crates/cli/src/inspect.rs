//! `rushlight inspect`, and the account of a table's columns that `train` also gives.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use rushlight_data::{ColumnInfo, Encoding, Kind, Target, Use};
use rushlight_train::Model;
use serde::Serialize;

use crate::progress;
use crate::table_flags::{ColumnFlags, TextFlags};
use crate::terminal::{self, Table};

/// Of a wider table, `train` shows only the columns that are not bare, complete numbers.
const MOST_COLUMNS_SHOWN: usize = 40;

#[derive(Args)]
pub struct Arguments {
    /// A run folder or its model.safetensors, or any data that train takes
    #[arg(value_name = "MODEL|DATA")]
    subject: PathBuf,
    #[command(flatten)]
    columns: ColumnFlags,
    #[command(flatten)]
    text: TextFlags,
}

/// What is printed. A part that does not apply is left out.
#[derive(Default, Serialize)]
struct Account {
    #[serde(skip_serializing_if = "Option::is_none")]
    rows: Option<usize>,
    #[serde(flatten)]
    network: Option<Network>,
    #[serde(flatten)]
    goal: Option<Goal>,
    columns: Vec<ColumnInfo>,
}

#[derive(Serialize)]
struct Network {
    recipe: String,
    members: usize,
    widths: Vec<usize>,
    activation: &'static str,
}

#[derive(Serialize)]
struct Goal {
    inputs: usize,
    target: String,
    task: &'static str,
    labels: Option<Vec<String>>,
}

pub fn run(arguments: &Arguments, json: bool) -> Result<()> {
    let account = if Model::is_at(&arguments.subject) {
        let model = Model::load(&arguments.subject)?;
        let network = Network {
            recipe: format!("{:?}", model.recipe()).to_lowercase(),
            members: model.members(),
            widths: model.widths().to_vec(),
            activation: model.activation().name(),
        };
        Account { network: Some(network), ..Account::of(model.encoding()) }
    } else {
        terminal::noting(|notes| of_data(arguments, notes))?
    };
    Ok(if json { terminal::json(&account) } else { account.print() }?)
}

fn of_data(
    Arguments { subject, columns, text }: &Arguments,
    notes: &mut Vec<String>,
) -> Result<Account> {
    let source = progress::locate(subject)?;
    let (samples, mut choices) = (source.train(&text.reading())?, columns.choices(&source));
    choices.mark_missing = !choices.unscaled;
    let table = samples.table().filter(|_| choices.target.is_none());
    let error = match Encoding::fit(samples, &choices, notes) {
        Ok((encoding, data)) => {
            return Ok(Account { rows: Some(data.features.rows), ..Account::of(&encoding) });
        }
        Err(error) => error,
    };
    // A table that cannot yet be trained on is worth seeing too.
    notes.clear();
    let described = table.map(|table| table.describe(&choices, notes));
    let Some(Ok((rows, columns))) = described else { return Err(error.into()) };
    notes.retain(|note| *note != error.reason);
    notes.push(format!("train would stop: {}", error.reason));
    Ok(Account { rows: Some(rows), columns, ..Account::default() })
}

impl Account {
    fn of(encoding: &Encoding) -> Self {
        let (task, labels) = match &encoding.target {
            Target::Classes { labels, .. } => ("classification", Some(labels.clone())),
            Target::Number { .. } => ("regression", None),
        };
        let goal = Goal {
            inputs: encoding.width(),
            target: encoding.target.name().to_owned(),
            task,
            labels,
        };
        Self {
            goal: Some(goal),
            columns: encoding.columns().into_iter().cloned().collect(),
            ..Self::default()
        }
    }

    fn print(&self) -> std::io::Result<()> {
        let facts = [
            self.rows.map(|rows| format!("{rows} rows")),
            self.network.as_ref().map(|x| {
                format!(
                    "the {} recipe, {} x {:?} with {}",
                    x.recipe, x.members, x.widths, x.activation
                )
            }),
            self.goal
                .as_ref()
                .map(|x| format!("{} of `{}` from {} inputs", x.task, x.target, x.inputs)),
        ];
        terminal::result(&facts.into_iter().flatten().collect::<Vec<_>>().join("; "))?;
        lines(&self.columns.iter().collect::<Vec<_>>())
            .iter()
            .try_for_each(|line| terminal::result(line))
    }
}

pub fn columns_in_brief(encoding: &Encoding) -> Vec<String> {
    let all = encoding.columns();
    let is_plain = |x: &ColumnInfo| {
        (x.kind, x.usage, x.missing) == (Kind::Number, Use::Input, 0) && x.detail.is_empty()
    };
    let shown: Vec<_> =
        all.iter().copied().filter(|x| all.len() <= MOST_COLUMNS_SHOWN || !is_plain(x)).collect();
    let hidden = all.len() - shown.len();
    let mut lines = lines(&shown);
    lines.extend(
        (hidden > 0)
            .then(|| format!("the other {hidden} columns are inputs: numbers, with none missing")),
    );
    lines
}

fn lines(columns: &[&ColumnInfo]) -> Vec<String> {
    if columns.is_empty() { vec![] } else { table(columns).lines() }
}

pub fn table(columns: &[&ColumnInfo]) -> Table {
    let row = |ColumnInfo { name, kind, missing, usage, detail }: &&ColumnInfo| {
        let usage = match usage {
            Use::Target => "target",
            Use::Weight => "weight",
            Use::Input => "input",
            Use::LeftOut => "left out",
        };
        let kind = format!("{kind:?}").to_lowercase();
        vec![terminal::printable(name), kind, missing.to_string(), usage.to_owned(), detail.clone()]
    };
    let header = ["column", "type", "missing", "use", ""].map(str::to_owned).into();
    Table { header, rows: columns.iter().map(row).collect() }
}
