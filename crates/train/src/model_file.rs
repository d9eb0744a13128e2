//! `model.safetensors`: the weights by name, and a description in the metadata.

use std::path::Path;

use rushlight_data::Encoding;
use rushlight_nn::Activation;
use safetensors::SafeTensors;
use serde::{Deserialize, Serialize};

use crate::network::weight_bytes;
use crate::weights::{WeightsFile, serialize};
use crate::{Model, Network, Result, Settings};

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

impl Description {
    /// `None` for a file of bare weights.
    fn read(file: &WeightsFile) -> Result<Option<Self>> {
        let (_, header) =
            SafeTensors::read_metadata(&file.bytes).map_err(|error| file.damaged(error))?;
        let Some(text) = header.metadata().as_ref().and_then(|metadata| metadata.get(METADATA_KEY))
        else {
            return Ok(None);
        };
        let description: serde_json::Value =
            serde_json::from_str(text).map_err(|error| file.damaged(error))?;
        match description["format_version"].as_u64() {
            Some(version) if version > FORMAT_VERSION => Err(file.error(format!(
                "it has format version {version}, and this rushlight reads up to {FORMAT_VERSION}"
            ))),
            _ => serde_json::from_value(description).map_err(|error| file.damaged(error)),
        }
    }
}

impl Model {
    /// Whether `path` is named like a model file, or is a folder that holds one.
    pub fn is_at(path: &Path) -> bool {
        path.extension().is_some_and(|x| x == "safetensors") || path.join(FILE_NAME).exists()
    }

    /// Opens a run folder, or its model file.
    pub fn load(path: &Path) -> Result<Self> {
        let file = WeightsFile::read(path)?;
        let description = Description::read(&file)?
            .ok_or_else(|| file.error("it holds weights, but is not a rushlight model"));
        let Description { hidden, activation, encoding, .. } = description?;
        let activation = Activation::named(&activation)
            .ok_or_else(|| file.error(format!("unknown activation `{activation}`")))?;
        let (inputs, outputs) = (encoding.width(), encoding.target.width());
        let widths = [&[inputs], &hidden[..], &[outputs]].concat();
        // The description alone must not decide how much memory is taken.
        if weight_bytes(&widths) > 4.0 * file.bytes.len() as f64 || widths.contains(&0) {
            return Err(
                file.error(format!("it does not hold the network that it describes, {widths:?}"))
            );
        }
        let network =
            Network::new(&Settings { hidden, activation, ..Settings::default() }, inputs, outputs)?;
        file.load_into(&network.parameters)?;
        Ok(Self { encoding, network })
    }

    /// The encoding of the model at `path`, or `None` if that holds bare weights.
    pub fn encoding_in(path: &Path) -> Result<Option<Encoding>> {
        Ok(Description::read(&WeightsFile::read(path)?)?.map(|description| description.encoding))
    }

    pub(crate) fn to_bytes(&self) -> Result<Vec<u8>> {
        let description = Description {
            format_version: FORMAT_VERSION,
            hidden: self.network.hidden.clone(),
            activation: self.network.activation.name().to_owned(),
            encoding: self.encoding.clone(),
        };
        let description = serde_json::to_string(&description).expect("a description is plain data");
        serialize(&self.network.parameters, Some([(METADATA_KEY.to_owned(), description)].into()))
    }
}
