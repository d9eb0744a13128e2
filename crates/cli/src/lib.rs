//! The command line: flags, progress, reports and exit codes.
//!
//! Results go to standard output, and progress and notes to standard error.

#![forbid(unsafe_code)]

mod bench;
mod chart;
mod devices;
mod download;
mod eval;
mod export;
mod flags;
mod inspect;
mod output;
mod page;
mod predict;
mod profile;
mod progress;
mod run_report;
mod signals;
mod summary;
mod table_flags;
mod terminal;
mod train;

use std::io::Write;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use clap_complete::Shell;

/// Trains multi-layer perceptrons, fast, on the CPU, CUDA and Metal.
#[derive(Parser)]
#[command(name = "rushlight", version, after_help = examples("
  rushlight train digits
  rushlight train sales.csv --target price --out runs/sales
  rushlight predict runs/sales new.csv
  rushlight help train"))]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print results as JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Train a model, validate it, and save a run folder
    #[command(after_help = examples("
  rushlight train sales.csv --target price
  rushlight train fashion-mnist --hidden 512,256 --epochs 20 --device cuda
  rushlight train sales.csv --target price --sweep 16 --time-limit 5m
  rushlight train big.parquet --out runs/big --resume"))]
    Train(Box<train::Arguments>),
    /// Score a model on labelled data
    #[command(after_help = examples("
  rushlight eval runs/sales-1 test.csv --json"))]
    Eval(eval::Arguments),
    /// Write a model's predictions as CSV, one row for each input row
    #[command(after_help = examples("
  rushlight predict runs/sales-1 new.csv --out prices.csv
  zcat new.csv.gz | rushlight predict runs/sales-1 -"))]
    Predict(predict::Arguments),
    /// Show what a model holds, or how a file would be read
    #[command(after_help = examples("
  rushlight inspect sales.csv --target price
  rushlight inspect runs/sales-1"))]
    Inspect(inspect::Arguments),
    /// Write a model as ONNX, with its scaling and all its members inside
    #[command(after_help = examples("
  rushlight export runs/sales-1 --onnx sales.onnx"))]
    Export(export::Arguments),
    /// List the devices, and why a kind is unavailable
    Devices,
    /// Show what each device can do, and time training on it
    #[command(after_help = examples("
  rushlight bench --report devices.html
  rushlight bench train --widths 784,256,10 --batch 128 --members 8"))]
    Bench(bench::Arguments),
    /// Print a shell's completions
    #[command(after_help = examples("
  rushlight completions bash > ~/.local/share/bash-completion/completions/rushlight"))]
    Completions { shell: Shell },
}

fn examples(lines: &str) -> String {
    format!("Examples:{lines}")
}

fn run(Cli { command, json }: Cli) -> anyhow::Result<()> {
    signals::exit_on_any()?;
    match command {
        Command::Train(arguments) => train::run(*arguments, json),
        Command::Eval(arguments) => eval::run(&arguments, json),
        Command::Predict(arguments) => predict::run(&arguments, json),
        Command::Inspect(arguments) => inspect::run(&arguments, json),
        Command::Export(arguments) => export::run(&arguments, json),
        Command::Devices => devices::run(json),
        Command::Bench(arguments) => bench::run(arguments, json),
        Command::Completions { shell } => {
            // It panics if it cannot write.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "rushlight", &mut script);
            Ok(std::io::stdout().write_all(&script).map_err(terminal::unwritten)?)
        }
    }
}

/// Runs the command that the process was started with. Bad usage exits with 2, failure with 1, and an
/// interruption with 130.
pub fn main() -> ExitCode {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if !rushlight_data::is_catching_panics() {
            report(panic);
        }
    }));
    match run(Cli::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if signals::is_interruption(&error) => signals::INTERRUPTED.into(),
        Err(error) => {
            terminal::error(&error);
            ExitCode::FAILURE
        }
    }
}
