//! `rushlight eval`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use rushlight_data::{Reading, Samples};
use rushlight_train::Model;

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
}

pub fn run(arguments: &Arguments, json: bool) -> Result<()> {
    let (model, samples) = arguments.open(false)?;
    let data = terminal::noting(|notes| model.encoding().labelled(samples, notes))?;
    let backend = arguments.backend.open_for(model.demand(&data.features))?;
    let scores = model.evaluate(&backend, data)?;
    Ok(if json { terminal::json(&scores) } else { terminal::result(&terminal::scores(&scores)) }?)
}
