//! `model.safetensors`: the weights by name, and a description in the metadata.

use std::path::Path;

use rushlight_data::Encoding;
use rushlight_nn::Activation;
use serde::{Deserialize, Serialize};

use crate::archive::{Archive, Format};
use crate::front::Front;
use crate::network::weight_bytes;
use crate::weights::{load_from, named, weights_at};
use crate::{Model, Recipe, Result, Settings};

pub const FILE_NAME: &str = "model.safetensors";
const FORMAT: Format = Format { key: "rushlight", version: 1 };

/// What a model's file says besides its weights.
#[derive(Debug, Serialize, Deserialize)]
pub struct Outline {
    /// The widths of each member's hidden layers.
    pub hidden: Vec<usize>,
    activation: String,
    members: usize,
    /// Those of the front, if there is one.
    pub(crate) ramps: Option<usize>,
    temperature: f64,
    /// How it reads data.
    pub encoding: Encoding,
}

impl Outline {
    /// `settings`, with this model's shape.
    pub fn shape(&self, settings: Settings) -> Settings {
        let activation = Activation::named(&self.activation).unwrap_or(settings.activation);
        Settings {
            recipe: self.recipe(),
            members: self.members,
            hidden: self.hidden.clone(),
            activation,
            ..settings
        }
    }

    /// The one that made it.
    pub fn recipe(&self) -> Recipe {
        if self.ramps.is_some() { Recipe::Table } else { Recipe::Plain }
    }
}

impl Model {
    /// Whether `path` is named like a model file, or is a folder that holds one.
    pub fn is_at(path: &Path) -> bool {
        path.extension().is_some_and(|x| x == "safetensors") || path.join(FILE_NAME).exists()
    }

    /// Opens a run folder, or its model file.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let file = Archive::read(&weights_at(path.as_ref()))?;
        let outline: Option<Outline> = file.description(&FORMAT)?;
        let outline =
            outline.ok_or_else(|| file.error("it holds weights, but is not a rushlight model"))?;
        if Activation::named(&outline.activation).is_none() {
            return Err(file.error(format!("unknown activation `{}`", outline.activation)));
        }
        let settings = outline.shape(Settings::default());
        let Outline { members, ramps, temperature, encoding, .. } = outline;
        let (inputs, ramps) = (encoding.width(), ramps.unwrap_or(0));
        let widths = settings.widths(inputs.saturating_add(ramps), encoding.target.width());
        // The description alone must not decide how much memory is taken.
        let bytes = weight_bytes(&widths) * members as f64 + weight_bytes(&[inputs, ramps]);
        if bytes > 4.0 * file.bytes.len() as f64
            || widths.contains(&0)
            || !encoding.is_sound()
            || members == 0
            || temperature <= 0.0
        {
            return Err(
                file.error(format!("it does not hold the network that it describes, {widths:?}"))
            );
        }
        let model =
            Self::new(encoding, &settings, |parameters| Front::new(parameters, inputs, ramps))?;
        load_from(&file, &model.parameters)?;
        Ok(Self { temperature, ..model })
    }

    /// That of the model at `path`, or `None` if that holds bare weights.
    pub fn outline(path: &Path) -> Result<Option<Outline>> {
        Archive::read(&weights_at(path))?.description(&FORMAT)
    }

    pub(crate) fn to_bytes(&self) -> Result<Vec<u8>> {
        let description = Outline {
            hidden: self.widths()[1..self.widths().len() - 1].to_vec(),
            activation: self.activation().name().to_owned(),
            members: self.members(),
            ramps: self.front.as_ref().map(Front::ramps),
            temperature: self.temperature,
            encoding: self.encoding.clone(),
        };
        FORMAT.to_bytes(&description, named(&self.parameters)?)
    }
}
