//! Dropout.

use rushlight_autograd::{Error, Tensor};

use crate::{Module, Pass, setting};

/// In training, zeroes each element with this probability and scales the rest to keep the mean.
#[derive(Clone, Copy, Debug, Default)]
pub struct Dropout(pub f64);

impl Module for Dropout {
    #[track_caller]
    fn forward(&self, x: &Tensor, pass: &mut Pass) -> Tensor {
        let rate = self.0;
        if !(0.0..1.0).contains(&rate) {
            return Error::invalid("dropout", format!("the rate {rate} is not in [0, 1)")).into();
        }
        if rate == 0.0 || !pass.is_training() {
            return x.clone();
        }
        let rate = setting(rate);
        x * pass.random_like(x).lt(&rate).select(0.0, 1.0 / (1.0 - rate))
    }
}
