//! Where a run's time goes.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use candle_core::{DType, Tensor as Data};
use rushlight_autograd::{Tensor, Variable, grad};
use rushlight_engine::{Backend, Order, Step};
use serde::Serialize;

use crate::{Examples, Learner, Result};

/// About how long each of a step's three forms is timed, in each round.
const TRIAL: Duration = Duration::from_millis(20);
const ROUNDS: usize = 5;

/// A part of a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Stage {
    /// Finding and decoding the data, and making its features.
    Reading,
    /// Splitting and shuffling the rows, and making the first weights.
    Preparing,
    /// Starting the device.
    Starting,
    /// Moving the data to the device.
    Copying,
    /// Planning the steps, and making or loading their kernels.
    Compiling,
    /// Gathering a batch, the layers and the loss.
    Forward,
    /// The gradients.
    Backward,
    /// The optimiser, and all of a step until the profile is divided.
    Update,
    /// Scoring the validation and test rows, and keeping the best weights.
    Validation,
    /// Writing the run folder.
    Saving,
}

/// A stopwatch with a total for each stage.
#[derive(Clone, Debug)]
pub struct Profile {
    seconds: BTreeMap<Stage, f64>,
    last_lap: Instant,
    /// Whether to find how the steps' time divides, which takes further steps.
    pub(crate) divides_steps: bool,
}

impl Profile {
    /// Starts now.
    pub fn start(divides_steps: bool) -> Self {
        Self { seconds: BTreeMap::new(), last_lap: Instant::now(), divides_steps }
    }

    /// Gives `stage` the time since the last lap.
    pub fn lap(&mut self, stage: Stage) {
        let last = std::mem::replace(&mut self.last_lap, Instant::now());
        *self.seconds.entry(stage).or_default() += (self.last_lap - last).as_secs_f64();
    }

    /// Of each stage so far.
    pub fn seconds(&self) -> &BTreeMap<Stage, f64> {
        &self.seconds
    }

    /// Of all stages.
    pub fn total(&self) -> f64 {
        self.seconds.values().sum()
    }

    /// Amdahl's bound: how many times quicker the run would be if steps and validation took no time.
    pub fn most_gain(&self) -> f64 {
        let on_device = self.seconds.range(Stage::Forward..=Stage::Validation).map(|stage| stage.1);
        self.total() / (self.total() - on_device.sum::<f64>())
    }

    /// Divides the steps' time. They are fused, so no clock can be read inside one: instead `whole`
    /// is timed beside steps that stop after the loss and after the gradients. That changes the
    /// variables, and counts as no stage.
    pub(crate) fn divide_steps(
        &mut self,
        backend: &Backend,
        (examples, order): (&Examples, &Order),
        (loss, variables): (Tensor, &[Variable]),
        whole: Learner,
    ) -> Result<()> {
        let stored = |gradient: Tensor| -> Result<_> {
            let zeros = Data::zeros(gradient.shape(), DType::F32, backend.device())?;
            Ok((Variable::new("gradient", zeros)?, gradient))
        };
        let gradients = grad(&loss, variables.iter().map(|variable| &**variable))?;
        let gradients = gradients.into_iter().map(stored).collect::<Result<Vec<_>>>()?;
        let partial = |updates| Step::compile(backend, std::slice::from_ref(&loss), updates);
        let mut forms = [
            examples.learner(vec![partial(&[])?]),
            examples.learner(vec![partial(&gradients)?]),
            whole,
        ];

        let mut least = [f64::INFINITY; 3];
        for _ in 0..ROUNDS {
            for (form, least) in forms.iter_mut().zip(&mut least) {
                let trial = Instant::now();
                while trial.elapsed() < TRIAL {
                    let start = Instant::now();
                    form.learn_alike(order)?;
                    *least = least.min(start.elapsed().as_secs_f64());
                }
            }
        }
        let steps = self.seconds.get(&Stage::Update).copied().unwrap_or(0.0);
        self.seconds.extend(
            [Stage::Forward, Stage::Backward, Stage::Update]
                .into_iter()
                .zip(shares(least).map(|x| x * steps)),
        );
        self.last_lap = Instant::now();
        Ok(())
    }
}

/// Each part's share of the whole, given the times up to the end of each. Fusion can make a longer
/// form the quicker one, and then its last part is free.
fn shares([forward, backward, whole]: [f64; 3]) -> [f64; 3] {
    let backward = backward.min(whole);
    let forward = forward.min(backward);
    [forward, backward - forward, whole - backward].map(|part| part / whole)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shares_are_never_negative_and_the_bound_is_amdahls() {
        assert_eq!(shares([1.0, 3.0, 4.0]), [0.25, 0.5, 0.25]);
        assert_eq!(shares([1.0, 5.0, 4.0]), [0.25, 0.75, 0.0]);
        let seconds = [
            (Stage::Reading, 6.0),
            (Stage::Backward, 170.0),
            (Stage::Validation, 10.0),
            (Stage::Saving, 4.0),
        ];
        assert_eq!(Profile { seconds: seconds.into(), ..Profile::start(false) }.most_gain(), 19.0);
    }
}
