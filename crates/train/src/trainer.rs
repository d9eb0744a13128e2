//! Training for the library's users, whatever their model and loss.

use std::ops::ControlFlow;

use candle_core::Tensor as Data;
use rushlight_autograd::{Precision, Tensor};
use rushlight_engine::{Backend, Error::Mismatch, Order, Step};
use rushlight_nn::{Optimizer, Parameters, Pass};

use crate::epochs::{self, Monitor, Validated};
use crate::learner::batch_totals;
use crate::pupil::{Course, Pupil};
use crate::ranks::Division;
use crate::{Epoch, Event, History, Learner, Result};

type Callback<'a> = Box<dyn FnMut(&Epoch) -> ControlFlow<()> + 'a>;

/// The usual loop over `N` tensors with the same number of rows: shuffled batches, validation after
/// each epoch, and the best epoch's weights at the end.
pub struct Trainer<'a, const N: usize> {
    backend: Backend,
    data: [Data; N],
    validation: Option<[Data; N]>,
    epochs: usize,
    batch: usize,
    seed: u64,
    patience: Option<usize>,
    callbacks: Vec<Callback<'a>>,
}

impl<'a, const N: usize> Trainer<'a, N> {
    /// For 10 epochs in batches of 64, with seed 0.
    pub fn new(backend: &Backend, data: [&Data; N]) -> Self {
        let (backend, data) = (backend.clone(), data.map(Data::clone));
        Self {
            backend,
            data,
            validation: None,
            epochs: 10,
            batch: 64,
            seed: 0,
            patience: None,
            callbacks: vec![],
        }
    }

    /// Sets the number of passes over the data.
    pub fn epochs(self, epochs: usize) -> Self {
        Self { epochs, ..self }
    }

    /// Sets the rows of each step.
    pub fn batch(self, batch: usize) -> Self {
        Self { batch, ..self }
    }

    /// Sets the seed of the order and of dropout.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Measures the loss on these rows after each epoch, in an evaluation pass, and keeps the epoch
    /// where it is least.
    pub fn validation(self, data: [&Data; N]) -> Self {
        Self { validation: Some(data.map(Data::clone)), ..self }
    }

    /// Stops after this many epochs without a better validation loss.
    pub fn patience(self, epochs: usize) -> Self {
        Self { patience: Some(epochs), ..self }
    }

    /// Calls `callback` after each epoch. It may read and set variables.
    pub fn on_epoch(self, mut callback: impl FnMut(&Epoch) + 'a) -> Self {
        self.stop_when(move |epoch| {
            callback(epoch);
            false
        })
    }

    /// Stops after the first epoch for which `is_done` holds.
    pub fn stop_when(mut self, mut is_done: impl FnMut(&Epoch) -> bool + 'a) -> Self {
        let flow = move |epoch: &Epoch| {
            if is_done(epoch) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        };
        self.callbacks.push(Box::new(flow));
        self
    }

    /// The number of steps in all the epochs, which a schedule needs.
    pub fn steps(&self) -> u64 {
        let rows = rows_of(&self.data).unwrap_or(0);
        (rows.div_ceil(self.batch.max(1)) as u64).saturating_mul(self.epochs as u64)
    }

    /// Trains `parameters` to minimise `loss`, which gets a batch of each tensor.
    pub fn fit(
        self,
        parameters: &Parameters,
        optimizer: &impl Optimizer,
        loss: impl Fn([&Tensor; N], &mut Pass) -> Tensor,
    ) -> Result<History> {
        let Self { backend, data, validation, epochs, batch, seed, patience, callbacks } = self;
        if epochs == 0 || batch == 0 || (patience.is_some() && validation.is_none()) {
            let needs =
                "training needs an epoch, a batch of a row or more, and for patience, validation";
            return Err(Mismatch(needs.to_owned()).into());
        }
        let record = |data: [Data; N], mut pass| -> Result<_> {
            let rows = rows_of(&data)?;
            let names: [_; N] = std::array::from_fn(|index| format!("tensor {index}"));
            let shape = |index: usize| [&[batch.min(rows)], &data[index].dims()[1..]].concat();
            let inputs: [_; N] =
                std::array::from_fn(|index| Tensor::input(&names[index], &shape(index)));
            let on_host = data.iter().filter(|values| values.device().is_cpu());
            let home =
                backend.home_for(on_host.map(|x| x.elem_count() * x.dtype().size_in_bytes()).sum());
            let on_device = data.iter().map(|values| values.contiguous()?.to_device(home));
            let data = names.into_iter().zip(on_device.collect::<Result<Vec<_>, _>>()?).collect();
            Ok((loss(inputs.each_ref(), &mut pass), data, rows))
        };

        let (loss, data, rows) = record(data, Pass::training())?;
        let updates = optimizer.minimize(&loss, parameters)?;
        let learner = Learner {
            steps: vec![Step::compile(&backend, &[loss], &updates)?.with_seed(seed)],
            data,
        };
        let validation = validation.map(|data| -> Result<_> {
            let (loss, data, rows) = record(data, Pass::evaluation())?;
            let step = Step::compile(&backend.with_precision(Precision::F32), &[loss], &[])?;
            Ok((Learner { steps: vec![step], data }, Order::sequential(rows, &backend)?))
        });
        let mut monitor = Callbacks { validation: validation.transpose()?, batch, callbacks };
        // The loss is the user's, so only its own overflow can show that it ran away.
        let loss_scale = f32::INFINITY;
        let course = Course {
            rows: (0..rows as u32).collect(),
            batch: batch.min(rows),
            epochs,
            shuffle: Some(seed),
            patience,
            loss_scale,
        };
        let pupils = vec![Pupil::new(course, parameters.all())];
        epochs::train((&backend, Division::ALONE), learner, pupils, &mut monitor)?.remove(0)
    }
}

fn rows_of(data: &[Data]) -> Result<usize> {
    let rows =
        |values: &Data| values.dims().first().copied().filter(|&rows| u32::try_from(rows).is_ok());
    match data.first().and_then(rows) {
        Some(count @ 1..) if data.iter().all(|values| rows(values) == Some(count)) => Ok(count),
        _ => {
            let shapes: Vec<_> = data.iter().map(Data::dims).collect();
            Err(Mismatch(format!(
                "the tensors need the same, positive number of rows, but are {shapes:?}"
            ))
            .into())
        }
    }
}

struct Callbacks<'a> {
    validation: Option<(Learner, Order)>,
    batch: usize,
    callbacks: Vec<Callback<'a>>,
}

impl Monitor for Callbacks<'_> {
    type Validation = f64;

    fn validate(&mut self, _: &[bool]) -> Result<Vec<Validated<f64>>> {
        let Some((learner, order)) = &mut self.validation else { return Ok(vec![Ok(None)]) };
        let (losses, rows) = (learner.learn_alike(order)?, order.count());
        let loss = batch_totals(&losses, self.batch, rows).sum::<f64>() / rows as f64;
        Ok(vec![Ok(Some((loss, loss)))])
    }

    fn report(&mut self, event: Event<f64>) -> ControlFlow<()> {
        let Event::Finished([epoch]) = event else { return ControlFlow::Continue(()) };
        // Every callback sees the last epoch, whichever of them ends the run.
        let flows: Vec<_> = self.callbacks.iter_mut().map(|callback| callback(epoch)).collect();
        flows.into_iter().try_for_each(|flow| flow)
    }
}
