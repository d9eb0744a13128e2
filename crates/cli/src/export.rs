//! `rushlight export`.

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use rushlight_train::Model;
use serde_json::json;

use crate::output::Output;
use crate::terminal;

#[derive(Args)]
pub struct Arguments {
    /// A run folder, or its model.safetensors
    model: PathBuf,
    /// The file to write
    #[arg(long, value_name = "FILE")]
    onnx: PathBuf,
}

pub fn run(Arguments { model, onnx }: &Arguments, json: bool) -> Result<()> {
    let exported = Model::load(model)?.to_onnx()?;
    let output = Output::create(onnx, &[model])?;
    output.write(|mut file| file.write_all(&exported.bytes))?;
    output.commit()?;
    let (path, inputs, outputs) = (onnx.display().to_string(), exported.inputs, exported.outputs);
    if json {
        return Ok(terminal::json(&json!({ "onnx": path, "inputs": inputs, "outputs": outputs }))?);
    }
    terminal::result(&format!("saved {path}"))?;
    let ports = inputs.iter().map(|x| ("input", x)).chain(outputs.iter().map(|x| ("output", x)));
    Ok(ports
        .into_iter()
        .try_for_each(|(role, port)| terminal::result(&format!("  {role:6} {port}")))?)
}
