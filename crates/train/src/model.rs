//! A model of the command line: its members, and the encoding that feeds them.

use rushlight_data::{Encoding, Features, Labelled, Target};
use rushlight_engine::{Backend, check_host_memory};
use rushlight_nn::{Activation, Parameters};

use crate::front::Front;
use crate::judges::{Panel, Vote};
use crate::network::HOST_COPIES_OF_WEIGHTS;
use crate::weights::copy_weights;
use crate::{Demand, Network, Oracle, Recipe, Result, Scores, Settings, Tally, weight_bytes};

/// All that prediction needs.
#[derive(Clone, Debug)]
pub struct Model {
    pub(crate) encoding: Encoding,
    pub(crate) parameters: Parameters,
    pub(crate) front: Option<Front>,
    /// At least one, all of one shape.
    pub(crate) members: Vec<Network>,
    /// What logits are divided by, so that the probabilities are as sure as they should be.
    pub(crate) temperature: f64,
}

impl Model {
    /// With new weights. `front` gets the parameters that are to be its own.
    pub(crate) fn new(
        encoding: Encoding,
        settings: &Settings,
        front: impl FnOnce(&Parameters) -> Result<Front>,
    ) -> Result<Self> {
        let (parameters, members) = (Parameters::new(settings.seed), settings.members);
        let front = (settings.recipe == Recipe::Table)
            .then(|| front(&parameters.at("front")))
            .transpose()?;
        let inputs = encoding.width() + front.as_ref().map_or(0, Front::ramps);
        let widths = settings.widths(inputs, encoding.target.width());
        check_host_memory(
            (weight_bytes(&widths) * (HOST_COPIES_OF_WEIGHTS as f64 + members as f64)) as usize,
        )?;
        let member = |index| {
            let is_alone = members == 1 && front.is_none();
            let own =
                if is_alone { parameters.clone() } else { parameters.at("members").at(index) };
            Network::within(own, &settings.of_member(index), front.clone(), &widths)
        };
        let members = (0..members).map(member).collect::<Result<_>>()?;
        Ok(Self { encoding, parameters, front, members, temperature: 1.0 })
    }

    /// A model of one of the members alone.
    pub(crate) fn only(&self, index: usize, settings: &Settings) -> Result<Self> {
        let (inputs, ramps) = (self.encoding.width(), self.front.as_ref().map_or(0, Front::ramps));
        let settings = Settings { members: 1, ..settings.clone() };
        let alone = Self::new(self.encoding.clone(), &settings, |x| Front::new(x, inputs, ramps))?;
        copy_weights(&self.parameters.at("front"), &alone.parameters.at("front"))?;
        copy_weights(&self.members[index].parameters, &alone.members[0].parameters)?;
        Ok(alone)
    }

    /// How samples become this model's inputs and targets.
    pub fn encoding(&self) -> &Encoding {
        &self.encoding
    }

    /// The one that made it.
    pub fn recipe(&self) -> Recipe {
        if self.front.is_some() { Recipe::Table } else { Recipe::Plain }
    }

    /// The networks whose answers it averages.
    pub fn members(&self) -> usize {
        self.members.len()
    }

    /// Of each member, from its input to its output.
    pub fn widths(&self) -> &[usize] {
        &self.members[0].widths
    }

    /// The function between layers.
    pub fn activation(&self) -> Activation {
        self.members[0].activation
    }

    /// What predicting from `features` asks of a device. If they fill a piece of a stream, more are likely.
    pub fn demand(&self, features: &Features) -> Demand {
        const LIKELY_PIECES: usize = 10;
        let pieces = if features.rows < self.encoding.rows_per_piece() { 1 } else { LIKELY_PIECES };
        Demand::of_prediction(self.widths(), features, self.members()).times(pieces)
    }

    /// The scores on the rows that have a target.
    pub fn evaluate(&self, backend: &Backend, data: Labelled) -> Result<Scores> {
        let mut tally = Tally::default();
        self.on(backend).score(data, &mut tally)?;
        Ok(tally.scores())
    }

    /// This model, ready to predict on a device.
    pub fn on(&self, backend: &Backend) -> Oracle {
        Oracle::new(self.clone(), backend)
    }

    /// The members, as one judge.
    pub(crate) fn panel(&self) -> Panel<'_> {
        let vote = match self.encoding.target {
            Target::Classes { .. } if self.members() > 1 => {
                Vote::Probabilities { temperature: self.temperature }
            }
            _ => Vote::Mean,
        };
        (&self.members, Some(vote))
    }
}
