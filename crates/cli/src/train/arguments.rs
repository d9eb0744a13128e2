//! The flags of `rushlight train`.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use rushlight_train::{Distance, Recipe, Schedule};

use crate::flags::{BackendFlags, DISTANCES, StepFlags, Widths, duration, one_of, share};
use crate::table_flags::{ColumnFlags, TextFlags};

const RECIPES: [(&str, Recipe); 2] = [("plain", Recipe::Plain), ("table", Recipe::Table)];
const SCHEDULES: [(&str, Schedule); 4] = [
    ("constant", Schedule::Constant),
    ("cosine", Schedule::Cosine),
    ("one-cycle", Schedule::OneCycle),
    ("step", Schedule::Step),
];

#[derive(Args)]
#[command(allow_negative_numbers = true)]
pub struct Arguments {
    /// digits, penguins, diabetes, mnist, fashion-mnist, a text, Parquet or .npz file, a folder of IDX files, or - for standard input
    pub(super) data: PathBuf,
    /// The run folder [default: a new one under runs/]
    #[arg(long, value_name = "DIR")]
    pub(super) out: Option<PathBuf>,
    /// Replace a run that the folder holds
    #[arg(long)]
    pub(super) force: bool,
    /// Go on with the run that these arguments started, on its device unless another is given
    #[arg(long)]
    pub(super) resume: bool,
    /// How often to save a checkpoint. Ctrl-C saves one too [default: 30s, or more if that would cost 2% of the time]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    pub(super) checkpoint_every: Option<Duration>,
    /// The kind of model [default: table for tables, and plain for arrays and with --no-scale]
    #[arg(long, value_parser = one_of(RECIPES))]
    pub(super) recipe: Option<Recipe>,
    /// The networks of a cross-validated ensemble [default: the recipe's]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=256))]
    pub(super) members: Option<u16>,
    /// Train this many drawn rates, decays and dropouts, show a leaderboard, and keep the best
    #[arg(long, value_name = "N", conflicts_with_all = ["members", "init"], value_parser = clap::value_parser!(u16).range(2..=1024))]
    pub(super) sweep: Option<u16>,
    /// Shorten the run to end within this time, such as 30s, 5m or 2h
    #[arg(long, value_name = "TIME", value_parser = duration)]
    pub(super) time_limit: Option<Duration>,
    /// The widths of the hidden layers; "" for none [default: the recipe's]
    #[arg(long, value_name = "WIDTHS")]
    pub(super) hidden: Option<Widths>,
    /// [default: fitted to the number of rows]
    #[arg(long, value_name = "N")]
    pub(super) epochs: Option<NonZeroUsize>,
    /// The rows of each step [default: fitted to the number of rows]
    #[arg(long, value_name = "N")]
    pub(super) batch: Option<NonZeroUsize>,
    /// How the learning rate changes [default: the recipe's]
    #[arg(long, value_parser = one_of(SCHEDULES))]
    pub(super) schedule: Option<Schedule>,
    /// Raise the learning rate from near 0 over this many first steps
    #[arg(long, value_name = "STEPS", default_value = "0")]
    pub(super) warmup: u64,
    /// The loss for a target that is a number
    #[arg(long, default_value = "mse", value_parser = one_of(DISTANCES))]
    pub(super) loss: Distance,
    /// Stop after this many epochs without a better validation loss
    #[arg(long, value_name = "N")]
    pub(super) patience: Option<NonZeroUsize>,
    /// Take the rows in their own order
    #[arg(long)]
    pub(super) no_shuffle: bool,
    /// The rows that choose the best epoch; 0 trains on all and keeps the last [default: a fold for each member, or 0.1]
    #[arg(long, value_name = "SHARE|FILE", value_parser = held_out)]
    pub(super) validation: Option<HeldOut>,
    /// Start from these safetensors weights
    #[arg(long, value_name = "FILE")]
    pub(super) init: Option<PathBuf>,
    /// Show where the time went, and the most that a faster device could gain
    #[arg(long)]
    pub(super) profile: bool,
    /// Train by itself, even if mpirun or srun started it as one of several ranks
    #[arg(long)]
    pub(super) alone: bool,
    #[command(flatten)]
    pub(super) columns: ColumnFlags,
    #[command(flatten)]
    pub(super) text: TextFlags,
    #[command(flatten)]
    pub(super) step: StepFlags,
    #[command(flatten)]
    pub(super) backend: BackendFlags,
}

#[derive(Clone)]
pub(super) enum HeldOut {
    Share(f64),
    File(PathBuf),
}

fn held_out(text: &str) -> Result<HeldOut, &'static str> {
    match text.parse::<f64>() {
        Ok(_) => share(text).map(HeldOut::Share),
        Err(_) => Ok(HeldOut::File(text.into())),
    }
}
