//! `rushlight eval`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use rushlight_data::{Features, Reading, Samples};
use rushlight_train::{Model, Oracle, Tally};

use crate::flags::BackendFlags;
use crate::table_flags::TextFlags;
use crate::{progress, terminal};

#[derive(Args)]
#[group(id = "model and data")]
pub struct Arguments {
    /// A run folder, or its model.safetensors
    pub model: PathBuf,
    /// As for train. Where the data has a test part, that is used
    pub data: PathBuf,
    #[command(flatten)]
    text: TextFlags,
    #[command(flatten)]
    pub backend: BackendFlags,
}

impl Arguments {
    pub fn open(&self, keep_empty_rows: bool) -> Result<(Model, Samples)> {
        self.backend.check()?;
        let model = Model::load(&self.model)?;
        let reading = model.encoding().reading(Reading { keep_empty_rows, ..self.text.reading() });
        Ok((model, progress::locate(&self.data)?.test_or_all(&reading)?))
    }

    /// The one that is `made` already, or else one on the device that suits the first `features`.
    pub fn oracle<'a>(
        &self,
        made: &'a mut Option<Oracle>,
        model: &Model,
        features: &Features,
    ) -> Result<&'a Oracle> {
        Ok(match made {
            Some(oracle) => oracle,
            None => made.insert(model.on(&self.backend.open_for(model.demand(features))?)),
        })
    }
}

pub fn run(arguments: &Arguments, json: bool) -> Result<()> {
    let (model, samples) = arguments.open(false)?;
    let (mut oracle, mut tally) = (None, Tally::default());
    terminal::noting(|notes| {
        model.encoding().stream_labelled(samples, notes, |data| -> Result<()> {
            Ok(arguments.oracle(&mut oracle, &model, &data.features)?.score(data, &mut tally)?)
        })
    })?;
    let scores = tally.scores();
    Ok(if json { terminal::json(&scores) } else { terminal::result(&terminal::scores(&scores)) }?)
}
