//! Which buffers the parts of a plan touch, and how.

use std::collections::BTreeSet;

use super::{BufferId, Head, Instruction, Kernel, Layout, Packing, Phase, Sink};

impl Layout {
    pub fn is_tiled(self) -> bool {
        self.packing == Packing::Tiles
    }
}

impl Kernel {
    pub fn is_feed(&self) -> bool {
        matches!(self.head, Some(Head::Feed(_)))
    }

    pub fn is_product(&self) -> bool {
        matches!(self.head, Some(Head::Matmul(..)))
    }

    pub fn reads(&self) -> BTreeSet<BufferId> {
        let loads = self.program.iter().filter_map(|instruction| match instruction {
            Instruction::Load(buffer) => Some(*buffer),
            _ => None,
        });
        self.head.iter().flat_map(Head::sources).chain(loads).collect()
    }

    pub fn writes(&self) -> BTreeSet<BufferId> {
        let buffers = self.stores.iter().filter_map(|(_, sink)| match sink {
            Sink::Buffer(buffer) => Some(*buffer),
            _ => None,
        });
        buffers.collect()
    }

    pub fn buffers(&self) -> BTreeSet<BufferId> {
        &self.reads() | &self.writes()
    }
}

impl Phase {
    pub fn reads(&self) -> BTreeSet<BufferId> {
        self.kernels.iter().flat_map(Kernel::reads).collect()
    }

    pub fn writes(&self) -> BTreeSet<BufferId> {
        self.kernels.iter().flat_map(Kernel::writes).collect()
    }

    pub fn buffers(&self) -> BTreeSet<BufferId> {
        &self.reads() | &self.writes()
    }
}
