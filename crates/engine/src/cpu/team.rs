//! The threads of one runner, and the barrier between phases.

use std::sync::atomic::{AtomicUsize, Ordering};

use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::{Error, Result};

/// Phases last microseconds, far less than a sleep. A wait this long means that the awaited
/// thread has lost its core, and may need this one.
const SPINS_BEFORE_YIELDING: usize = 200;

pub struct Team {
    /// All the threads but the caller's.
    helpers: Option<ThreadPool>,
    arrivals: Arrivals,
}

/// Has its cache lines to itself, since every thread spins on it.
#[repr(align(128))]
struct Arrivals(AtomicUsize);

impl Team {
    pub fn new(size: usize) -> Result<Self> {
        let helpers = (size > 1).then(|| ThreadPoolBuilder::new().num_threads(size - 1).build());
        let helpers = helpers.transpose();
        let helpers =
            helpers.map_err(|error| Error::Device(format!("cannot start threads: {error}")))?;
        Ok(Self { helpers, arrivals: Arrivals(AtomicUsize::new(0)) })
    }

    /// Calls `work` once on each of the first `threads` threads, with that thread's number.
    pub fn run(&self, threads: usize, work: impl Fn(usize) + Sync) {
        let work = |thread| without_denormals(|| work(thread));
        self.arrivals.0.store(0, Ordering::Relaxed);
        match &self.helpers {
            Some(helpers) if threads > 1 => helpers.in_place_scope(|scope| {
                // Each helper keeps its number, and so finds its share in its own cache.
                scope.spawn_broadcast(|_, helper| {
                    if helper.index() + 1 < threads {
                        work(helper.index() + 1);
                    }
                });
                work(0);
            }),
            _ => work(0),
        }
    }

    /// Returns once all `threads` of the run have called it, with all their earlier writes visible.
    pub fn wait(&self, threads: usize) {
        if threads == 1 {
            return;
        }
        let complete =
            (self.arrivals.0.fetch_add(1, Ordering::AcqRel) + 1).next_multiple_of(threads);
        let mut spins = 0;
        while self.arrivals.0.load(Ordering::Acquire) < complete {
            spins += 1;
            if spins < SPINS_BEFORE_YIELDING {
                std::hint::spin_loop()
            } else {
                std::thread::yield_now()
            }
        }
    }
}

/// The moments of dead units decay into denormals, on which x86 arithmetic is many times slower.
#[cfg(target_arch = "x86_64")]
fn without_denormals(work: impl FnOnce()) {
    use std::arch::asm;
    const FLUSH_RESULTS_AND_OPERANDS: u32 = 0x8040;

    let mut saved = 0_u32;
    // SAFETY: this reads the SSE control word into a local.
    unsafe { asm!("stmxcsr [{}]", in(reg) &raw mut saved, options(nostack)) };
    // SAFETY: only kernels run under the changed word, and they check any index that they take
    // from a float as an integer.
    let set =
        |word: u32| unsafe { asm!("ldmxcsr [{}]", in(reg) &raw const word, options(nostack)) };
    set(saved | FLUSH_RESULTS_AND_OPERANDS);
    work();
    set(saved);
}

#[cfg(not(target_arch = "x86_64"))]
fn without_denormals(work: impl FnOnce()) {
    work();
}
