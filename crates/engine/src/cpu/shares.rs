//! How many threads a plan deserves, and which blocks each one takes.
//!
//! Shares are fixed, so a thread finds its weights' moments in its own cache at every step. No
//! sum crosses a share, so results do not depend on the number of threads.

use std::ops::Range;

use rushlight_autograd::Precision;

use super::memory::{Block, LINE, pieces};
use super::program::{Program, is_plain_map};
use super::strip::STRIP;
use crate::plan::{Head, Kernel, Phase, Plan, Work};

/// Below this much work for each thread in a step, traffic between cores costs more than it gains.
const LEAST_WORK_PER_THREAD: usize = 1_000_000;
/// A pointwise instruction or a term of a sum, in a product's multiply-adds.
const POINTWISE_COST: usize = 2;

/// What a phase needs beyond the plan.
pub struct PreparedPhase {
    /// One for each kernel.
    pub programs: Vec<Program>,
    /// For each level of [`Pace`](super::pace::Pace), one for each thread.
    pub shares: Vec<Vec<Share>>,
}

pub enum Share {
    /// Stretches of rows, each with the number of the group whose partial sums it adds to.
    Rows(Vec<(usize, Range<usize>)>),
    /// Blocks, each with the index of its kernel.
    Blocks(Vec<(usize, Block)>),
    /// The whole all-reduce.
    Exchange,
}

impl PreparedPhase {
    pub fn new(plan: &Plan, phase: &Phase, levels: &[usize], precision: Precision) -> Self {
        let programs = phase.kernels.iter().map(|kernel| Program::new(plan, kernel, precision));
        let shares = |&threads: &usize| match phase.is_row_work() {
            true => share_rows(plan, phase, threads),
            false if phase.is_exchange() => {
                let idle = (1..threads).map(|_| Share::Blocks(vec![]));
                [Share::Exchange].into_iter().chain(idle).collect()
            }
            false => share_blocks(plan, phase, threads),
        };
        Self { programs: programs.collect(), shares: levels.iter().map(shares).collect() }
    }
}

pub fn worthwhile_threads(plan: &Plan) -> usize {
    let work = |kernel: &Kernel| {
        let rows = kernel.rows / if kernel.work == Work::Partial { plan.groups } else { 1 };
        rows * kernel.cols.next_multiple_of(LINE) * cost_per_element(plan, kernel)
    };
    let total: usize = plan.phases.iter().flat_map(|phase| &phase.kernels).map(work).sum();
    (total / LEAST_WORK_PER_THREAD).max(1)
}

fn cost_per_element(plan: &Plan, kernel: &Kernel) -> usize {
    let per_term = if is_product(kernel) { 1 } else { POINTWISE_COST };
    plan.depth(kernel) * per_term + (kernel.program.len() + kernel.stores.len()) * POINTWISE_COST
}

pub fn is_product(kernel: &Kernel) -> bool {
    matches!(kernel.head, Some(Head::Matmul(..)))
}

fn share_rows(plan: &Plan, phase: &Phase, threads: usize) -> Vec<Share> {
    let groups = if phase.has_partial_sums() { plan.groups } else { threads };
    let share = |thread| {
        // Shares start on even rows, so that none splits a pair.
        let rows = |group| {
            let pairs = part(plan.batch.div_ceil(2), group, groups);
            (group, 2 * pairs.start..plan.batch.min(2 * pairs.end))
        };
        Share::Rows(part(groups, thread, threads).map(rows).collect())
    };
    (0..threads).map(share).collect()
}

fn share_blocks(plan: &Plan, phase: &Phase, threads: usize) -> Vec<Share> {
    let mut shares = vec![Vec::new(); threads];
    // What products cost beside other kernels varies too much to trade one for the other.
    for products in [true, false] {
        let (mut blocks, mut total) = (Vec::new(), 0);
        for (index, kernel) in
            phase.kernels.iter().enumerate().filter(|x| is_product(x.1) == products)
        {
            for block in blocks_of(plan, kernel) {
                let cost = block.floats() * cost_per_element(plan, kernel);
                blocks.push((total + cost / 2, index, block));
                total += cost;
            }
        }
        for (midpoint, kernel, block) in blocks {
            shares[midpoint * threads / total].push((kernel, block));
        }
    }
    shares.into_iter().map(Share::Blocks).collect()
}

fn blocks_of(plan: &Plan, kernel: &Kernel) -> Vec<Block> {
    // The panels of one row lie end to end, so a program can sweep many at once.
    if kernel.rows == 1 && is_plain_map(plan, kernel) {
        return pieces(0..kernel.cols, STRIP).map(|cols| Block { rows: 0..1, cols }).collect();
    }
    Block::cover(0..kernel.rows, kernel.cols).collect()
}

/// Part number `index` when `0..count` is cut into nearly equal `parts`.
fn part(count: usize, index: usize, parts: usize) -> Range<usize> {
    count * index / parts..count * (index + 1) / parts
}
