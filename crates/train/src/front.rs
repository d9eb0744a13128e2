//! The fixed first stage of the `table` recipe, which makes any column easy to learn from.
//!
//! Each input is scaled by its median and quartiles and clipped softly, as in RealMLP (Holzmüller et
//! al., 2024). A number also becomes a row of ramps between its quantiles, the piecewise-linear
//! encoding of Gorishniy et al. (2022), with which a layer can cut it as sharply as a tree does.

use candle_core::{Device, Tensor as Data};
use rayon::prelude::*;
use rushlight_autograd::{Tensor, Variable};
use rushlight_data::Features;
use rushlight_nn::{Init, Linear, Module, Parameters, Pass};

use crate::Result;

/// Clipped values approach this.
const LIMIT: f32 = 3.0;
/// Enough rows to place the quantiles.
const MOST_ROWS: usize = 50_000;
pub const MOST_RAMPS: usize = 256;
const MOST_RAMPS_EACH: usize = 32;
const ROWS_PER_RAMP: usize = 30;

#[derive(Clone, Debug)]
pub struct Front {
    centre: Variable,
    scale: Variable,
    /// Each output goes from -0.5 to 0.5 as one input goes through one stretch.
    ramps: Option<Linear>,
}

/// Where one input's values lie.
struct Spread {
    centre: f32,
    scale: f32,
    /// Each different value, scaled and clipped, with its count, in order.
    values: Vec<(f32, usize)>,
}

impl Front {
    /// With its buffers still to be loaded.
    pub fn new(parameters: &Parameters, inputs: usize, ramps: usize) -> Result<Self> {
        let buffer = |name, shape: &[usize]| parameters.buffer(name, shape, Init::Constant(0.0));
        let layer = || -> Result<_> {
            let weight = buffer("ramps.weight", &[ramps, inputs])?;
            Ok(Linear { weight, bias: Some(buffer("ramps.bias", &[ramps])?) })
        };
        let (centre, scale) = (buffer("centre", &[inputs])?, buffer("scale", &[inputs])?);
        Ok(Self { centre, scale, ramps: (ramps > 0).then(layer).transpose()? })
    }

    pub fn fit(parameters: &Parameters, features: &Features) -> Result<Self> {
        let (inputs, step) = (features.width(), features.rows.div_ceil(MOST_ROWS));
        let column =
            |input| (0..features.rows).step_by(step).map(|row| features.get(row, input)).collect();
        let spreads: Vec<_> =
            (0..inputs).into_par_iter().map(|input| Spread::of(column(input))).collect();

        let numbers = spreads.iter().filter(|spread| spread.values.len() > 2).count();
        let each =
            (MOST_RAMPS / numbers.max(1)).min(MOST_RAMPS_EACH).min(features.rows / ROWS_PER_RAMP);
        let (mut weight, mut bias) = (Vec::new(), Vec::new());
        for (input, spread) in spreads.iter().enumerate() {
            for ends in spread.edges(each).windows(2) {
                let slope = 1.0 / (ends[1] - ends[0]);
                weight.extend((0..inputs).map(|other| if other == input { slope } else { 0.0 }));
                bias.push(-0.5 - slope * ends[0]);
            }
        }
        let front = Self::new(parameters, inputs, bias.len())?;
        let set = |variable: &Variable, values: Vec<f32>| -> Result<()> {
            Ok(variable.set(Data::from_vec(values, variable.shape(), &Device::Cpu)?)?)
        };
        set(&front.centre, spreads.iter().map(|spread| spread.centre).collect())?;
        set(&front.scale, spreads.iter().map(|spread| spread.scale).collect())?;
        if let Some(Linear { weight: slopes, bias: Some(offsets) }) = &front.ramps {
            set(slopes, weight).and(set(offsets, bias))?;
        }
        Ok(front)
    }

    pub fn ramps(&self) -> usize {
        self.ramps.as_ref().map_or(0, |ramps| ramps.weight.shape()[0])
    }
}

impl Module for Front {
    fn forward(&self, x: &Tensor, pass: &mut Pass) -> Tensor {
        // The first clamp keeps the square finite.
        let scaled = ((x - &self.centre) * &self.scale).clamp(-1e9, 1e9);
        let clipped = &scaled / ((&scaled / f64::from(LIMIT)).square() + 1.0).sqrt();
        match &self.ramps {
            Some(ramps) => {
                Tensor::cat(&[clipped.clone(), ramps.forward(&clipped, pass).clamp(-0.5, 0.5)], 1)
            }
            None => clipped,
        }
    }
}

impl Spread {
    fn of(mut values: Vec<f32>) -> Self {
        values.sort_unstable_by(f32::total_cmp);
        let at = |share: f32| values[(share * (values.len() - 1) as f32).round() as usize];
        let widths = [at(0.75) - at(0.25), at(1.0) - at(0.0), 1.0];
        let is_binary = values.iter().all(|&x| x == at(0.0) || x == at(1.0));
        let width =
            widths.into_iter().skip(is_binary.into()).find(|&width| width > 1e-12).unwrap_or(1.0);
        let (centre, scale) = (at(0.5), width.recip());
        let clipped = |x: f32| (x - centre) * scale / ((x - centre) * scale / LIMIT).hypot(1.0);
        let values =
            values.chunk_by(|a, b| a == b).map(|run| (clipped(run[0]), run.len())).collect();
        Self { centre, scale, values }
    }

    /// The ends of up to so many stretches. A common value weighs less than its share, so that a
    /// column that is mostly 0 has stretches for the rest.
    fn edges(&self, stretches: usize) -> Vec<f32> {
        /// A shorter stretch would magnify rounding errors.
        const SHORTEST: f32 = 1e-3;
        if self.values.len() <= 2 || stretches < 2 {
            return vec![];
        }
        let weight = |&(_, count): &(f32, usize)| (count as f64).sqrt();
        let each = self.values.iter().map(weight).sum::<f64>() / stretches as f64;
        let (mut edges, mut passed) = (vec![self.values[0].0], 0.0);
        for (index, entry @ &(value, _)) in self.values.iter().enumerate().skip(1) {
            passed += weight(entry);
            let is_due = passed >= each
                || self.values.len() <= stretches + 1
                || index + 1 == self.values.len();
            if is_due && value - edges[edges.len() - 1] >= SHORTEST {
                edges.push(value);
                passed = 0.0;
            }
        }
        edges
    }
}
