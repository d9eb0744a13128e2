//! The lanes of a warp or a vector move together, so each waits for whatever any of them needs.

use rushlight_autograd::Precision;
use rushlight_engine::probe::{BRANCHES, Probe};
use rushlight_train::Result;

use crate::lab::{Amount, Case, Lab};
use crate::random::noise;
use crate::reference::Reference;

/// The mean over the elements, in every case.
const ROUNDS: i32 = 256;
/// In the uneven case, one element of so many does all their work.
const BURDENED: usize = 4;
/// Neighbours agree in runs this long, which is whole warps and whole vectors.
const RUN: usize = 64;
const CPU_ELEMENTS: usize = 1 << 16;
const GPU_ELEMENTS: usize = 1 << 22;

/// The rounds of the element at a position, and negative for the second branch.
type Deal = fn(usize) -> i32;

const DEALS: [(&str, Deal); 4] = [
    ("branches agree", |at| if (at / RUN).is_multiple_of(2) { ROUNDS } else { -ROUNDS }),
    ("branches split", |at| if at.is_multiple_of(2) { ROUNDS } else { -ROUNDS }),
    ("work even", |_| ROUNDS),
    ("work uneven", |at| if at.is_multiple_of(BURDENED) { ROUNDS * BURDENED as i32 } else { 0 }),
];

pub fn run(lab: &mut Lab) -> Result<()> {
    let most = if lab.backend.device().is_cpu() { CPU_ELEMENTS } else { GPU_ELEMENTS };
    let (size, lanes) = (lab.settings.size.min(most) / RUN * RUN, lab.info.lanes.unwrap_or(1));
    let (values, mut first) = (noise(size, 0), None);
    for (name, deal) in DEALS {
        let rounds: Vec<_> = (0..size).map(deal).collect();
        let mut reference = Reference::sampled(size, 1000, |at| after(values[at], rounds[at]));
        // Each round adds its own rounding.
        reference.tolerance = 1e-4;
        let amount = Amount::Flops(2.0 * f64::from(ROUNDS) * size as f64, Precision::F32);
        let mut trial = Probe::Branches(&rounds).prepare(lab.backend, &values)?;
        let measured =
            lab.measure(&Case::new(name, size, amount, reference), "kernel", &mut *trial)?;
        let issued = issued(&rounds, lanes) as f64;
        measured.model_us = Some(issued * *first.get_or_insert(measured.us / issued));
    }
    lab.find(&format!(
        "the model has {lanes} lanes take each branch for as long as any of them does"
    ));
    Ok(())
}

fn after(start: f32, rounds: i32) -> f64 {
    let (a, b) = BRANCHES[usize::from(rounds < 0)];
    (0..rounds.abs()).fold(start.into(), |x, _| x * f64::from(a) + f64::from(b))
}

/// The rounds that groups of `lanes` go through in all.
fn issued(rounds: &[i32], lanes: usize) -> i64 {
    let longest = |group: &[i32], sign: i32| group.iter().fold(0, |most, x| most.max(x * sign));
    rounds.chunks(lanes).map(|group| i64::from(longest(group, 1) + longest(group, -1))).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_deal_is_the_same_work_until_lanes_must_wait() {
        let issued = |lanes| DEALS.map(|x| issued(&(0..256).map(x.1).collect::<Vec<_>>(), lanes));
        assert_eq!(issued(1), [65_536; 4]);
        assert_eq!(issued(32), [2048, 4096, 2048, 8192]);
    }
}
