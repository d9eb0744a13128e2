//! The command line's networks, compiled to answer one by one or by a vote.

use candle_core::{Device, Tensor as Data};
use rushlight_autograd::Tensor;
use rushlight_data::Scaling;
use rushlight_engine::{Backend, DeviceChoice, Order, Step};
use rushlight_nn::setting;

use crate::predictor::{MODEST_BATCH, batch_for, forward_pass};
use crate::{Network, Result};

/// The rows that members answer before a vote, which bounds the memory of their answers.
const ROWS_PER_VOTE: usize = 1 << 16;

/// How members' outputs become one.
#[derive(Clone, Copy, Debug)]
pub enum Vote {
    /// For numbers, and for the outputs of one member as they are.
    Mean,
    /// The logarithm of the mean of the probabilities that logits over a temperature give.
    Probabilities { temperature: f64 },
}

impl Vote {
    pub fn of(self, outputs: Vec<Tensor>) -> Tensor {
        match self {
            Self::Mean => mean(outputs),
            Self::Probabilities { temperature } => {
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

/// Networks of one shape. With a vote they are one judge, and otherwise each is.
pub type Panel<'a> = (&'a [Network], Option<Vote>);
/// Inputs, and the rows of them to answer.
pub type Question<'a> = (&'a Data, &'a Order);

pub struct Judges {
    steps: Vec<Step>,
    /// On the CPU, where a step of many inputs takes no time to compile.
    vote: Option<Step>,
}

impl Judges {
    /// For questions of about so many `rows`, whose inputs still need `scaling`.
    pub fn compile(
        backend: &Backend,
        (networks, vote): Panel,
        scaling: Scaling,
        rows: usize,
    ) -> Result<Self> {
        let (batch, first) = (batch_for(rows, MODEST_BATCH), &networks[0]);
        let pass = |x: &Network| forward_pass(&x.after(scaling), &[batch, first.inputs()]);
        let steps = Step::compile_members(
            backend,
            &networks.iter().map(pass).collect::<Result<Vec<_>>>()?,
        )?;
        let vote = vote.filter(|_| networks.len() > 1).map(|vote| {
            let ballot =
                |member: usize| Tensor::input(&member.to_string(), &[batch, first.outputs()]);
            let host = Backend::new(DeviceChoice::Cpu)?.with_threads(backend.threads());
            Step::compile(&host, &[vote.of((0..networks.len()).map(ballot).collect())], &[])
        });
        Ok(Self { steps, vote: vote.transpose()? })
    }

    /// Each judge's outputs for its question, if it has one.
    pub fn answer(&mut self, questions: &[Option<Question>]) -> Result<Vec<Option<Data>>> {
        let (Some(vote), &[Some((inputs, order))]) = (&mut self.vote, questions) else {
            return answer_apart(&mut self.steps, questions);
        };
        let (mut parts, members) = (Vec::new(), self.steps.len());
        let names: Vec<_> = (0..members).map(|member| member.to_string()).collect();
        for start in (0..order.count()).step_by(ROWS_PER_VOTE) {
            let rows = order.slice(start..order.count().min(start + ROWS_PER_VOTE))?;
            let answers = answer_apart(&mut self.steps, &vec![Some((inputs, &rows)); members])?;
            let ballots: Vec<_> =
                names.iter().map(String::as_str).zip(answers.iter().flatten()).collect();
            parts.extend(vote.run(&ballots)?);
        }
        Ok(vec![Some(Data::cat(&parts, 0)?)])
    }
}

fn answer_apart(steps: &mut [Step], questions: &[Option<Question>]) -> Result<Vec<Option<Data>>> {
    let inputs: Vec<_> =
        questions.iter().map(|x| x.map(|(x, order)| ([("x", x)], order))).collect();
    let runs = steps.iter_mut().zip(&inputs);
    let runs = runs.filter_map(|(step, x)| x.as_ref().map(|(x, order)| (step, &x[..], *order)));
    let mut outputs = Step::run_members(runs)?.into_iter().flatten();
    let answer = |x: &Option<_>| {
        x.and_then(|_| outputs.next()).map(|x| x.to_device(&Device::Cpu)).transpose()
    };
    Ok(questions.iter().map(answer).collect::<Result<_, _>>()?)
}
