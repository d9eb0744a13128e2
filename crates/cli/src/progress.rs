//! Progress on standard error: a bar on a terminal, and plain lines anywhere else.

use std::path::Path;
use std::time::Instant;

use anyhow::{Result, ensure};
use indicatif::{HumanCount, HumanDuration, ProgressBar, ProgressFinish, ProgressStyle};
use rushlight_data::Source;
use rushlight_engine::{Backend, free_host_memory};
use rushlight_train::{Event, Scores};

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
        return Ok(Source::new(data)?.within(free_host_memory()));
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
    ranks: usize,
    bar: ProgressBar,
    start: Instant,
    members: usize,
    /// The rows from before the run was resumed.
    skipped: u64,
    /// Of each member, once one has started.
    epochs: usize,
    /// The name of the headline score, and its mean over the members after the last epoch.
    score: Option<(&'static str, f64)>,
}

impl<'a> Training<'a> {
    pub fn new(backend: &'a Backend, ranks: usize, members: usize) -> Self {
        Self {
            backend,
            ranks,
            bar: bar("{msg} {wide_bar}"),
            start: Instant::now(),
            members,
            skipped: 0,
            epochs: 0,
            score: None,
        }
    }

    pub fn show(&mut self, event: Event<Scores>) {
        match event {
            Event::Started { done, .. } if self.epochs > 0 => self.skip(done),
            Event::Started { rows, epochs, batch, done } => {
                let (device, precision) = (self.backend.device_name(), self.backend.precision());
                let members = if self.members > 1 {
                    format!("{} members, each ", self.members)
                } else {
                    String::new()
                };
                note(&format!(
                    "training on {device} in {precision}: {members}{epochs} epochs of {rows} rows, {batch} a batch"
                ));
                self.division(batch).inspect(|line| note(line));
                (self.epochs, self.start) = (epochs, Instant::now());
                self.bar
                    .set_length((rows as u64 * self.members as u64).saturating_mul(epochs as u64));
                self.skip(done);
            }
            Event::Advanced { epoch, rows, loss } => {
                self.bar.inc(rows as u64);
                self.bar.set_message(self.status(epoch, loss));
            }
            Event::Finished(epochs) => {
                let scores = epochs.iter().filter_map(|epoch| Some(epoch.validation?.named()[0]));
                let name = scores.clone().next().map(|(name, _)| name);
                self.score = name.map(|name| (name, mean(scores.map(|(_, score)| score))));
                let (number, period) = (epochs[0].number, self.epochs.div_ceil(MOST_LINES));
                if self.bar.is_hidden() && self.epochs.abs_diff(number).is_multiple_of(period) {
                    note(&self.status(number, mean(epochs.iter().map(|epoch| epoch.loss))));
                }
            }
        }
    }

    /// What each rank does, if there are several.
    fn division(&self, batch: usize) -> Option<String> {
        let Self { backend, ranks, members, .. } = *self;
        let work = match members {
            1 => format!("each takes up to {} rows of a batch", batch.div_ceil(ranks)),
            _ if members < ranks => format!("only {members} of them get a member"),
            _ => format!("each trains up to {} of the members", members.div_ceil(ranks)),
        };
        let threads = match backend.threads() {
            _ if !backend.device().is_cpu() => String::new(),
            1 => " of 1 thread".to_owned(),
            threads => format!(" of {threads} threads"),
        };
        (ranks > 1).then(|| format!("{ranks} ranks{threads}: {work}"))
    }

    fn skip(&mut self, rows: u64) {
        self.skipped += rows;
        self.bar.inc(rows);
    }

    fn status(&self, epoch: usize, loss: f64) -> String {
        let score = self.score.map(|(name, value)| format!("  val {name} {}", figure(value)));
        let (done, all) = (self.bar.position() as f64, self.bar.length().unwrap_or(0) as f64);
        let rate = (done - self.skipped as f64) / self.start.elapsed().as_secs_f64();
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

fn mean(values: impl Iterator<Item = f64> + Clone) -> f64 {
    values.clone().sum::<f64>() / values.count() as f64
}
