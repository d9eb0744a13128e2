//! Training as one of several ranks: the leader speaks for all, and a failure ends them all.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use rushlight_data::Source;
use rushlight_train::Ranks;

use crate::{progress, signals, terminal};

/// Most faults strike every rank. The others give the leader this long to report it and end them.
const LEADERS_TURN: Duration = Duration::from_secs(3);

/// Does `work` with the ranks that were started with this process.
pub fn together(work: impl FnOnce(Ranks) -> Result<()>) -> Result<()> {
    let ranks = Ranks::join()
        .map_err(|error| anyhow!("{error}. With --alone, each trains a model by itself"))?;
    terminal::mute(!ranks.leads());
    match work(ranks) {
        Err(error) if ranks.count > 1 && !signals::is_interruption(&error) => {
            if ranks.leads() {
                terminal::error(&error);
            } else {
                signals::exit_again();
                std::thread::sleep(LEADERS_TURN);
                terminal::mute(false);
                terminal::error(&error.context(format!("rank {}", ranks.rank)));
            }
            ranks.abort()
        }
        outcome => {
            ranks.leave();
            outcome
        }
    }
}

/// The leader goes first, so that ranks with one cache download a set once.
pub fn locate(data: &Path, ranks: Ranks) -> Result<Source> {
    let is_stream = data == "-" || data.metadata().is_ok_and(|x| !x.is_file() && !x.is_dir());
    ensure!(
        ranks.count == 1 || !is_stream,
        "every rank reads the data, so it must be a file and not standard input or a pipe"
    );
    let leaders = ranks.leads().then(|| progress::locate(data)).transpose()?;
    ranks.leaders(Some(()));
    leaders.map_or_else(|| progress::locate(data), Ok)
}
