//! Weights in safetensors files, by name, as PyTorch reads and writes them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use candle_core::{DType, Device};
use rushlight_autograd::Variable;
use rushlight_nn::Parameters;

use crate::archive::{Archive, Named};
use crate::{Error, Result, Staged};

/// Writes every variable of `parameters`, named from there. An old file stays until the new one is whole.
pub fn save_weights(parameters: &Parameters, path: impl AsRef<Path>) -> Result<()> {
    let (path, bytes) = (path.as_ref(), safetensors::serialize(named(parameters)?, None));
    let staged = Staged::holding(path, &bytes.map_err(candle_core::Error::from)?);
    staged.and_then(Staged::commit).map_err(|error| Error::file(path, error))
}

/// Sets every variable of `parameters` from a file that holds those, named from there, and no
/// others. After an error none has changed.
pub fn load_weights(parameters: &Parameters, path: impl AsRef<Path>) -> Result<()> {
    load_from(&Archive::read(&weights_at(path.as_ref()))?, parameters)
}

/// `path`, or the model in it if it is a run folder.
pub fn weights_at(path: &Path) -> PathBuf {
    if path.is_dir() { path.join(crate::model_file::FILE_NAME) } else { path.to_owned() }
}

pub fn load_from(file: &Archive, parameters: &Parameters) -> Result<()> {
    let tensors = file.tensors()?;
    // PyTorch's batch norm counts its steps, and nothing depends on the count.
    let mut unused: BTreeSet<_> =
        tensors.names().into_iter().filter(|name| !name.ends_with("num_batches_tracked")).collect();
    let mut values = Vec::new();
    for variable in parameters.all() {
        let name = parameters.name_of(&variable).unwrap_or_default();
        unused.remove(name);
        let value = file.tensor(&tensors, name, variable.shape())?;
        if !is_finite(&value)? {
            return Err(file.error(format!("`{name}` holds NaN or infinity")));
        }
        values.push((value, variable));
    }
    if let Some(extra) = unused.first() {
        return Err(file.error(format!("the network has no place for its tensor `{extra}`")));
    }
    Ok(values.into_iter().try_for_each(|(value, variable)| variable.set(value))?)
}

/// Between two models of one shape.
pub fn copy_weights(from: &Parameters, to: &Parameters) -> Result<()> {
    Ok(to.all().iter().zip(from.all()).try_for_each(|(to, from)| to.set(from.value()?))?)
}

pub fn named(parameters: &Parameters) -> Result<Named> {
    let named = |variable: &Variable| {
        let name = parameters.name_of(variable).unwrap_or_default().to_owned();
        Ok((name, variable.value()?.to_device(&Device::Cpu)?))
    };
    parameters.all().iter().map(named).collect()
}

pub fn is_finite(value: &candle_core::Tensor) -> Result<bool> {
    Ok(value.to_dtype(DType::F32)?.flatten_all()?.to_vec1::<f32>()?.iter().all(|x| x.is_finite()))
}
