//! The link between ranks that MPI makes. A call that fails ends the job, which is MPI's default.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use mpi::Threading;
use mpi::collective::SystemOperation;
use mpi::environment::Universe;
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives, Destination, Root, Source};
use twox_hash::XxHash3_64;

use super::{Link, Ranks};
use crate::{Error, Result};

/// MPI counts elements in an `i32`, so more than this many go in pieces.
const PIECE: usize = 1 << 28;
/// A rank that has finished looks this often for the others, and leaves them its cores meanwhile.
const IDLE_POLL: Duration = Duration::from_millis(1);

/// Its lock keeps threads from calling MPI at once.
struct Mpi(Mutex<Option<Universe>>);

static MPI: Mpi = Mpi(Mutex::new(None));

/// For a process that a launcher says is one of `count`.
pub fn join(count: usize) -> Result<Ranks> {
    let refused = |reason| Error::Ranks { count, reason };
    let (universe, threading) = mpi::initialize_with_threading(Threading::Serialized)
        .ok_or(refused("MPI has been started already"))?;
    let world = universe.world();
    if threading < Threading::Serialized {
        return Err(refused("this MPI cannot be called from more than one thread"));
    }
    if world.size() as usize != count {
        return Err(refused(
            "MPI finds no others; use the `mpirun` of the MPI that this was built with, or `srun --mpi=pmix`",
        ));
    }
    let (machine, own_cores) = (world.split_shared(world.rank()), allowed_cores());
    let mut cores = vec![0; machine.size() as usize];
    machine.all_gather_into(&own_cores, &mut cores[..]);
    *MPI.lock() = Some(universe);
    Ok(Ranks {
        rank: world.rank() as usize,
        count,
        local_rank: machine.rank() as usize,
        sharing_cores: cores.iter().filter(|&&other| other == own_cores).count(),
        link: Some(&MPI),
    })
}

/// A digest of the cores that this process is bound to. Only Linux binds, so elsewhere all are alike.
fn allowed_cores() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let line = status.lines().find(|line| line.starts_with("Cpus_allowed_list"));
    XxHash3_64::oneshot(line.unwrap_or_default().as_bytes())
}

impl Mpi {
    fn lock(&self) -> MutexGuard<'_, Option<Universe>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn with<T>(&self, call: impl FnOnce(SimpleCommunicator) -> T) -> T {
        let universe = self.lock();
        call(universe.as_ref().expect("this rank has not left").world())
    }
}

impl Link for Mpi {
    fn gather(&self, own: &[u8]) -> Vec<Vec<u8>> {
        self.with(|world| {
            if world.rank() > 0 {
                let leader = world.process_at_rank(0);
                leader.send(&own.len());
                own.chunks(PIECE).for_each(|piece| leader.send(piece));
                return vec![];
            }
            let receive = |rank| {
                let other = world.process_at_rank(rank);
                let mut bytes = vec![0; other.receive().0];
                bytes.chunks_mut(PIECE).for_each(|piece| _ = other.receive_into(piece));
                bytes
            };
            (1..world.size()).map(receive).collect()
        })
    }

    fn broadcast(&self, bytes: &mut Vec<u8>) {
        self.with(|world| {
            let (leader, mut length) = (world.process_at_rank(0), bytes.len());
            leader.broadcast_into(&mut length);
            bytes.resize(length, 0);
            bytes.chunks_mut(PIECE).for_each(|piece| leader.broadcast_into(piece));
        });
    }

    fn sum(&self, own: &[f32], sums: &mut [f32]) {
        self.with(|world| {
            for (own, sums) in own.chunks(PIECE).zip(sums.chunks_mut(PIECE)) {
                world.all_reduce_into(own, sums, SystemOperation::sum());
            }
        });
    }

    fn leave(&self) {
        self.with(|world| {
            let mut barrier = world.immediate_barrier();
            while let Err(pending) = barrier.test() {
                barrier = pending;
                std::thread::sleep(IDLE_POLL);
            }
        });
        self.lock().take();
    }

    fn abort(&self) -> ! {
        SimpleCommunicator::world().abort(1)
    }
}
