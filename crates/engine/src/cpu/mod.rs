//! The fused CPU executor.
//!
//! A team of threads goes through the phases, with a barrier after each. Kernels work a block at
//! a time: the head fills it, and the program runs over it in strips that fit the L1 cache.
//!
//! # Safety
//!
//! Threads share one arena through raw pointers. That is sound because a [`Plan`] never has one
//! worker read what another writes in the same phase, [`shares`] gives each block to one thread,
//! and a [`Run`] promises that every row in its order exists.

mod heads;
mod math;
mod matmul;
mod memory;
mod moves;
mod pace;
mod pairs;
mod prefetch;
pub mod probes;
mod program;
mod scatter;
mod shares;
mod simd;
mod stream;
mod strip;
mod team;
mod transpose;
mod worker;

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use candle_core::{DType, Device, Storage, Tensor};
use pulp::Arch;
use rushlight_autograd::Precision;

use crate::plan::{Layout, Packing, Plan, Side, Target, Work};
use crate::runner::{Run, Runner};
use crate::{Backend, Result};
use heads::Data;
use memory::{Arena, Placement};
use pace::Pace;
use shares::PreparedPhase;
use team::Team;
use worker::{Job, Scratch, Worker};

/// Below this batch size the saved activations stay in cache, and partial sums gain nothing.
const PARTIAL_SUMS_FROM_BATCH: usize = 2048;
/// A group's sums must stay in the L2 cache while its rows go by.
const MOST_PARTIAL_SUM_ELEMENTS: usize = 1 << 16;
const MOST_GROUPS: usize = 64;

/// The planner's view of this executor, at a precision.
pub struct Cpu(pub Precision);

impl Cpu {
    fn has_pairs(&self) -> bool {
        self.0 == Precision::Bf16 && pairs::has_instructions()
    }
}

impl Target for Cpu {
    fn partial_groups(&self, batch: usize, sums: &[(usize, usize)]) -> Option<usize> {
        let elements: usize = sums.iter().map(|(rows, cols)| rows * cols).sum();
        (batch >= PARTIAL_SUMS_FROM_BATCH && elements <= MOST_PARTIAL_SUM_ELEMENTS)
            .then(|| MOST_GROUPS.min(batch / memory::CHUNK_ROWS))
    }

    fn product_work(&self, _: usize, _: usize, _: usize, by_rows: bool) -> Work {
        if by_rows { Work::Rows } else { Work::Tiles }
    }

    fn operand_layout(&self, side: Side, transposed: bool, _: Work) -> Layout {
        let packing = match transposed == (side == Side::Left) {
            _ if !self.has_pairs() => Packing::None,
            true => Packing::RowPairs,
            false => Packing::ColumnPairs,
        };
        // The left operand is read an element at a time, so it can lie either way.
        let transposed = transposed && side == Side::Right;
        Layout { rounded: self.0 != Precision::F32, transposed, packing }
    }

    fn has_scratchpad(&self) -> bool {
        false
    }
}

/// The widest SIMD instructions that this processor has, and the floats in their vectors.
pub fn instruction_set() -> (&'static str, usize) {
    match Arch::new() {
        #[cfg(target_arch = "x86_64")]
        Arch::V4(_) => ("AVX-512", 16),
        #[cfg(target_arch = "x86_64")]
        Arch::V3(_) => ("AVX2", 8),
        #[cfg(target_arch = "aarch64")]
        Arch::Neon(_) => ("NEON", 4),
        _ => ("no SIMD", 1),
    }
}

/// Those that this processor has instructions for.
pub fn precisions() -> Vec<Precision> {
    Precision::ALL.into_iter().filter(|&x| x == Precision::F32 || Cpu(x).has_pairs()).collect()
}

pub struct CpuRunner {
    plan: Arc<Plan>,
    placement: Placement,
    arena: Arena,
    phases: Vec<PreparedPhase>,
    refresh: PreparedPhase,
    team: Team,
    /// The threads at each level of the pace.
    levels: Vec<usize>,
    pace: Pace,
    /// One for each thread.
    scratch: Vec<Mutex<Scratch>>,
}

