//! `checkpoint.safetensors`: all that a run needs to go on.

use std::path::Path;
use std::time::Duration;

use candle_core::{Device, Tensor as Data};
use rushlight_autograd::Variable;
use rushlight_engine::{Backend, Step};
use rushlight_nn::Parameters;
use serde::{Deserialize, Serialize};

use crate::archive::{Archive, Format, Named};
use crate::pupil::{Progress, Pupil};
use crate::{Identity, Ranks, Result, Scores};

pub const FILE_NAME: &str = "checkpoint.safetensors";
pub const FORMAT: Format = Format { key: "rushlight_checkpoint", version: 1 };

/// What a checkpoint says besides its tensors.
#[derive(Clone, Serialize, Deserialize)]
pub struct Description {
    pub identity: Identity,
    pub hardware: Hardware,
    /// Of the run, over all the times that it was started.
    pub seconds: f64,
    /// Of those that have started, which are the first.
    pub members: Vec<Progress<Scores>>,
}

/// The names of what a run was last on.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs, reason = "the fields are the flags of the same names")]
pub struct Hardware {
    pub device: String,
    pub precision: String,
    pub executor: String,
}

impl Hardware {
    /// Those of `backend`.
    pub fn of(backend: &Backend) -> Self {
        let (precision, executor) =
            (backend.precision().to_string(), backend.executor().to_string());
        Self { device: backend.device_name(), precision, executor }
    }
}

/// A run that has not finished.
pub struct Checkpoint {
    file: Archive,
    pub(crate) description: Description,
}

impl Checkpoint {
    pub(crate) fn read(path: &Path) -> Result<Self> {
        Self::of(Archive::read(path)?)
    }

    fn of(file: Archive) -> Result<Self> {
        let description =
            file.description(&FORMAT)?.ok_or_else(|| file.error("it is not a checkpoint"))?;
        Ok(Self { file, description })
    }

    /// The leader's, if it has one, for all. The others need not see its folder.
    pub fn of_leader(own: Option<Self>, ranks: Ranks) -> Result<Option<Self>> {
        let Some(path) =
            ranks.leaders(Some(own.as_ref().map(|x| x.file.path.display().to_string())))
        else {
            return Ok(None);
        };
        if let Some(mut own) = own {
            ranks.broadcast(&mut own.file.bytes);
            return Ok(Some(own));
        }
        let mut file = Archive { path: path.into(), bytes: vec![] };
        ranks.broadcast(&mut file.bytes);
        Self::of(file).map(Some)
    }

    /// What it was last on.
    pub fn hardware(&self) -> &Hardware {
        &self.description.hardware
    }

    /// The time that the run has had.
    pub fn time_spent(&self) -> Duration {
        Duration::try_from_secs_f64(self.description.seconds).unwrap_or_default()
    }

    /// The epochs that its latest members have finished.
    pub fn epochs(&self) -> usize {
        let members = &self.description.members;
        let learning = members.iter().find(|member| !member.has_stopped);
        learning.or(members.last()).map_or(0, |member| member.epochs.len())
    }

    pub(crate) fn restore_front(&self, front: &Parameters) -> Result<()> {
        let tensors = self.file.tensors()?;
        front
            .all()
            .iter()
            .try_for_each(|x| Ok(x.set(self.file.tensor(&tensors, x.name(), x.shape())?)?))
    }

    /// Puts the member with this index back where it was, if it had started.
    pub(crate) fn restore(
        &self,
        index: usize,
        pupil: &mut Pupil<Scores>,
        step: &mut Step,
    ) -> Result<()> {
        let Some(progress) = self.description.members.get(index) else { return Ok(()) };
        if !progress.fits(&pupil.course) {
            return Err(self
                .file
                .error(format!("it is damaged: member {index} is at no place in the run")));
        }
        pupil.progress = progress.clone();
        step.set_steps_taken(progress.steps);
        let tensors = self.file.tensors()?;
        let stored =
            |part, x: &Variable| self.file.tensor(&tensors, &name(index, part, x), x.shape());
        if pupil.is_learning() {
            step.state()
                .iter()
                .try_for_each(|x| -> Result<()> { Ok(x.set(stored("state", x)?)?) })?;
        }
        if pupil.has_kept_weights() {
            pupil.kept_weights =
                pupil.variables.iter().map(|x| stored("kept", x)).collect::<Result<_>>()?;
        }
        if !pupil.is_learning() {
            let mut kept = pupil.variables.iter().zip(&pupil.kept_weights);
            kept.try_for_each(|(x, value)| x.set(value.clone()))?;
        }
        Ok(())
    }

    /// The tensors of the member with this index, as they are in the file.
    pub(crate) fn tensors_of(&self, index: usize) -> Result<Named> {
        let (tensors, prefix) = (self.file.tensors()?, format!("{index}."));
        let own = tensors.iter().filter(|(name, _)| name.starts_with(&prefix));
        own.map(|(name, x)| Ok((name.to_owned(), self.file.tensor(&tensors, name, x.shape())?)))
            .collect()
    }
}

/// What [`Checkpoint::restore`] needs for the member with this index.
pub fn tensors_of(index: usize, pupil: &Pupil<Scores>, step: &Step) -> Result<Named> {
    let named = |part, x: &Variable, value: Data| {
        Ok((name(index, part, x), value.to_device(&Device::Cpu)?))
    };
    let state = step.state().into_iter().filter(|_| pupil.is_learning());
    let kept = pupil.variables.iter().zip(&pupil.kept_weights).filter(|_| pupil.has_kept_weights());
    let state = state.map(|x| named("state", &x, x.value()?));
    state.chain(kept.map(|(x, value)| named("kept", x, value.clone()))).collect()
}

fn name(member: usize, part: &str, variable: &Variable) -> String {
    format!("{member}.{part}.{}", variable.name())
}
