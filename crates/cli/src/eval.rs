//! `rushlight eval`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use rushlight_data::Samples;
use rushlight_engine::{Backend, Purpose};
use rushlight_train::Model;

use crate::flags::BackendFlags;
use crate::{progress, terminal};

#[derive(Args)]
#[group(id = "model and data")]
pub struct Arguments {
    /// A run folder, or its model.safetensors
    pub model: PathBuf,
    /// As for train. Where the data has a test part, that is used
    pub data: PathBuf,
    #[command(flatten)]
    backend: BackendFlags,
}

impl Arguments {
    pub fn open(&self) -> Result<(Backend, Model, Samples)> {
        let backend = self.backend.open(Purpose::Inference)?;
        Ok((backend, Model::load(&self.model)?, progress::locate(&self.data)?.test_or_all()?))
    }
}

pub fn run(arguments: &Arguments, json: bool) -> Result<()> {
    let (backend, model, samples) = arguments.open()?;
    let data = terminal::noting(|notes| model.encoding().labelled(samples, notes))?;
    let scores = model.evaluate(&backend, data)?;
    Ok(if json { terminal::json(&scores) } else { terminal::result(&terminal::scores(&scores)) }?)
}