impl CpuRunner {
    pub fn new(plan: Arc<Plan>, backend: &Backend) -> Result<Self> {
        let threads = shares::worthwhile_threads(&plan).min(backend.threads());
        let placement = Placement::new(&plan);
        backend.check_memory((placement.shared + threads * placement.local) * size_of::<f32>())?;
        let halved = |&threads: &usize| (threads > 1).then(|| threads.div_ceil(2));
        let levels: Vec<_> = std::iter::successors(Some(threads), halved).collect();
        let prepare = |phase| PreparedPhase::new(&plan, phase, &levels, backend.precision());
        let phases: Vec<_> = plan.phases.iter().map(prepare).collect();
        let refresh = prepare(&plan.refresh);
        let programs: Vec<_> = phases.iter().chain([&refresh]).flat_map(|x| &x.programs).collect();
        let scratch = || Scratch::new(&plan, &placement, &programs).map(Mutex::new);
        let scratch = std::iter::repeat_with(scratch).take(threads).collect::<Result<_>>()?;
        let (arena, team) = (Arena::zeroed(placement.shared)?, Team::new(threads)?);
        Ok(Self {
            plan,
            placement,
            arena,
            phases,
            refresh,
            team,
            pace: Pace::new(levels.len()),
            levels,
            scratch,
        })
    }

    /// Has every thread of this level do `work` with its own worker.
    fn together(&self, level: usize, job: &Job, work: impl Fn(&mut Worker) + Sync) {
        self.team.run(self.levels[level], |thread| {
            let mut scratch = self.scratch[thread].lock().unwrap_or_else(PoisonError::into_inner);
            work(&mut Worker::new(
                &self.plan,
                &self.placement,
                &self.arena,
                &mut scratch,
                job,
                thread,
            ));
        });
    }
}

impl Runner for CpuRunner {
    fn load(&mut self, values: &[(usize, Tensor)]) -> Result<()> {
        for (stored, value) in values {
            let value = value.to_device(&Device::Cpu)?.contiguous()?;
            let (storage, layout) = value.storage_and_layout();
            let matrix = self.placement.shared_matrix(self.plan.stored[*stored], &self.arena);
            // SAFETY: no worker is running, and the matrix lies in the arena.
            unsafe { matrix.write(&elements(&storage)?[layout.start_offset()..]) };
        }
        self.together(0, &Job::default(), |worker| {
            worker.run_phase(&self.plan.refresh, &self.refresh, 0)
        });
        Ok(())
    }

    fn read(&self, stored: usize) -> candle_core::Result<Tensor> {
        let matrix = self.placement.shared_matrix(self.plan.stored[stored], &self.arena);
        // SAFETY: no worker is running, and the matrix lies in the arena.
        Tensor::from_vec(unsafe { matrix.read() }, matrix.size(), &Device::Cpu)
    }

    fn run(&mut self, run: &Run) -> Result<Vec<Tensor>> {
        let held: Vec<_> = run.data.iter().map(Tensor::storage_and_layout).collect();
        let inputs = held.iter().zip(run.data.iter().map(Tensor::dtype)).map(
            |((storage, layout), dtype)| {
                let start = layout.start_offset();
                Ok(match dtype {
                    DType::U8 => Data::U8(&elements(storage)?[start..]),
                    DType::U32 => Data::U32(&elements(storage)?[start..]),
                    _ => Data::F32(&elements(storage)?[start..]),
                })
            },
        );
        let (order, order_layout) = run.order.storage_and_layout();
        let mut outputs: Vec<_> =
            run.output_shapes.iter().map(|shape| vec![0_f32; shape.iter().product()]).collect();
        let job = Job {
            inputs: inputs.collect::<candle_core::Result<_>>()?,
            order: &elements(&order)?[order_layout.start_offset()..][..run.order.elem_count()],
            outputs: outputs.iter_mut().map(|output| output.as_mut_ptr()).collect(),
            seed: run.seed,
            first_step: run.first_step,
        };
        let mut done = 0;
        while done < run.steps {
            let ((level, most), start) = (self.pace.next(), Instant::now());
            let steps = done..run.steps.min(done.saturating_add(most));
            self.together(level, &job, |worker| {
                for step in steps.clone() {
                    worker.begin_step(step);
                    for (phase, prepared) in self.plan.phases.iter().zip(&self.phases) {
                        worker.run_phase(phase, prepared, level);
                        self.team.wait(self.levels[level]);
                    }
                }
            });
            self.pace.record(level, steps.len(), start.elapsed().as_secs_f64());
            done = steps.end;
        }
        let shaped = outputs.into_iter().zip(run.output_shapes);
        shaped
            .map(|(output, shape)| Ok(Tensor::from_vec(output, &shape[..], &Device::Cpu)?))
            .collect()
    }
}

fn elements<T: candle_core::WithDType>(storage: &Storage) -> candle_core::Result<&[T]> {
    match storage {
        Storage::Cpu(storage) => storage.as_slice(),
        _ => candle_core::bail!("the CPU executor was handed a GPU tensor"),
    }
}
