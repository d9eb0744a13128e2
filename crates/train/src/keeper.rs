//! Writes a run's checkpoints when they are due, on a thread of their own.

use std::ops::Range;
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
use crate::ranks::{Division, Parcel};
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
    /// Only the leader has one.
    path: Option<PathBuf>,
    /// With the seconds before this start.
    description: Description,
    front: Named,
    /// Of each member that has been noted, which are the first.
    tensors: Vec<Named>,
    /// Until all its members are back where they were.
    resumed: Option<Checkpoint>,
    started: Instant,
    last_saved: Instant,
    writer: Option<JoinHandle<Result<()>>>,
}

impl Keeper {
    /// For a run that `started` then, and goes on from a checkpoint if it is `resumed`.
    pub fn new(
        folder: Option<&RunFolder>,
        (identity, hardware): (Identity, Hardware),
        resumed: Option<Checkpoint>,
        (started, every): (Instant, Option<Duration>),
    ) -> Self {
        let (seconds, members) = resumed
            .as_ref()
            .map_or((0.0, vec![]), |x| (x.description.seconds, x.description.members.clone()));
        Self {
            interrupt: Arc::default(),
            every,
            pause: Duration::ZERO,
            path: folder.map(|folder| folder.path().join(checkpoint::FILE_NAME)),
            front: vec![],
            tensors: vec![],
            description: Description { identity, hardware, seconds, members },
            resumed,
            started,
            last_saved: Instant::now(),
            writer: None,
        }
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

    /// Puts this rank's members of a `class`, from its `first` on, back where they were. A new run, which is
    /// now sure to start, gives up the checkpoint of the one that it replaces.
    pub(crate) fn restore(
        &mut self,
        (class, first): (Range<usize>, usize),
        pupils: &mut [Pupil<Scores>],
        steps: &mut [Step],
    ) -> Result<()> {
        let Some(checkpoint) = &self.resumed else {
            let Some(path) = self.path.as_ref().filter(|_| class.start == 0) else { return Ok(()) };
            return remove_if_there(path).map_err(|error| Error::file(path, error));
        };
        let mut members = (first..).zip(pupils).zip(steps);
        members.try_for_each(|((index, pupil), step)| checkpoint.restore(index, pupil, step))?;
        self.resumed.take_if(|x| x.description.members.len() <= class.end);
        Ok(())
    }

    pub(crate) fn is_due(&self) -> bool {
        let interval = self.every.unwrap_or(USUAL_INTERVAL.max(TIMES_THE_PAUSE * self.pause));
        self.path.is_some() && self.last_saved.elapsed() >= interval
    }

    /// Copies this rank's members, from the `first` on, to the leader for the next checkpoint.
    pub(crate) fn note(
        &mut self,
        (division, first): (Division, usize),
        pupils: &[Pupil<Scores>],
        steps: &[Step],
    ) -> Result<()> {
        let start = Instant::now();
        let note = |((index, pupil), step): ((_, &Pupil<_>), _)| {
            let tensors = checkpoint::tensors_of(index, pupil, step)?.into_iter();
            Ok((pupil.progress.clone(), tensors.map(|(name, x)| (name, Parcel(x))).collect()))
        };
        let own = (first..).zip(pupils).zip(steps).filter(|_| division.by_rows().leads());
        let own: Vec<(_, Vec<_>)> = own.map(note).collect::<Result<_>>()?;
        self.tensors.truncate(first);
        for (index, (progress, tensors)) in (first..).zip(division.by_members().gathered(own)) {
            self.tensors.push(tensors.into_iter().map(|(name, x)| (name, x.0)).collect());
            match self.description.members.get_mut(index) {
                Some(earlier) => *earlier = progress,
                None => self.description.members.push(progress),
            }
        }
        self.pause = start.elapsed();
        Ok(())
    }

    /// Starts to write what has been noted, once the last checkpoint is written.
    pub(crate) fn save(&mut self) -> Result<()> {
        let Some(path) = self.path.clone() else { return Ok(()) };
        self.wait()?;
        let seconds = self.description.seconds + self.started.elapsed().as_secs_f64();
        let description = Description { seconds, ..self.description.clone() };
        let mut tensors: Named =
            self.tensors.iter().flatten().chain(&self.front).cloned().collect();
        if let Some(checkpoint) = &self.resumed {
            for waiting in self.tensors.len()..description.members.len() {
                tensors.extend(checkpoint.tensors_of(waiting)?);
            }
        }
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
