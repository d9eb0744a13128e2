//! A peer for `compare.py`: `timer library` times rushlight's library, `timer candle-nn` a plain
//! candle loop, and `timer peak` gives the device's GFLOP/s. `tasks.py` describes the requests.

mod candle_loop;
mod library;

use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};
use rushlight::candle::DType;
use rushlight::{Backend, Data, Precision};
use serde::Deserialize;

const STEPS: usize = 16;
const RATE: f64 = 2e-3;
const SHORTEST_SAMPLE_SECONDS: f64 = 0.02;

/// Takes so many steps, or makes so many predictions, and waits for the device.
type Run = Box<dyn FnMut(usize) -> Result<()>>;

#[derive(Deserialize)]
struct Request {
    task: Task,
    device: String,
    precision: String,
    seconds: f64,
}

#[derive(Deserialize)]
struct Task {
    kind: String,
    widths: Vec<usize>,
    batch: usize,
    activation: String,
    loss: String,
    optimizer: String,
    dropout: f64,
}

impl Task {
    /// Random rows, and a label or numbers for each.
    fn data(&self, rows: usize, backend: &Backend) -> Result<(Data, Data)> {
        let (device, outputs) = (backend.device(), self.widths[self.widths.len() - 1]);
        let y = match self.loss.as_str() {
            "cross-entropy" => {
                Data::rand(0.0, outputs as f32 - 0.01, rows, device)?.to_dtype(DType::U32)?
            }
            _ => Data::randn(0_f32, 1.0, (rows, outputs), device)?,
        };
        Ok((Data::randn(0_f32, 1.0, (rows, self.widths[0]), device)?, y))
    }
}

fn main() -> Result<()> {
    let role = std::env::args().nth(1).unwrap_or_default();
    let mut prepared: HashMap<String, Option<Run>> = HashMap::new();
    for line in std::io::stdin().lines() {
        let line = line?;
        let Request { task, device, precision, seconds } = serde_json::from_str(&line)?;
        let precision = Precision::ALL.into_iter().find(|x| x.to_string() == precision);
        let backend = Backend::new(device.parse().map_err(|error| anyhow!("{error}"))?)?;
        let backend = backend.with_precision(precision.unwrap_or_default());
        if role == "peak" {
            println!("{}", rushlight_bench::peak(&backend, Duration::from_secs_f64(seconds))?);
            continue;
        }
        if !prepared.contains_key(&line) {
            let run = match role.as_str() {
                "library" => Some(library::prepare(&task, &backend)?),
                "candle-nn" => candle_loop::prepare(&task, &backend)?,
                _ => bail!("give one of library, candle-nn and peak"),
            };
            prepared.insert(line.clone(), run);
        }
        match prepared.get_mut(&line) {
            Some(Some(run)) => println!("{}", microseconds_per_step(run, seconds)?),
            _ => println!("nan"),
        }
    }
    Ok(())
}

fn microseconds_per_step(run: &mut Run, seconds: f64) -> Result<f64> {
    let mut time = |steps| -> Result<f64> {
        let start = Instant::now();
        run(steps)?;
        Ok(start.elapsed().as_secs_f64())
    };
    let (mut steps, shortest) = (1, SHORTEST_SAMPLE_SECONDS.max(seconds / 5.0));
    while time(steps)? < shortest || time(steps)? < shortest {
        steps *= 2;
    }
    let mut samples = vec![time(steps)?];
    while samples.iter().sum::<f64>() < seconds {
        samples.push(time(steps)?);
    }
    samples.sort_by(f64::total_cmp);
    Ok(samples[samples.len() / 2] / steps as f64 * 1e6)
}
