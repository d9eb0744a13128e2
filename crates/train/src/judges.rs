//! The command line's networks as one function.

use rushlight_autograd::Tensor;
use rushlight_data::Scaling;
use rushlight_nn::{Mlp, Module, Pass, setting};

use crate::front::Front;

/// How members' outputs become one.
#[derive(Clone, Copy, Debug)]
pub enum Vote {
    /// For numbers, and for the outputs of one member as they are.
    Mean,
    /// The logarithm of the mean of the probabilities that logits over a temperature give.
    Probabilities { temperature: f64 },
}

/// Members that share their first stages.
#[derive(Clone, Debug)]
pub struct Ensemble {
    /// What the inputs still need.
    pub scaling: Scaling,
    pub front: Option<Front>,
    /// At least one.
    pub members: Vec<Mlp>,
    pub vote: Vote,
}

impl Module for Ensemble {
    fn forward(&self, x: &Tensor, pass: &mut Pass) -> Tensor {
        let x = match self.scaling {
            Scaling::NONE => x.clone(),
            Scaling { centre, scale } => x * setting(1.0 / scale) + setting(-centre / scale),
        };
        let x = self.front.as_ref().map_or(x.clone(), |front| front.forward(&x, pass));
        let outputs: Vec<_> = self.members.iter().map(|member| member.forward(&x, pass)).collect();
        match self.vote {
            Vote::Mean => mean(outputs),
            Vote::Probabilities { temperature } => {
                let factor = setting(temperature.recip());
                let logs: Vec<_> = outputs.iter().map(|x| (x * &factor).log_softmax(1)).collect();
                let largest = logs[1..].iter().fold(logs[0].clone(), |most, x| most.maximum(x));
                mean(logs.iter().map(|x| (x - &largest).exp()).collect()).log() + largest
            }
        }
    }
}

fn mean(terms: Vec<Tensor>) -> Tensor {
    match &terms[..] {
        [only] => only.clone(),
        _ => terms[1..].iter().fold(terms[0].clone(), |sum, x| sum + x) / terms.len() as f64,
    }
}
