//! The compiled training steps of one or more members.

use candle_core::Tensor as Data;
use rushlight_engine::{Backend, Order, Step};

use crate::{Examples, Network, Ranks, Result, Settings};

/// A step for each member, whose output is a loss, and the data that they run on.
pub struct Learner {
    pub(crate) steps: Vec<Step>,
    pub(crate) data: Vec<(String, Data)>,
}

impl Learner {
    /// For networks that each have settings, and a number of rows that those fit a course to.
    pub fn new<'a>(
        backend: &Backend,
        examples: &Examples,
        members: impl IntoIterator<Item = (&'a Network, &'a Settings, usize)>,
    ) -> Result<Self> {
        Self::shared(backend, examples, members, Ranks::ALONE)
    }

    /// For this rank's share of each batch.
    pub(crate) fn shared<'a>(
        backend: &Backend,
        examples: &Examples,
        members: impl IntoIterator<Item = (&'a Network, &'a Settings, usize)>,
        ranks: Ranks,
    ) -> Result<Self> {
        let (mut graphs, mut batches, mut seeds) = (Vec::new(), Vec::new(), Vec::new());
        for (network, settings, rows) in members {
            graphs.push(network.training_step(examples, settings, (rows, ranks.count))?);
            batches.push(settings.course_for(rows).0);
            seeds.push(settings.seed);
        }
        let steps = match ranks.all_reduce() {
            None => Step::compile_members(backend, &graphs)?,
            Some(sum) => {
                let share = |(x, batch)| Step::compile_share(backend, x, (ranks.rank, batch), &sum);
                graphs.iter().zip(batches).map(share).collect::<Result<_, _>>()?
            }
        };
        let steps = steps.into_iter().zip(seeds).map(|(step, seed)| step.with_seed(seed));
        Ok(examples.learner(steps.collect()))
    }

    /// Takes each member through the rows of its order, if it has one, waits for the device, and
    /// returns each member's loss at each step.
    pub fn learn(&mut self, orders: &[Option<Order>]) -> Result<Vec<Vec<f32>>> {
        let data: Vec<_> = self.data.iter().map(|(name, values)| (name.as_str(), values)).collect();
        let runs = self.steps.iter_mut().zip(orders);
        let runs = runs.filter_map(|(step, order)| Some((step, &data[..], order.as_ref()?)));
        let mut outputs = Step::run_members(runs)?.into_iter();
        let losses = |order: &Option<_>| match order.as_ref().and_then(|_| outputs.next()) {
            Some(outputs) => Ok(outputs[0].flatten_all()?.to_vec1()?),
            None => Ok(vec![]),
        };
        orders.iter().map(losses).collect()
    }

    /// As [`learn`](Self::learn), with one order for all. Returns the first member's losses.
    pub fn learn_alike(&mut self, order: &Order) -> Result<Vec<f32>> {
        Ok(self.learn(&vec![Some(order.clone()); self.steps.len()])?.swap_remove(0))
    }

    /// The first member's compiled step.
    pub fn step(&self) -> &Step {
        &self.steps[0]
    }
}

/// Each batch's part of the sum over `rows` rows, given the mean of each.
pub fn batch_totals(means: &[f32], batch: usize, rows: usize) -> impl Iterator<Item = f64> {
    let total =
        move |(step, &mean): (usize, &f32)| f64::from(mean) * batch.min(rows - step * batch) as f64;
    means.iter().enumerate().map(total)
}

/// So many batches of `rows`, from the first again if there are too few.
pub fn cycled(rows: &[u32], (batch, steps): (usize, usize), backend: &Backend) -> Result<Order> {
    Ok(Order::new(rows.iter().cycle().take(batch * steps).copied().collect(), backend)?)
}
