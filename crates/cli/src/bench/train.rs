//! `rushlight bench train`.

use std::num::NonZeroUsize;
use std::time::Duration;

use anyhow::Result;
use clap::Args;
use rushlight_bench::{Timing, Workload, time_training};
use rushlight_train::{Distance, Objective, Settings};

use crate::flags::{BackendFlags, DISTANCES, StepFlags, Widths, one_of};
use crate::terminal::{self, figure};

#[derive(Args)]
#[command(allow_negative_numbers = true)]
pub struct Arguments {
    /// A standard network; may be repeated [default: all that suit the device]
    #[arg(long, conflicts_with = "widths", value_parser = one_of(Workload::standard_names().into_iter().zip(Workload::standard())))]
    workload: Vec<Workload>,
    /// Another network, from its input to its output
    #[arg(long, value_name = "784,256,10", value_parser = network)]
    widths: Option<Widths>,
    /// The rows of each step [default: the workload's, or 128]
    #[arg(long, value_name = "N")]
    batch: Option<NonZeroUsize>,
    /// Train this many copies at once, each with its own weights and order; a step is then one of each
    #[arg(long, value_name = "N", default_value = "1", value_parser = clap::value_parser!(u16).range(1..=256))]
    members: u16,
    /// Predict numbers with this loss, in place of classes with cross-entropy
    #[arg(long, value_parser = one_of(DISTANCES))]
    loss: Option<Distance>,
    /// Show each step's plan on standard error
    #[arg(long)]
    plan: bool,
    #[command(flatten)]
    step: StepFlags,
}

fn network(text: &str) -> Result<Widths, &'static str> {
    Some(text.parse::<Widths>()?)
        .filter(|widths| widths.0.len() > 1)
        .ok_or("expected at least an input and an output width")
}

pub fn run(
    arguments: Arguments,
    flags: &BackendFlags,
    seconds: Duration,
    json: bool,
) -> Result<()> {
    let backend = flags.for_training(flags.open()?);
    let objective = if arguments.loss.is_some() { Objective::Numbers } else { Objective::Classes };
    let settings = Settings {
        distance: arguments.loss.unwrap_or_default(),
        members: arguments.members.into(),
        ..arguments.step.settings(Settings::default())
    };
    let suits = |workload: &Workload| workload.suits(backend.device());
    let workloads = match arguments.widths {
        Some(Widths(widths)) => {
            let name = widths.iter().map(usize::to_string).collect::<Vec<_>>().join(",");
            vec![Workload { name, widths, batch: 128 }]
        }
        None if arguments.workload.is_empty() => Workload::standard().filter(suits).collect(),
        None => arguments.workload,
    };
    for (index, mut workload) in workloads.into_iter().enumerate() {
        workload.batch = arguments.batch.map_or(workload.batch, NonZeroUsize::get);
        let timing = time_training(&backend, &workload, &settings, objective, seconds)?;
        if arguments.plan {
            timing.plan.lines().for_each(terminal::note);
        }
        if json {
            terminal::json(&timing)?;
            continue;
        }
        if index == 0 {
            let Timing { device, precision, executor, members, .. } = &timing;
            let members = if *members > 1 { format!(", {members} members") } else { String::new() };
            terminal::result(&format!("{device}, {precision}, {executor} executor{members}"))?;
            row(
                "workload",
                ["us/step", "rows/s", "GFLOP/s", "first step s", "first loss", "last loss"]
                    .map(str::to_owned),
            )?;
        }
        let Timing {
            us_per_step,
            rows_per_second,
            gflops,
            first_step_seconds,
            first_loss,
            last_loss,
            ..
        } = timing;
        let figures = [
            us_per_step,
            rows_per_second,
            gflops,
            first_step_seconds,
            first_loss.into(),
            last_loss.into(),
        ];
        row(&workload.name, figures.map(figure))?;
    }
    Ok(())
}

fn row(name: &str, cells: [String; 6]) -> std::io::Result<()> {
    terminal::result(&format!("{name:<10}{}", cells.map(|cell| format!("{cell:>14}")).concat()))
}
