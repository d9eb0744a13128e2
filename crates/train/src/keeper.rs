//! Writes a run's checkpoints when they are due, on a thread of their own.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use rushlight_engine::Step;
use rushlight_nn::Parameters;

use crate::archive::Named;
use crate::checkpoint::{self, Description, FORMAT};
use crate::files::remove_if_there;
use crate::pupil::{Progress, Pupil};
use crate::weights::named;
use crate::{Checkpoint, Error, Hardware, Identity, Result, RunFolder, Scores, Staged};

const USUAL_INTERVAL: Duration = Duration::from_secs(30);
/// Unless an interval is given, training goes on for at least this many times as long as it paused.
const TIMES_THE_PAUSE: u32 = 55;

/// Keeps a run from being lost.
pub struct Keeper {
    /// Once this is set, the run saves a checkpoint and ends with [`Error::Interrupted`].
    pub interrupt: Arc<AtomicBool>,
    pub(crate) every: Option<Duration>,
    /// How long the members last took to be noted.
    pause: Duration,
    path: PathBuf,
    /// With the seconds before this start.
    description: Description,
    front: Named,
    /// Of each member in the description.
    tensors: Vec<Named>,
    resumed: Option<Checkpoint>,
    started: Instant,
    last_saved: Instant,
    writer: Option<JoinHandle<Result<()>>>,
}

impl Keeper {
    /// For a run that `started` then, and goes on from a checkpoint if it is `resumed`.
    pub fn new(
        folder: &RunFolder,
        (identity, hardware): (Identity, Hardware),
        resumed: Option<Checkpoint>,
        (started, every): (Instant, Option<Duration>),
    ) -> Result<Self> {
        let (seconds, members) = resumed
            .as_ref()
            .map_or((0.0, vec![]), |x| (x.description.seconds, x.description.members.clone()));
        let tensors =
            resumed.iter().flat_map(|x| (0..members.len()).map(|index| x.tensors_of(index)));
        Ok(Self {
            interrupt: Arc::default(),
            every,
            pause: Duration::ZERO,
            path: folder.path().join(checkpoint::FILE_NAME),
            front: vec![],
            tensors: tensors.collect::<Result<_>>()?,
            description: Description { identity, hardware, seconds, members },
            resumed,
            started,
            last_saved: Instant::now(),
            writer: None,
        })
    }

    pub(crate) fn keep_front(&mut self, model: &Parameters) -> Result<()> {
        let front = model.at("front");
        if let Some(checkpoint) = &self.resumed {
            checkpoint.restore_front(&front)?;
        }
        self.front =
            named(&front)?.into_iter().map(|(name, x)| (format!("front.{name}"), x)).collect();
        Ok(())
    }

    /// That of the member with this index, if it had started before the run was resumed.
    pub(crate) fn earlier_progress(&self, index: usize) -> Option<&Progress<Scores>> {
        self.resumed.as_ref()?.description.members.get(index)
    }

    /// Puts the members from the `first` on back where they were. A new run, which is now sure to start,
    /// gives up the checkpoint of the one that it replaces.
    pub(crate) fn restore(
        &self,
        first: usize,
        pupils: &mut [Pupil<Scores>],
        steps: &mut [Step],
    ) -> Result<()> {
        let Some(checkpoint) = &self.resumed else {
            if first == 0 {
                remove_if_there(&self.path).map_err(|error| Error::file(&self.path, error))?;
            }
            return Ok(());
        };
        (first..)
            .zip(pupils)
            .zip(steps)
            .try_for_each(|((index, pupil), step)| checkpoint.restore(index, pupil, step))
    }

    pub(crate) fn is_due(&self) -> bool {
        self.last_saved.elapsed()
            >= self.every.unwrap_or(USUAL_INTERVAL.max(TIMES_THE_PAUSE * self.pause))
    }

    /// Copies the members from the `first` on, for the next checkpoint.
    pub(crate) fn note(
        &mut self,
        first: usize,
        pupils: &[Pupil<Scores>],
        steps: &[Step],
    ) -> Result<()> {
        let start = Instant::now();
        for ((index, pupil), step) in (first..).zip(pupils).zip(steps) {
            let (progress, tensors) =
                (pupil.progress.clone(), checkpoint::tensors_of(index, pupil, step)?);
            if index < self.tensors.len() {
                (self.description.members[index], self.tensors[index]) = (progress, tensors);
            } else {
                self.description.members.push(progress);
                self.tensors.push(tensors);
            }
        }
        self.pause = start.elapsed();
        Ok(())
    }

    /// Starts to write what has been noted, once the last checkpoint is written.
    pub(crate) fn save(&mut self) -> Result<()> {
        self.wait()?;
        let seconds = self.description.seconds + self.started.elapsed().as_secs_f64();
        let (path, description) =
            (self.path.clone(), Description { seconds, ..self.description.clone() });
        let tensors: Named = self.tensors.iter().flatten().chain(&self.front).cloned().collect();
        self.writer = Some(std::thread::spawn(move || {
            let staged = Staged::holding(&path, &FORMAT.to_bytes(&description, tensors)?);
            staged
                .and_then(Staged::commit)
                .map_err(|error| Error::file(&path, format!("cannot save it: {error}")))
        }));
        self.last_saved = Instant::now();
        Ok(())
    }

    /// Fails if a checkpoint has been tried, and could not be written.
    pub(crate) fn check(&mut self) -> Result<()> {
        if self.writer.as_ref().is_some_and(JoinHandle::is_finished) { self.wait() } else { Ok(()) }
    }

    pub(crate) fn wait(&mut self) -> Result<()> {
        self.writer
            .take()
            .map_or(Ok(()), |x| x.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    }
}
