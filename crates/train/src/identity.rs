//! What makes a run the run that it is: its data and its settings, but not its device.

use std::fmt::Debug;
use std::hash::Hasher;

use bytemuck::cast_slice;
use rushlight_data::{Encoding, Labelled, Values};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use twox_hash::XxHash3_64;

use crate::archive::Archive;
use crate::weights::weights_at;
use crate::{Job, Result, Settings, Validation};

/// Starts a value that is a digest, and so not worth showing.
const DIGEST: char = '#';
/// Of a table, those that stay in cache while each column is hashed.
const ROWS_AT_ONCE: usize = 256;

/// Facts by name. Those that others follow from come first.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Identity(Map<String, Value>);

impl Identity {
    /// That of a job that has not started.
    pub fn of(Job { encoding, data, validation, init, settings }: &Job) -> Result<Self> {
        let mut this = Self::default();
        this.add("the number of rows", data.features.rows);
        this.0.insert("--target".to_owned(), encoding.target.name().into());
        this.add("--recipe", settings.recipe);
        for column in encoding.columns() {
            this.add(
                &format!("the use of the column `{}`", column.name),
                (column.kind, column.usage),
            );
        }
        this.add_data("", encoding, data);
        match validation {
            Validation::Folds => {}
            Validation::Share(share) => this.add("--validation", share),
            Validation::Rows(rows) => this.add_data(" of --validation", encoding, rows),
        }
        if let Some(path) = init {
            this.add_digest(
                "--init",
                XxHash3_64::oneshot(&Archive::read(&weights_at(path))?.bytes),
            );
        }
        this.add_settings(settings);
        Ok(this)
    }

    fn add_data(
        &mut self,
        whose: &str,
        encoding: &Encoding,
        Labelled { features, targets, .. }: &Labelled,
    ) {
        let outcomes: Vec<_> =
            targets.iter().flat_map(|x| [x.value, x.weight].map(|x| x.max(f64::MIN))).collect();
        let mut target = starting_with(encoding.target.labels().join("\0").as_bytes());
        target.write(cast_slice(&outcomes));
        self.add_digest(&format!("the target{whose}"), target.finish());
        let meanings = encoding.meanings();
        let mut columns: Vec<_> =
            encoding.inputs_by_column().zip(meanings.iter().map(|x| starting_with(x))).collect();
        let bytes = match &features.values {
            Values::F32(values) if !columns.is_empty() => {
                for rows in values.chunks(ROWS_AT_ONCE * features.width()) {
                    for ((_, inputs), hasher) in &mut columns {
                        let own =
                            rows.chunks(features.width()).flat_map(|row| &row[inputs.clone()]);
                        hasher.write(cast_slice(&own.copied().collect::<Vec<_>>()));
                    }
                }
                for ((name, _), hasher) in columns {
                    self.add_digest(&format!("the column `{name}`{whose}"), hasher.finish());
                }
                return;
            }
            Values::U8(values) => values,
            Values::F32(values) => cast_slice(values),
            Values::F64(values) => cast_slice(values),
        };
        let mut array = starting_with(&meanings[0]);
        array.write(bytes);
        self.add_digest(&format!("the array x{whose}"), array.finish());
    }

    fn add_settings(&mut self, settings: &Settings) {
        let Settings {
            recipe: _,
            deadline: _,
            members,
            is_sweep,
            hidden,
            activation,
            dropout,
            label_smoothing,
            distance,
            optimizer,
            rate: _,
            momentum,
            weight_decay: _,
            clip,
            averaging,
            schedule,
            warm_up,
            epochs,
            patience,
            batch,
            seed,
            shuffle,
        } = settings;
        let flags: [(_, &dyn Debug); 19] = [
            ("--sweep", &is_sweep.then_some(members)),
            ("--members", members),
            ("--hidden", hidden),
            ("--activation", &format_args!("{}", activation.name())),
            ("--dropout", dropout),
            ("--label-smoothing", label_smoothing),
            ("--loss", distance),
            ("--optimizer", optimizer),
            ("--lr", &settings.peak_rate()),
            ("--momentum", momentum),
            ("--weight-decay", &settings.decay()),
            ("--clip", clip),
            ("--schedule", schedule),
            ("--warmup", warm_up),
            ("--epochs", epochs),
            ("--patience", patience),
            ("--batch", batch),
            ("--seed", seed),
            ("--no-shuffle", &!shuffle),
        ];
        flags.into_iter().for_each(|(flag, value)| self.add(flag, value));
        self.add("the averaging of weights", averaging);
    }

    /// Adds a fact, unless it is `None`.
    pub fn add(&mut self, name: &str, value: impl Debug) {
        let text = format!("{value:?}").to_lowercase();
        let text = text.strip_prefix("some(").and_then(|x| x.strip_suffix(')')).unwrap_or(&text);
        if text != "none" {
            self.0.insert(name.to_owned(), text.into());
        }
    }

    fn add_digest(&mut self, name: &str, digest: u64) {
        self.0.insert(name.to_owned(), format!("{DIGEST}{digest:016x}").into());
    }

    /// The first thing that differs from an `earlier` run, if any does.
    pub fn difference(&self, earlier: &Self) -> Option<String> {
        let name =
            self.0.keys().chain(earlier.0.keys()).find(|&x| self.0.get(x) != earlier.0.get(x))?;
        let [was, is] =
            [earlier, self].map(|x| x.0.get(name).and_then(Value::as_str).unwrap_or("not given"));
        Some(match was.starts_with(DIGEST) || is.starts_with(DIGEST) {
            true => format!("{name} has changed"),
            false => format!("{name} was {was}, and is now {is}"),
        })
    }
}

fn starting_with(bytes: &[u8]) -> XxHash3_64 {
    let mut hasher = XxHash3_64::new();
    hasher.write(bytes);
    hasher
}
