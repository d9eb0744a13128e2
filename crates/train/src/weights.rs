//! Weights in safetensors files, by name, as PyTorch reads and writes them.

use std::collections::HashMap;
use std::fmt::Display;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use candle_core::safetensors::Load;
use candle_core::{DType, Device};
use rushlight_nn::Parameters;
use safetensors::SafeTensors;
use tempfile::NamedTempFile;

use crate::{Error, Result};

/// Writes every variable of `parameters`, named from there. An old file stays until the new one is whole.
pub fn save_weights(parameters: &Parameters, path: impl AsRef<Path>) -> Result<()> {
    let (path, bytes) = (path.as_ref(), serialize(parameters, None)?);
    let write =
        || -> io::Result<File> { Ok(stage(path.parent().unwrap_or(path), &bytes)?.persist(path)?) };
    write().map(drop).map_err(|error| Error::file(path, error))
}

/// Sets every variable of `parameters` from a file that holds those, named from there, and no
/// others. After an error none has changed.
pub fn load_weights(parameters: &Parameters, path: impl AsRef<Path>) -> Result<()> {
    WeightsFile::read(path.as_ref())?.load_into(parameters)
}

/// Between two models of one shape.
pub fn copy_weights(from: &Parameters, to: &Parameters) -> Result<()> {
    Ok(to.all().iter().zip(from.all()).try_for_each(|(to, from)| to.set(from.value()?))?)
}

pub fn serialize(
    parameters: &Parameters,
    metadata: Option<HashMap<String, String>>,
) -> Result<Vec<u8>> {
    let mut tensors = Vec::new();
    for variable in parameters.all() {
        let name = parameters.name_of(&variable).unwrap_or_default().to_owned();
        tensors.push((name, variable.value()?.to_device(&Device::Cpu)?));
    }
    Ok(safetensors::serialize(tensors, metadata).map_err(candle_core::Error::from)?)
}

/// `bytes`, safely on disk in a file of `folder` that goes away unless it is given a name.
pub fn stage(folder: &Path, bytes: &[u8]) -> io::Result<NamedTempFile> {
    // Made as any other file is: a temporary one would be private to its owner.
    let mut file = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    Ok(file)
}

/// A safetensors file, in memory.
pub struct WeightsFile {
    path: PathBuf,
    pub bytes: Vec<u8>,
}

impl WeightsFile {
    /// Reads `path`, or the model in it if it is a run folder.
    pub fn read(path: &Path) -> Result<Self> {
        let path =
            if path.is_dir() { path.join(crate::model_file::FILE_NAME) } else { path.to_owned() };
        let bytes = std::fs::read(&path).map_err(|error| Error::file(&path, error))?;
        Ok(Self { path, bytes })
    }

    pub fn load_into(&self, parameters: &Parameters) -> Result<()> {
        let file = SafeTensors::deserialize(&self.bytes).map_err(|error| self.damaged(error))?;
        let mut views: HashMap<_, _> = file.iter().collect();
        // PyTorch's batch norm counts its steps, and nothing depends on the count.
        views.retain(|name, _| !name.ends_with("num_batches_tracked"));
        let mut values = Vec::new();
        for variable in parameters.all() {
            let (name, shape) =
                (parameters.name_of(&variable).unwrap_or_default(), variable.shape());
            let view = views
                .remove(name)
                .ok_or_else(|| self.error(format!("it has no tensor `{name}`")))?;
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
            values.push((variable, value));
        }
        if let Some(extra) = views.keys().min() {
            return Err(self.error(format!("the network has no place for its tensor `{extra}`")));
        }
        Ok(values.into_iter().try_for_each(|(variable, value)| variable.set(value))?)
    }

    pub fn damaged(&self, error: impl Display) -> Error {
        self.error(format!("it is damaged, cut short or not a safetensors file ({error})"))
    }

    pub fn error(&self, reason: impl Display) -> Error {
        Error::file(&self.path, reason)
    }
}

pub fn is_finite(value: &candle_core::Tensor) -> Result<bool> {
    Ok(value.to_dtype(DType::F32)?.flatten_all()?.to_vec1::<f32>()?.iter().all(|x| x.is_finite()))
}
