//! How many threads a plan deserves, and which blocks each one takes.
//!
//! Shares are fixed, so a thread finds its weights' moments in its own cache at every step. No
//! sum crosses a block or a group, so results do not depend on which thread takes which.

use std::ops::Range;

use rushlight_autograd::Precision;

use super::memory::{Block, LINE, PANEL, pieces};
use super::program::{Program, is_plain_map};
use super::strip::STRIP;
use crate::plan::{Head, Kernel, Phase, Plan, Work};

/// Below this much work for each thread in a step, traffic between cores costs more than it gains.
const LEAST_WORK_PER_THREAD: usize = 1_000_000;
/// From this much work in a thread's share of a phase, looking for others to help costs next to nothing.
const LONG_SHARE: usize = 16_000_000;
/// A product of more terms finds neither operand in the L2 cache, so it goes in bands of rows, in which
/// each panel that is fetched serves two blocks.
const DEEPEST_CACHED: usize = 1024;
const BAND_ROWS: usize = 2 * PANEL;
/// A pointwise instruction or a term of a sum, in a product's multiply-adds.
const POINTWISE_COST: usize = 2;

/// What a phase needs beyond the plan.
pub struct PreparedPhase {
    /// One for each kernel.
    pub programs: Vec<Program>,
    /// For each level of [`Pace`](super::pace::Pace), one for each thread.
    pub shares: Vec<Vec<Share>>,
    work: usize,
}

pub enum Share {
    /// Stretches of rows, each with the number of the group whose partial sums it adds to.
    Rows(Vec<(usize, Range<usize>)>),
    /// Blocks, each with the index of its kernel.
    Blocks(Vec<(usize, Block)>),
    /// The whole all-reduce.
    Exchange,
}

impl Share {
    pub fn items(&self) -> usize {
        match self {
            Self::Rows(groups) => groups.len(),
            Self::Blocks(blocks) => blocks.len(),
            Self::Exchange => 1,
        }
    }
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
        let shares = levels.iter().map(shares).collect();
        Self { programs: programs.collect(), shares, work: work(plan, phase) }
    }

    /// Whether threads should help each other at this level.
    pub fn is_long(&self, level: usize) -> bool {
        let shares = &self.shares[level];
        shares.len() > 1 && shares[0].items() > 1 && self.work / shares.len() >= LONG_SHARE
    }
}

pub fn worthwhile_threads(plan: &Plan) -> usize {
    let total: usize = plan.phases.iter().map(|phase| work(plan, phase)).sum();
    (total / LEAST_WORK_PER_THREAD).max(1)
}

fn work(plan: &Plan, phase: &Phase) -> usize {
    let of = |kernel: &Kernel| {
        let rows = kernel.rows / if kernel.work == Work::Partial { plan.groups } else { 1 };
        rows * kernel.cols.next_multiple_of(LINE) * cost_per_element(plan, kernel)
    };
    phase.kernels.iter().map(of).sum()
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
    let is_deep = is_product(kernel) && plan.depth(kernel) > DEEPEST_CACHED;
    let bands = pieces(0..kernel.rows, if is_deep { BAND_ROWS } else { kernel.rows });
    bands.flat_map(|rows| Block::cover(rows, kernel.cols)).collect()
}

/// Part number `index` when `0..count` is cut into nearly equal `parts`.
fn part(count: usize, index: usize, parts: usize) -> Range<usize> {
    count * index / parts..count * (index + 1) / parts
}
