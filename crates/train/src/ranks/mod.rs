//! The processes of one job, and what they tell each other. Rank 0 leads.
//!
//! Every method that reaches the others must be called by all ranks, in the same order.

mod division;
#[cfg(feature = "mpi")]
mod mpi;
mod parcel;

use std::ops::Range;
use std::sync::Arc;

use rushlight_autograd::ranks::AllReduce;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Result;
pub use division::Division;
pub use parcel::Parcel;

/// Where Open MPI, MPICH and its kin, and `srun` say how many processes they started.
const COUNT_VARIABLES: [&str; 3] = ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"];

/// What can travel between ranks.
pub trait Message: Serialize + DeserializeOwned {}

impl<T: Serialize + DeserializeOwned> Message for T {}

/// The way to the other ranks.
trait Link: Sync {
    /// The leader gets the others' bytes in the order of their ranks, and they get nothing.
    fn gather(&self, own: &[u8]) -> Vec<Vec<u8>>;
    /// All get the leader's bytes.
    fn broadcast(&self, bytes: &mut Vec<u8>);
    fn sum(&self, own: &[f32], sums: &mut [f32]);
    fn leave(&self);
    fn abort(&self) -> !;
}

/// One process's place in its job.
#[derive(Clone, Copy)]
pub struct Ranks {
    /// This process's number, from 0.
    pub rank: usize,
    /// The number of processes.
    pub count: usize,
    /// Its number among those on its machine.
    pub local_rank: usize,
    /// How many of those, itself among them, may run on the same cores.
    pub sharing_cores: usize,
    link: Option<&'static dyn Link>,
}

impl Ranks {
    /// A job of one process.
    pub const ALONE: Self = Self { rank: 0, count: 1, local_rank: 0, sharing_cores: 1, link: None };

    /// Meets the processes that a launcher started with this one, if it started any.
    pub fn join() -> Result<Self> {
        let count = COUNT_VARIABLES.iter().find_map(|name| std::env::var(name).ok()?.parse().ok());
        match count {
            None | Some(0 | 1) => Ok(Self::ALONE),
            #[cfg(feature = "mpi")]
            Some(count) => mpi::join(count),
            #[cfg(not(feature = "mpi"))]
            Some::<usize>(count) => Err(crate::Error::Ranks {
                count,
                reason: "this build has no MPI; build it with `--features mpi`",
            }),
        }
    }

    /// Whether this is the rank that speaks to the user and writes files.
    pub fn leads(self) -> bool {
        self.rank == 0
    }

    /// The leader's `value`, for all. The others need have none.
    pub fn leaders<T: Message>(self, value: Option<T>) -> T {
        let value = value.filter(|_| self.leads());
        let mut bytes = self.link.and(value.as_ref()).map(encoded).unwrap_or_default();
        self.broadcast(&mut bytes);
        value.unwrap_or_else(|| decoded(&bytes))
    }

    /// Gives all the leader's `bytes`.
    pub(crate) fn broadcast(self, bytes: &mut Vec<u8>) {
        self.link.inspect(|link| link.broadcast(bytes));
    }

    /// For the leader, every rank's `values` in turn. The others get none.
    pub(crate) fn gathered<T: Message>(self, mut values: Vec<T>) -> Vec<T> {
        let Some(link) = self.link else { return values };
        let sent = if self.leads() { vec![] } else { encoded(&std::mem::take(&mut values)) };
        values.extend(link.gather(&sent).into_iter().flat_map(|bytes| decoded::<Vec<T>>(&bytes)));
        values
    }

    /// For all, every rank's `values` in turn.
    pub(crate) fn pooled<T: Message>(self, values: Vec<T>) -> Vec<T> {
        self.leaders(Some(self.gathered(values)))
    }

    /// Whether it holds on any rank.
    pub(crate) fn any(self, holds: bool) -> bool {
        self.pooled(vec![holds]).contains(&true)
    }

    /// This rank's stretch of `all`. None is longer than the leader's.
    pub(crate) fn part_of(self, all: Range<usize>) -> Range<usize> {
        let start = |rank: usize| all.start + (all.len() * rank).div_ceil(self.count);
        start(self.rank)..start(self.rank + 1)
    }

    /// `None` for a rank that is alone.
    pub(crate) fn all_reduce(self) -> Option<AllReduce> {
        self.link.map(|link| -> AllReduce { Arc::new(|own, sums| link.sum(own, sums)) })
    }

    /// Waits for the others to finish, and ends this process's part in the job.
    pub fn leave(self) {
        self.link.inspect(|link| link.leave());
    }

    /// Ends every process of the job, as failed, whatever it is waiting for.
    pub fn abort(self) -> ! {
        self.link.map_or_else(|| std::process::exit(1), |link| link.abort())
    }
}

fn encoded(value: &impl Serialize) -> Vec<u8> {
    rmp_serde::to_vec_named(value).expect("a message is plain data")
}

fn decoded<T: DeserializeOwned>(bytes: &[u8]) -> T {
    rmp_serde::from_slice(bytes).expect("all ranks run the same version of rushlight")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_cover_the_whole_and_the_leader_has_the_longest() {
        let parts = |count, all: Range<usize>| -> Vec<_> {
            (0..count)
                .map(|rank| Ranks { rank, count, ..Ranks::ALONE }.part_of(all.clone()))
                .collect()
        };
        assert_eq!(parts(3, 10..17), [10..13, 13..15, 15..17]);
        assert_eq!(parts(3, 0..2), [0..1, 1..2, 2..2]);
    }
}
