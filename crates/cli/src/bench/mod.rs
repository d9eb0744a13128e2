//! `rushlight bench`.

mod report;
mod tables;
mod train;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::{Args, Subcommand};
use rushlight_autograd::Precision;
use rushlight_bench::{Benchmark, Section, Settings, Subject, Suite};

use crate::flags::{BackendFlags, duration};
use crate::page::PageFile;
use crate::terminal::{self, figure};

const SECONDS_FOR_WORKLOAD: Duration = Duration::from_secs(1);

#[derive(Args)]
pub struct Arguments {
    /// [default: all, on every device]
    #[command(subcommand)]
    command: Option<Command>,
    /// Also write the results, with plots and a roofline, as one HTML file
    #[arg(long, global = true, value_name = "FILE")]
    report: Option<PathBuf>,
    /// The most elements in one array [default: 64000000]
    #[arg(long, global = true, value_name = "N", value_parser = clap::value_parser!(u32).range(1000..=1 << 28))]
    size: Option<u32>,
    /// About how long to time each case [default: 0.04, and 1 for bench train]
    #[arg(long, global = true, value_name = "S", allow_negative_numbers = true, value_parser = duration)]
    seconds: Option<Duration>,
    #[command(flatten)]
    backend: BackendFlags,
}

#[derive(Subcommand)]
enum Command {
    /// Time the training step on random data, on one device
    Train(Box<train::Arguments>),
    /// Pointwise ops in GB/s, and the size at which a GPU wins
    Vector,
    /// Matrix products in GFLOP/s, in each precision
    Matmul,
    /// Sum and argmax as a tree, against a serial loop
    Reduce,
    /// Copies to a GPU and back, launches and graph replays
    Transfer,
    /// Throughput as the threads, the blocks and the batch grow
    Saturation,
    /// Branches and uneven work within a warp or a SIMD vector
    Divergence,
    /// Offloading and overlapping a job's stages, against Amdahl's law
    Pipeline,
}

pub fn run(
    Arguments { command, report, size, seconds, backend }: Arguments,
    json: bool,
) -> Result<()> {
    let benchmarks: &[_] = match command {
        Some(Command::Train(arguments)) => {
            ensure!(
                report.is_none() && size.is_none(),
                "--report and --size are not for `bench train`; a bare `bench` includes training"
            );
            return train::run(*arguments, &backend, seconds.unwrap_or(SECONDS_FOR_WORKLOAD), json);
        }
        Some(Command::Vector) => &[Benchmark::Vector],
        Some(Command::Matmul) => &[Benchmark::Matmul],
        Some(Command::Reduce) => &[Benchmark::Reduce],
        Some(Command::Transfer) => &[Benchmark::Transfer],
        Some(Command::Saturation) => &[Benchmark::Saturation],
        Some(Command::Divergence) => &[Benchmark::Divergence],
        Some(Command::Pipeline) => &[Benchmark::Pipeline],
        None => &Benchmark::ALL,
    };
    let file = report.as_deref().map(PageFile::reserve).transpose()?;
    let usual = Settings::default();
    let settings = Settings {
        size: size.map_or(usual.size, |size| size as usize),
        duration: seconds.unwrap_or(usual.duration),
        precision: backend.precision,
    };
    let suite = Suite::new(backend.open_each()?, settings)?;

    // With `--json`, what is not a measurement is a note.
    let say = |line: &str| {
        if json {
            terminal::note(line);
            return Ok(());
        }
        terminal::result(line)
    };
    suite.subjects.iter().flat_map(introduce).try_for_each(|line| say(&line))?;
    let mut sections = Vec::new();
    for &benchmark in benchmarks {
        let section = suite.run(benchmark)?;
        if json {
            section.measurements.iter().try_for_each(terminal::json)
        } else {
            print(&section)
        }?;
        section.findings.iter().try_for_each(|finding| say(finding))?;
        sections.push(section);
    }
    file.map_or(Ok(()), |file| file.save(&report::page(&suite.subjects, &sections)?))
}

/// What the device is, and its ceilings.
fn introduce(Subject { info, ceilings, .. }: &Subject) -> [String; 2] {
    let peaks = Precision::ALL.map(|x| format!("{} in {x}", figure(ceilings.peak(x))));
    let (device, copy, peaks) = (&info.device, figure(ceilings.bandwidth), peaks.join(", "));
    [
        format!("{device}: {}", crate::devices::describe(info)),
        format!("{device}: the ceilings are {copy} GB/s for a copy, and GFLOP/s of {peaks}"),
    ]
}

fn print(section: &Section) -> std::io::Result<()> {
    terminal::result("")?;
    terminal::result(&format!("== {}: {}", section.benchmark.name(), section.benchmark.summary()))?;
    for table in tables::of(section) {
        terminal::table(&table)?;
        terminal::result("")?;
    }
    Ok(())
}
