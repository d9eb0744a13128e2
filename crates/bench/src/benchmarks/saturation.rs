//! How much work a device needs at once before it stops waiting for memory.

use rushlight_engine::probe::Probe;
use rushlight_train::Result;

use super::train;
use crate::Workload;
use crate::lab::{Amount, Case, Lab, threads};
use crate::random::noise;
use crate::reference::Reference;

const BATCHES: [usize; 5] = [4, 32, 256, 2048, 16_384];
/// The largest batch that a CPU is given.
const MOST_CPU_ROWS: usize = 2048;
const CPU_BLOCK_BYTES: [usize; 3] = [1024, 8192, 65_536];
const GPU_BLOCK_THREADS: [usize; 3] = [32, 128, 1024];
const GPU_THREADS: [usize; 6] = [1 << 10, 1 << 12, 1 << 14, 1 << 16, 1 << 17, 1 << 18];
const GPU_LOAD_BYTES: usize = 16;
/// This share of the best rate counts as full.
const FULL: f64 = 0.9;

pub fn run(lab: &mut Lab) -> Result<()> {
    let is_cpu = lab.backend.device().is_cpu();
    let table = Workload::standard().find(|x| x.name == "table").expect("it is a standard one");
    let batches = BATCHES.into_iter().filter(|&batch| !is_cpu || batch <= MOST_CPU_ROWS);
    let resized = |batch| Workload { name: "table step".to_owned(), batch, ..table.clone() };
    train::measure(lab, batches.map(resized))?;

    let values = noise(lab.settings.size, 0);
    let (bytes, reference) = (size_of_val(&values[..]), Reference::sum(&values));
    let mut case = Case::new("read", 0, Amount::Bytes(bytes), reference);
    let (counts, blocks, unit, load) = match is_cpu {
        true => (doubling(lab.backend.threads()), CPU_BLOCK_BYTES, "bytes", CPU_BLOCK_BYTES[0]),
        false => (GPU_THREADS.into(), GPU_BLOCK_THREADS, "threads", GPU_LOAD_BYTES),
    };
    let mut reads = Vec::new();
    for threads in counts {
        case.size = threads;
        for block in blocks {
            let mut trial = Probe::Read { threads, block }.prepare(lab.backend, &values)?;
            let us = lab.measure(&case, &format!("blocks of {block} {unit}"), &mut *trial)?.us;
            reads.push((threads, us));
        }
    }

    // Little's law: the bytes in flight are the rate times the latency.
    let (fewest, us) = reads[0];
    let nanoseconds = us * 1e3 * (fewest * load) as f64 / bytes as f64;
    let needed = lab.ceilings.bandwidth * nanoseconds / load as f64;
    let best = reads.iter().map(|read| read.1).fold(f64::INFINITY, f64::min);
    let full = reads.iter().find(|read| best / read.1 >= FULL).map_or(0, |read| read.0);
    lab.find(&format!(
        "a load of {load} bytes takes {nanoseconds:.0} ns, so the ceiling needs {needed:.0} such loads \
         in flight; reads came within a tenth of their best rate on {}",
        threads(full)
    ));
    Ok(())
}

/// 1, 2, 4 and so on, and last `most`.
fn doubling(most: usize) -> Vec<usize> {
    std::iter::successors(Some(1), |&count| (count < most).then(|| most.min(2 * count))).collect()
}
