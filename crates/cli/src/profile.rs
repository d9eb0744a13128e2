//! What `train --profile` shows.

use std::collections::BTreeMap;

use rushlight_train::{Profile, Stage};
use serde::Serialize;

use crate::terminal::{self, Table};

#[derive(Serialize)]
pub struct Times {
    #[serde(flatten)]
    stages: BTreeMap<Stage, f64>,
    total: f64,
    most_gain: f64,
}

impl Times {
    pub fn of(profile: &Profile) -> Self {
        let stages = profile.seconds().clone();
        Self { stages, total: profile.total(), most_gain: profile.most_gain() }
    }

    pub fn print(&self) -> std::io::Result<()> {
        let stages = self.stages.iter().map(|(stage, &x)| (format!("{stage:?}").to_lowercase(), x));
        let row = |(name, seconds): (String, f64)| {
            vec![name, format!("{seconds:.3}"), format!("{:.1}%", seconds / self.total * 100.0)]
        };
        let rows = stages.chain([("total".to_owned(), self.total)]).map(row).collect();
        terminal::table(&Table {
            header: ["stage", "seconds", "share"].map(str::to_owned).into(),
            rows,
        })?;
        terminal::result(&format!(
            "a device on which steps and validation took no time would be {:.2} times as fast",
            self.most_gain
        ))
    }
}
