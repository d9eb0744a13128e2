//! Safetensors files, and the versioned description that ours carry in their metadata.

use std::fmt::Display;
use std::hash::Hasher;
use std::path::{Path, PathBuf};

use candle_core::safetensors::Load;
use candle_core::{DType, Device, Tensor as Data};
use safetensors::{SafeTensors, View};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use twox_hash::XxHash3_64;

use crate::{Error, Result};

const VERSION: &str = "format_version";
const CHECKSUM: &str = "checksum";

/// A kind of file.
pub struct Format {
    /// The one key of the metadata. With several, their order would differ from run to run.
    pub key: &'static str,
    /// The latest.
    pub version: u64,
}

/// Tensors on the host, by name.
pub type Named = Vec<(String, Data)>;

impl Format {
    /// `description` must be a struct.
    pub fn to_bytes(&self, description: &impl Serialize, tensors: Named) -> Result<Vec<u8>> {
        let Ok(Value::Object(own)) = serde_json::to_value(description) else {
            unreachable!("a description is a struct of plain data");
        };
        let mut fields =
            Map::from_iter([(VERSION.to_owned(), self.version.into())].into_iter().chain(own));
        let views = tensors.iter().map(|(name, tensor)| (name.as_str(), tensor)).collect();
        fields.insert(CHECKSUM.to_owned(), checksum(&fields, views).into());
        let metadata = [(self.key.to_owned(), Value::Object(fields).to_string())];
        Ok(safetensors::serialize(tensors, Some(metadata.into()))
            .map_err(candle_core::Error::from)?)
    }
}

/// Of the `fields` as compact JSON, and then each tensor's name and bytes, in the order of the names.
fn checksum(fields: &Map<String, Value>, mut tensors: Vec<(&str, impl View)>) -> String {
    let mut hasher = XxHash3_64::new();
    hasher.write(Value::Object(fields.clone()).to_string().as_bytes());
    tensors.sort_by_key(|(name, _)| *name);
    for (name, tensor) in tensors {
        hasher.write(name.as_bytes());
        hasher.write(&tensor.data());
    }
    format!("{:016x}", hasher.finish())
}

/// A safetensors file, in memory.
pub struct Archive {
    pub path: PathBuf,
    pub bytes: Vec<u8>,
}

impl Archive {
    pub fn read(path: &Path) -> Result<Self> {
        let failed = |error| Error::file(path, error);
        let size = std::fs::metadata(path).map_err(failed)?.len();
        rushlight_engine::check_host_memory(size as usize)
            .map_err(|error| Error::file(path, error))?;
        Ok(Self { path: path.to_owned(), bytes: std::fs::read(path).map_err(failed)? })
    }

    pub fn tensors(&self) -> Result<SafeTensors<'_>> {
        SafeTensors::deserialize(&self.bytes).map_err(|error| self.damaged(error))
    }

    /// `None` if the file is not of this format.
    pub fn description<T: DeserializeOwned>(&self, format: &Format) -> Result<Option<T>> {
        let (_, header) =
            SafeTensors::read_metadata(&self.bytes).map_err(|error| self.damaged(error))?;
        let Some(text) = header.metadata().as_ref().and_then(|metadata| metadata.get(format.key))
        else {
            return Ok(None);
        };
        let mut fields: Map<_, _> =
            serde_json::from_str(text).map_err(|error| self.damaged(error))?;
        let version = fields
            .get(VERSION)
            .and_then(Value::as_u64)
            .ok_or_else(|| self.damaged("no version"))?;
        if version > format.version {
            let latest = format.version;
            return Err(self.error(format!(
                "it has format version {version}, and this rushlight reads up to {latest}"
            )));
        }
        let tensors = self.tensors()?;
        if fields
            .shift_remove(CHECKSUM)
            .is_some_and(|stored| stored != checksum(&fields, tensors.iter().collect()))
        {
            return Err(
                self.error("it is damaged or was edited, and does not match its `checksum`")
            );
        }
        serde_json::from_value(Value::Object(fields)).map(Some).map_err(|error| self.damaged(error))
    }

    /// One of its `tensors`, as f32, which must have this shape.
    pub fn tensor(&self, tensors: &SafeTensors, name: &str, shape: &[usize]) -> Result<Data> {
        let view =
            tensors.tensor(name).map_err(|_| self.error(format!("it has no tensor `{name}`")))?;
        if view.shape() != shape {
            return Err(self.error(format!(
                "`{name}` is {:?}, but the network needs {shape:?}",
                view.shape()
            )));
        }
        let value = view.load(&Device::Cpu).and_then(|value| value.to_dtype(DType::F32));
        value.map_err(|error| self.error(format!("`{name}`: {error}")))
    }

    fn damaged(&self, error: impl Display) -> Error {
        self.error(format!("it is damaged, cut short or not a safetensors file ({error})"))
    }

    pub fn error(&self, reason: impl Display) -> Error {
        Error::file(&self.path, reason)
    }
}
