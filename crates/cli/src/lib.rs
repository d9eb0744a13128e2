//! The command line: flags, progress, reports and exit codes.
//!
//! Results go to standard output, and progress and notes to standard error.

#![forbid(unsafe_code)]

mod bench;
mod chart;
mod devices;
mod download;
mod eval;
mod flags;
mod inspect;
mod page;
mod predict;
mod profile;
mod progress;
mod run_report;
mod summary;
mod table_flags;
mod terminal;
mod train;

use std::io::ErrorKind;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Trains multi-layer perceptrons, fast, on the CPU, CUDA and Metal.
#[derive(Parser)]
#[command(name = "rushlight", version)]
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
    Train(Box<train::Arguments>),
    /// Score a model on labelled data
    Eval(eval::Arguments),
    /// Write a model's predictions as CSV, one row for each input row
    Predict(predict::Arguments),
    /// Show what a model holds, or how a file would be read
    Inspect(inspect::Arguments),
    /// List the devices, and why a kind is unavailable
    Devices,
    /// Show what each device can do, and time training on it
    Bench(bench::Arguments),
}

/// Runs the command that the process was started with. Bad usage exits with 2, and failure with 1.
pub fn main() -> ExitCode {
    let Cli { command, json } = Cli::parse();
    let outcome = match command {
        Command::Train(arguments) => train::run(*arguments, json),
        Command::Eval(arguments) => eval::run(&arguments, json),
        Command::Predict(arguments) => predict::run(&arguments, json),
        Command::Inspect(arguments) => inspect::run(&arguments, json),
        Command::Devices => devices::run(json),
        Command::Bench(arguments) => bench::run(arguments, json),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        // The reader, such as `head`, has all that it wants.
        Err(error)
            if error.downcast_ref().map(std::io::Error::kind) == Some(ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            terminal::note(&format!("error: {error:#}"));
            ExitCode::FAILURE
        }
    }
}
