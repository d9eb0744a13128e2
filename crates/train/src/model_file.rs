//! `model.safetensors`: the weights by name, and a description in the metadata.

use std::collections::HashMap;
use std::path::Path;

use candle_core::safetensors::Load;
use candle_core::{DType, Device};
use rushlight_data::Encoding;
use rushlight_nn::{Activation, Mlp, Module};
use safetensors::SafeTensors;
use serde::{Deserialize, Serialize};

use crate::{Error, Model, Result};

pub const FILE_NAME: &str = "model.safetensors";
/// The one key of the metadata. With several, their order would differ from run to run.
const METADATA_KEY: &str = "rushlight";
const FORMAT_VERSION: u64 = 1;

#[derive(Serialize, Deserialize)]
struct Description {
    format_version: u64,
    hidden: Vec<usize>,
    activation: String,
    encoding: Encoding,
}

impl Model {
    /// Opens a run folder, or its model file.
    pub fn load(path: &Path) -> Result<Self> {
        let file = WeightsFile::read(path)?;
        let Description { hidden, activation, encoding, .. } = file.description()?;
        let activation = Activation::named(&activation)
            .ok_or_else(|| file.error(format!("unknown activation `{activation}`")))?;
        let widths = [&[encoding.width()], &hidden[..], &[encoding.target.width()]].concat();
        // The description alone must not decide how much memory is taken.
        let weights: f64 = widths.windows(2).map(|ends| ends[0] as f64 * ends[1] as f64).sum();
        if weights > file.bytes.len() as f64 || widths.contains(&0) {
            return Err(
                file.error(format!("it does not hold the network that it describes, {widths:?}"))
            );
        }
        let network = Mlp::new(&widths, activation, 0)?;
        file.load_into(&network)?;
        Ok(Self { encoding, network, hidden, activation })
    }

    pub(crate) fn to_bytes(&self) -> Result<Vec<u8>> {
        let description = Description {
            format_version: FORMAT_VERSION,
            hidden: self.hidden.clone(),
            activation: self.activation.name().to_owned(),
            encoding: self.encoding.clone(),
        };
        let description = serde_json::to_string(&description).expect("a description is plain data");
        let mut tensors = Vec::new();
        for parameter in self.network.parameters() {
            tensors
                .push((parameter.name().to_owned(), parameter.value()?.to_device(&Device::Cpu)?));
        }
        let metadata = HashMap::from([(METADATA_KEY.to_owned(), description)]);
        safetensors::serialize(tensors, Some(metadata))
            .map_err(|error| Error::file(FILE_NAME.as_ref(), error))
    }
}

/// A safetensors file, in memory.
pub struct WeightsFile {
    path: std::path::PathBuf,
    bytes: Vec<u8>,
}

impl WeightsFile {
    /// Reads `path`, or the model in it if it is a folder.
    pub fn read(path: &Path) -> Result<Self> {
        let path = if path.is_dir() { path.join(FILE_NAME) } else { path.to_owned() };
        let bytes = std::fs::read(&path).map_err(|error| Error::file(&path, error))?;
        Ok(Self { path, bytes })
    }

    /// Sets each of the network's parameters. The file must hold those and no others.
    pub fn load_into(&self, network: &Mlp) -> Result<()> {
        let tensors = SafeTensors::deserialize(&self.bytes).map_err(|error| self.damaged(error))?;
        let parameters = network.parameters();
        for parameter in &parameters {
            let (name, shape) = (parameter.name(), parameter.shape());
            let view = tensors
                .tensor(name)
                .map_err(|_| self.error(format!("it has no tensor `{name}`")))?;
            if view.shape() != shape {
                return Err(self.error(format!(
                    "`{name}` is {:?}, but the network needs {shape:?}",
                    view.shape()
                )));
            }
            let value = view.load(&Device::Cpu).and_then(|value| value.to_dtype(DType::F32));
            let value = value.map_err(|error| self.error(format!("`{name}`: {error}")))?;
            if !is_finite(&value)? {
                return Err(self.error(format!("`{name}` holds NaN or infinity")));
            }
            parameter.set(value)?;
        }
        match tensors
            .names()
            .into_iter()
            .filter(|name| parameters.iter().all(|x| x.name() != *name))
            .min()
        {
            Some(extra) => {
                Err(self.error(format!("the network has no place for its tensor `{extra}`")))
            }
            None => Ok(()),
        }
    }

    fn description(&self) -> Result<Description> {
        let (_, header) =
            SafeTensors::read_metadata(&self.bytes).map_err(|error| self.damaged(error))?;
        let text = header.metadata().as_ref().and_then(|metadata| metadata.get(METADATA_KEY));
        let text =
            text.ok_or_else(|| self.error("it holds weights, but is not a rushlight model"))?;
        let description: serde_json::Value =
            serde_json::from_str(text).map_err(|error| self.damaged(error))?;
        match description["format_version"].as_u64() {
            Some(version) if version > FORMAT_VERSION => Err(self.error(format!(
                "it has format version {version}, and this rushlight reads up to {FORMAT_VERSION}"
            ))),
            _ => serde_json::from_value(description).map_err(|error| self.damaged(error)),
        }
    }

    fn damaged(&self, error: impl std::fmt::Display) -> Error {
        self.error(format!("it is damaged, cut short or not a safetensors file ({error})"))
    }

    fn error(&self, reason: impl std::fmt::Display) -> Error {
        Error::file(&self.path, reason)
    }
}

pub fn is_finite(value: &candle_core::Tensor) -> Result<bool> {
    Ok(value.flatten_all()?.to_vec1::<f32>()?.iter().all(|x| x.is_finite()))
}
