//! What `train` ends with.

use std::path::Path;
use std::time::Duration;

use rushlight_train::{Entry, Fitted, Hardware, History, Scores, Verdict};
use serde::Serialize;

use crate::profile::Times;
use crate::terminal::{self, Table, figure};

#[derive(Serialize)]
pub struct Summary<'a> {
    pub run: String,
    #[serde(flatten)]
    pub hardware: Hardware,
    pub ranks: usize,
    pub members: usize,
    /// This and the next three are medians over the members.
    pub epochs: usize,
    pub kept_epoch: usize,
    pub steps: u64,
    pub rows_per_second: f64,
    pub seconds: f64,
    pub validation: Option<Scores>,
    pub verdict: Option<&'a Verdict>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    pub leaderboard: &'a [Entry],
    pub test: Option<Scores>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub profile: Option<Times>,
}

impl<'a> Summary<'a> {
    pub fn new(
        run: &Path,
        (hardware, ranks): (Hardware, usize),
        Fitted { histories, verdict, leaderboard, .. }: &'a Fitted,
        test: Option<Scores>,
        time: Duration,
    ) -> Self {
        let median = |of: fn(&History<Scores>) -> f64| {
            let mut values: Vec<_> = histories.iter().map(of).collect();
            values.sort_by(f64::total_cmp);
            values[values.len() / 2]
        };
        Self {
            run: run.display().to_string(),
            hardware,
            ranks,
            members: histories.len(),
            epochs: median(|x| x.epochs.len() as f64) as usize,
            kept_epoch: median(|x| x.kept.number as f64) as usize,
            steps: median(|x| x.epochs.last().map_or(0.0, |epoch| epoch.steps as f64)) as u64,
            rows_per_second: median(|x| x.rows_per_second),
            seconds: time.as_secs_f64(),
            validation: verdict.as_ref().map(|verdict| verdict.scores),
            verdict: verdict.as_ref(),
            leaderboard,
            test,
            profile: None,
        }
    }

    pub fn print(&self) -> std::io::Result<()> {
        let mut lines = leaderboard(self.leaderboard).map_or(vec![], |table| table.lines());
        lines.extend(self.verdict.into_iter().flat_map(verdict_lines));
        let Self { run, members, epochs, kept_epoch, seconds, .. } = self;
        let whose =
            if *members > 1 { format!("{members} members from about ") } else { String::new() };
        lines.extend(line("test", self.test));
        lines.push(format!(
            "saved {whose}epoch {kept_epoch} of {epochs} in {run}, after {seconds:.2} s"
        ));
        lines.iter().try_for_each(|line| terminal::result(line))?;
        self.profile.as_ref().map_or(Ok(()), Times::print)
    }
}

pub fn leaderboard(entries: &[Entry]) -> Option<Table> {
    let row = |Entry { member, lr, weight_decay, dropout, validation }: &Entry| {
        let scores = validation.as_ref().map_or("diverged".to_owned(), terminal::scores);
        vec![
            member.to_string(),
            lr.to_string(),
            weight_decay.to_string(),
            dropout.to_string(),
            scores,
        ]
    };
    let header =
        ["member", "--lr", "--weight-decay", "--dropout", "validation"].map(str::to_owned).into();
    (!entries.is_empty()).then(|| Table { header, rows: entries.iter().map(row).collect() })
}

pub fn verdict_lines(
    Verdict { scores, standard_error, constant, linear, warnings, .. }: &Verdict,
) -> Vec<String> {
    let name = if standard_error.is_some() { "out of fold" } else { "validation" };
    let loss = if let Scores::Classes { .. } = scores { "log_loss" } else { "rmse" };
    let spread =
        |error| format!("  between folds: {loss} has a standard error of {}", figure(error));
    let lines = [
        line(name, Some(*scores)),
        standard_error.map(spread),
        line("  a linear model", *linear),
        line("  a constant", *constant),
    ];
    lines
        .into_iter()
        .flatten()
        .chain(warnings.iter().map(|warning| format!("  note: {warning}")))
        .collect()
}

fn line(name: &str, scores: Option<Scores>) -> Option<String> {
    scores.map(|scores| format!("{name}: {}", terminal::scores(&scores)))
}
