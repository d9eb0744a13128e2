//! The fully connected layer.

use candle_core::Device;
use rushlight_autograd::random::Key;
use rushlight_autograd::{Error, Result, Tensor, Variable};

use crate::{Module, Pass};

/// `x Wᵀ + b`, laid out as in PyTorch.
#[derive(Clone, Debug)]
pub struct Linear {
    /// `[outputs, inputs]`.
    pub weight: Variable,
    /// `[outputs]`.
    pub bias: Variable,
}

impl Linear {
    /// A layer with the parameters `{name}.weight` and `{name}.bias`, uniform within
    /// `±1 / √inputs` as in PyTorch. The seed and the name fix them.
    #[track_caller]
    pub fn new(name: &str, inputs: usize, outputs: usize, seed: u64) -> Result<Self> {
        let bound = (inputs as f32).sqrt().recip();
        Ok(Self {
            weight: uniform(format!("{name}.weight"), &[outputs, inputs], bound, seed)?,
            bias: uniform(format!("{name}.bias"), &[outputs], bound, seed)?,
        })
    }
}

#[track_caller]
fn uniform(name: String, shape: &[usize], bound: f32, seed: u64) -> Result<Variable> {
    // The name takes the place of the step, so that layers of one shape start apart.
    let label = name.bytes().fold(0_u64, |hash, byte| hash.wrapping_mul(257) ^ u64::from(byte));
    let key = Key::new(seed, label, u32::MAX);
    let count = shape.iter().fold(1_usize, |count, &size| count.saturating_mul(size));
    let mut values = Vec::new();
    if values.try_reserve_exact(count).is_err() {
        return Err(Error::invalid("linear", format!("{shape:?} does not fit in memory")));
    }
    values.extend((0..count).map(|at| (2.0 * key.uniform(at as u32) - 1.0) * bound));
    Variable::new(name, candle_core::Tensor::from_vec(values, shape, &Device::Cpu)?)
}

impl Module for Linear {
    #[track_caller]
    fn forward(&self, x: &Tensor, _: &mut Pass) -> Tensor {
        x.matmul(&self.weight.t()) + &self.bias
    }

    fn parameters(&self) -> Vec<Variable> {
        vec![self.weight.clone(), self.bias.clone()]
    }
}
