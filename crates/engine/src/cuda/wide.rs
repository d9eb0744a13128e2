//! Cuts a phase's wide products into tiles for `wide.cuh`.

use rushlight_autograd::Precision;

use super::Gpu;
use super::rows::BLOCKS_WANTED;
use crate::plan::{BufferId, Instruction, Kernel, Phase, Plan};

/// The bytes that a stage has of each line.
pub const STAGE_DEPTH: usize = 128;
/// With no more terms than this, a product's time goes on its program, which two blocks overlap.
const SHALLOW: usize = 256;
/// Those of a thread that sums and loaded patches may take.
const DATA_REGISTERS: usize = 200;

/// The tile of a result that each block makes, and the ring of stages that feeds it.
#[derive(Clone, Copy)]
pub struct Tiling {
    height: usize,
    width: usize,
    stages: usize,
    /// The blocks, one above the other, that share each load of the right operand.
    pub cluster: usize,
    /// The stages that f32 needs for low parts.
    spare_stages: usize,
}

/// From the least traffic to the most blocks. Two of any but the first fit one multiprocessor, so
/// that one multiplies while the other stores, or waits for the previous kernel.
const ROUNDED: [Tiling; 3] = [
    Tiling { height: 128, width: 256, stages: 4, cluster: 2, spare_stages: 0 },
    Tiling { height: 64, width: 128, stages: 4, cluster: 1, spare_stages: 0 },
    Tiling { height: 64, width: 64, stages: 6, cluster: 1, spare_stages: 0 },
];
/// f32 keeps two sets of sums, so its tiles are smaller.
const UNROUNDED: [Tiling; 2] = [
    Tiling { height: 64, width: 128, stages: 3, cluster: 1, spare_stages: 1 },
    Tiling { height: 64, width: 64, stages: 5, cluster: 1, spare_stages: 1 },
];

impl Tiling {
    /// The largest that keeps the device busy, if the phase has wide products.
    pub fn of(plan: &Plan, phase: &Phase, gpu: &Gpu) -> Option<Self> {
        let tilings = if gpu.precision == Precision::F32 { &UNROUNDED[..] } else { &ROUNDED };
        let products = || phase.kernels.iter().filter(|kernel| gpu.is_wide(plan, kernel));
        let tiles = |tiling: &Self| products().map(|kernel| tiling.tiles(kernel)).sum::<usize>();
        let fills = |tiling: &&Self| tiles(tiling) * gpu.members >= BLOCKS_WANTED * 3 / 4;
        products().next()?;
        let is_shallow = products().all(|kernel| plan.depth(kernel) <= SHALLOW);
        let suits = |tiling: &&Self| !is_shallow || tiling.blocks_per_multiprocessor() > 1;
        tilings.iter().filter(suits).find(fills).or(tilings.last()).copied()
    }

    fn tiles(&self, kernel: &Kernel) -> usize {
        let down = kernel.rows.div_ceil(self.height).next_multiple_of(self.cluster);
        down * kernel.cols.div_ceil(self.width)
    }

    /// A block that has a multiprocessor to itself takes one tile after another.
    pub fn blocks(&self, kernel: &Kernel, gpu: &Gpu) -> usize {
        let most = gpu.multiprocessors.next_multiple_of(self.cluster);
        self.tiles(kernel).min(if self.blocks_per_multiprocessor() == 1 {
            most
        } else {
            usize::MAX
        })
    }

    /// Four warps for each 64 rows, and four of which one supplies them.
    pub fn threads(&self) -> usize {
        2 * self.height + 128
    }

    /// As many as leave registers for the sums beside what the program loads.
    pub fn patches_at_once(&self, kernel: &Kernel) -> usize {
        let loads = kernel.program.iter().filter(|x| matches!(x, Instruction::Load(_))).count();
        let spare = DATA_REGISTERS - self.width / 2 * (1 + self.spare_stages);
        (1 << (spare / (16 * loads).max(1)).max(1).ilog2()).min(self.width / 32)
    }

    pub fn blocks_per_multiprocessor(&self) -> usize {
        128 / self.height
    }

    pub fn shared_bytes(&self) -> usize {
        (self.stages + self.spare_stages) * (self.height + self.width) * STAGE_DEPTH
    }

    pub fn product_type(&self, blocks: usize, left: BufferId, right: BufferId) -> String {
        let Self { height, width, stages, cluster, .. } = self;
        let operands = format!("decltype(b{left}), decltype(b{right})");
        format!("WideProduct<{height}, {width}, {stages}, {cluster}, {blocks}, {operands}>")
    }
}
