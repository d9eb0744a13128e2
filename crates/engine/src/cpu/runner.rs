//! The memory of a plan's members, and the threads that take them through their runs.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;

use candle_core::{DType, Device, Storage, Tensor};

use super::backlog::Backlog;
use super::heads::Data;
use super::memory::{Arena, Placement};
use super::pace::Pace;
use super::shares::{PreparedPhase, worthwhile_threads};
use super::team::Team;
use super::worker::{Job, Scratch, Worker};
use crate::plan::Plan;
use crate::runner::{Run, Runner};
use crate::{Backend, Result, lock};

pub struct CpuRunner {
    plan: Arc<Plan>,
    placement: Placement,
    /// One for each member.
    arenas: Vec<Arena>,
    phases: Vec<PreparedPhase>,
    refresh: PreparedPhase,
    /// A crew's threads at each level of its pace.
    levels: Vec<usize>,
    crews: Vec<Mutex<Crew>>,
    /// The first thread of each crew.
    leaders: Team,
}

/// Threads that take one whole member at a time, and so share nothing with the others.
struct Crew {
    team: Team,
    pace: Pace,
    /// One for each thread.
    scratch: Vec<Mutex<Scratch>>,
    /// Likewise.
    backlogs: Vec<Backlog>,
}

impl CpuRunner {
    pub fn new(plan: Arc<Plan>, members: usize, backend: &Backend) -> Result<Self> {
        let crews = members.min(backend.threads());
        let threads = worthwhile_threads(&plan).min(backend.threads() / crews);
        let placement = Placement::new(&plan);
        let floats = members * placement.shared + crews * threads * placement.local;
        backend.check_memory(floats * size_of::<f32>())?;
        let halved = |&threads: &usize| (threads > 1).then(|| threads.div_ceil(2));
        let levels: Vec<_> = std::iter::successors(Some(threads), halved).collect();
        let prepare = |phase| PreparedPhase::new(&plan, phase, &levels, backend.precision());
        let phases: Vec<_> = plan.phases.iter().map(prepare).collect();
        let refresh = prepare(&plan.refresh);
        let programs: Vec<_> = phases.iter().chain([&refresh]).flat_map(|x| &x.programs).collect();
        let scratch = |_| Scratch::new(&plan, &placement, &programs).map(Mutex::new);
        let crew = |_| {
            let scratch = (0..threads).map(scratch).collect::<Result<_>>()?;
            Ok(Mutex::new(Crew {
                team: Team::new(threads)?,
                pace: Pace::new(levels.len()),
                scratch,
                backlogs: (0..threads).map(|_| Backlog::default()).collect(),
            }))
        };
        Ok(Self {
            arenas: (0..members).map(|_| Arena::zeroed(placement.shared)).collect::<Result<_>>()?,
            leaders: Team::new(crews)?,
            crews: (0..crews).map(crew).collect::<Result<_>>()?,
            plan,
            placement,
            phases,
            refresh,
            levels,
        })
    }

    /// Has each thread of the crew at this level do `work` on a member, with its own worker.
    fn together(
        &self,
        (crew, level): (&Crew, usize),
        member: usize,
        job: &Job,
        work: impl Fn(&mut Worker) + Sync,
    ) {
        crew.team.run(self.levels[level], |thread| {
            let (arena, scratch) = (&self.arenas[member], &mut lock(&crew.scratch[thread]));
            work(&mut Worker::new(&self.plan, &self.placement, arena, scratch, job, thread));
        });
    }

    fn run_member(&self, crew: &mut Crew, member: usize, run: &Run) -> Result<Vec<Tensor>> {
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
            all_reduce: Some(&run.all_reduce),
        };
        let mut done = 0;
        while done < run.steps {
            let ((level, most), start) = (crew.pace.next(), Instant::now());
            let steps = done..run.steps.min(done.saturating_add(most));
            self.together((crew, level), member, &job, |worker| {
                for step in steps.clone() {
                    worker.begin_step(step);
                    for phase in self.plan.phases.iter().zip(&self.phases) {
                        worker.run_phase(phase, level, &crew.backlogs);
                        crew.team.wait(self.levels[level]);
                    }
                }
            });
            crew.pace.record(level, steps.len(), start.elapsed().as_secs_f64());
            done = steps.end;
        }
        let shaped = outputs.into_iter().zip(&run.output_shapes);
        shaped
            .map(|(output, shape)| Ok(Tensor::from_vec(output, &shape[..], &Device::Cpu)?))
            .collect()
    }
}

impl Runner for CpuRunner {
    fn load(&mut self, member: usize, values: &[(usize, Tensor)]) -> Result<()> {
        for (stored, value) in values {
            let value = value.to_device(&Device::Cpu)?.contiguous()?;
            let (storage, layout) = value.storage_and_layout();
            let matrix =
                self.placement.shared_matrix(self.plan.stored[*stored], &self.arenas[member]);
            // SAFETY: no worker is running, and the matrix lies in the arena.
            unsafe { matrix.write(&elements(&storage)?[layout.start_offset()..]) };
        }
        let crew = lock(&self.crews[0]);
        self.together((&crew, 0), member, &Job::default(), |worker| {
            worker.run_phase((&self.plan.refresh, &self.refresh), 0, &crew.backlogs)
        });
        Ok(())
    }

    fn read(&self, member: usize, stored: usize) -> candle_core::Result<Tensor> {
        let matrix = self.placement.shared_matrix(self.plan.stored[stored], &self.arenas[member]);
        // SAFETY: no worker is running, and the matrix lies in the arena.
        Tensor::from_vec(unsafe { matrix.read() }, matrix.size(), &Device::Cpu)
    }

    fn run(&mut self, runs: &[(usize, &Run)]) -> Result<Vec<Vec<Tensor>>> {
        let outputs: Vec<_> = runs.iter().map(|_| OnceLock::new()).collect();
        let next = AtomicUsize::new(0);
        self.leaders.run(self.crews.len().min(runs.len()), |crew| {
            let turns = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
            for turn in turns.take_while(|&turn| turn < runs.len()) {
                let (member, run) = runs[turn];
                outputs[turn]
                    .get_or_init(|| self.run_member(&mut lock(&self.crews[crew]), member, run));
            }
        });
        outputs.into_iter().filter_map(OnceLock::into_inner).collect()
    }
}

fn elements<T: candle_core::WithDType>(storage: &Storage) -> candle_core::Result<&[T]> {
    match storage {
        Storage::Cpu(storage) => storage.as_slice(),
        _ => candle_core::bail!("the CPU executor was handed a GPU tensor"),
    }
}
