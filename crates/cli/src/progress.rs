//! Progress on standard error: a bar on a terminal, and plain lines anywhere else.

use std::path::Path;
use std::time::Instant;

use anyhow::{Result, ensure};
use indicatif::{HumanCount, HumanDuration, ProgressBar, ProgressFinish, ProgressStyle};
use rushlight_data::Source;
use rushlight_engine::Backend;
use rushlight_train::{Epoch, Event, Scores};

use crate::download::{REMOTES, Transfer};
use crate::terminal::{figure, note};

/// A long run prints a plain line for about this many of its epochs.
const MOST_LINES: usize = 20;

fn bar(template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the template is ours");
    ProgressBar::no_length()
        .with_style(style.progress_chars("=> "))
        .with_finish(ProgressFinish::AndClear)
}

/// Finds `data`, and shows its download if it names a set that is not yet in the cache.
pub fn locate(data: &Path) -> Result<Source> {
    let Some(remote) = REMOTES.iter().find(|remote| data.as_os_str() == remote.name) else {
        let names: Vec<_> = Source::built_in().chain(REMOTES.map(|remote| remote.name)).collect();
        let exists = Source::is_name(data) || !matches!(data.try_exists(), Ok(false));
        ensure!(
            exists,
            "{}: there is no such file or folder, and the named sets are {}",
            data.display(),
            names.join(", ")
        );
        return Ok(Source::new(data)?);
    };
    let bar = bar("{msg} [{wide_bar}] {bytes}/{total_bytes}, {eta} left");
    let folder = remote.fetch(&mut |Transfer { file, received, total }| {
        if received == 0 {
            bar.suspend(|| note(&format!("downloading {file}.gz")));
            bar.set_message(file.to_owned());
            bar.set_length(total.unwrap_or(0));
        }
        bar.set_position(received);
    })?;
    Ok(Source::new(&folder)?)
}

pub struct Training<'a> {
    backend: &'a Backend,
    bar: ProgressBar,
    start: Instant,
    epochs: usize,
    finished: Option<Epoch<Scores>>,
}

impl<'a> Training<'a> {
    pub fn new(backend: &'a Backend) -> Self {
        Self {
            backend,
            bar: bar("{msg} {wide_bar}"),
            start: Instant::now(),
            epochs: 0,
            finished: None,
        }
    }

    pub fn show(&mut self, event: Event<Scores>) {
        match event {
            Event::Started { rows, epochs, batch } => {
                let (device, precision) = (self.backend.device_name(), self.backend.precision());
                note(&format!(
                    "training on {device} in {precision}: {epochs} epochs of {rows} rows, {batch} a batch"
                ));
                (self.epochs, self.start) = (epochs, Instant::now());
                self.bar.set_length((rows as u64).saturating_mul(epochs as u64));
            }
            Event::Advanced { rows, loss } => {
                self.bar.inc(rows as u64);
                self.bar.set_message(
                    self.status(self.finished.as_ref().map_or(1, |x| x.number + 1), loss),
                );
            }
            Event::Finished(epoch) => {
                self.finished = Some(epoch.clone());
                let is_due =
                    (self.epochs - epoch.number).is_multiple_of(self.epochs.div_ceil(MOST_LINES));
                if self.bar.is_hidden() && is_due {
                    note(&self.status(epoch.number, epoch.loss));
                }
            }
        }
    }

    fn status(&self, epoch: usize, loss: f64) -> String {
        let scores = self.finished.as_ref().and_then(|epoch| epoch.validation);
        let score = scores
            .map(|scores| scores.named()[0])
            .map(|(name, value)| format!("  val {name} {}", figure(value)));
        let (done, all) = (self.bar.position() as f64, self.bar.length().unwrap_or(0) as f64);
        let rate = done / self.start.elapsed().as_secs_f64();
        let left = std::time::Duration::try_from_secs_f64((all - done) / rate).unwrap_or_default();
        let (loss, score, rate) =
            (figure(loss), score.unwrap_or_default(), HumanCount(rate as u64));
        format!(
            "epoch {epoch}/{}  loss {loss}{score}  {rate} rows/s  {:#} left",
            self.epochs,
            HumanDuration(left)
        )
    }
}
