//! Asks for memory before it is needed, so that waiting for it overlaps arithmetic.
//!
//! Much of what a phase touches was last touched by another core, which is slower than DRAM.

use super::heads::Data;
use super::matmul::TERMS_AT_ONCE;
use super::memory::{Block, LINE, PANEL};
use super::worker::Worker;
use crate::plan::{Head, Kernel, Phase, Sink};

const MOST_REGIONS: usize = 6;

/// Starts to bring a line into the L2 cache. Any address will do.
#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch reads nothing, and cannot fault.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(address.cast());
    }
    let _ = address;
}

/// Likewise, into the L1 cache.
#[inline(always)]
pub fn prefetch_near(address: *const f32) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch reads nothing, and cannot fault.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    let _ = address;
}

/// Starts to bring `count` elements from `start` into the L2 cache.
#[inline(always)]
pub fn prefetch_elements<T>(data: &[T], start: usize, count: usize) {
    let (mut at, end) = (start, start + count);
    while at < end {
        prefetch(data.as_ptr().wrapping_add(at));
        at += LINE * size_of::<f32>() / size_of::<T>();
    }
    // Rows seldom start where a line does.
    prefetch(data.as_ptr().wrapping_add(end).wrapping_sub(1));
}

/// Starts to take a line away from other cores. Any address will do.
#[inline(always)]
pub fn prefetch_to_write(address: *const f32) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch reads nothing, and cannot fault.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) address, options(readonly, nostack, preserves_flags));
    }
    let _ = address;
}

/// Regions that a thread will need after the product that it is on, which asks for one line of
/// them with each term.
#[derive(Clone, Copy, Default)]
pub struct Regions {
    /// The address of each, and the lines that it has left.
    regions: [(usize, usize); MOST_REGIONS],
    count: usize,
}

impl Regions {
    #[inline(always)]
    pub fn add(&mut self, start: *const f32, floats: usize) {
        if let Some(region) = self.regions.get_mut(self.count) {
            *region = (start.addr(), floats / LINE);
            self.count += 1;
        }
    }

    /// The start of the next so many lines, if there are that many: those beyond a region's end
    /// may be another thread's.
    #[inline(always)]
    pub fn take(&mut self, lines: usize) -> Option<*const f32> {
        let (address, left) = &mut self.regions[self.count.checked_sub(1)?];
        let start = (*left >= lines).then_some(std::ptr::without_provenance(*address));
        *address += lines * LINE * size_of::<f32>();
        *left = left.saturating_sub(lines);
        self.count -= usize::from(*left == 0);
        start
    }
}

#[derive(Clone, Copy, Default)]
pub struct Upcoming {
    pub reads: Regions,
    pub writes: Regions,
}

impl Worker<'_> {
    /// Has the first panel of these rows of the data fetched, for each input that `phase` gathers.
    pub fn expect_rows(&self, phase: &Phase, rows: &[u32]) {
        for kernel in &phase.kernels {
            let Some(Head::Feed(input)) = kernel.head else { break };
            for &row in rows {
                let (start, count) = (row as usize * kernel.cols, kernel.cols.min(PANEL));
                match self.job.inputs[input] {
                    Data::F32(data) => prefetch_elements(data, start, count),
                    Data::U8(data) => prefetch_elements(data, start, count),
                    Data::U32(data) => prefetch_elements(data, start, count),
                }
            }
        }
    }

    /// Has the operands of a block of a product fetched, but for those of the `present` one.
    pub fn expect_operands(&mut self, next: (&Kernel, &Block), present: Option<(&Kernel, &Block)>) {
        let panels = |(kernel, block)| self.operand_panels(kernel, block);
        let (next, present) = (panels(next), present.and_then(panels).unwrap_or_default());
        self.upcoming.reads.count = 0;
        for (start, floats) in
            next.into_iter().flatten().filter(|panel| panel.1 > 0 && !present.contains(panel))
        {
            self.upcoming.reads.add(start, floats);
        }
    }

    /// Has the shared memory that a block's program will overwrite fetched.
    pub fn expect_stores(&mut self, kernel: &Kernel, block: &Block) {
        self.upcoming.writes.count = 0;
        for &(_, sink) in &kernel.stores {
            let Sink::Buffer(id) = sink else { continue };
            let (buffer, matrix) = (self.plan.buffers[id], self.matrix(id));
            let Block { rows, cols } = block.as_stored(buffer.layout);
            if !buffer.local && cols.start % PANEL == 0 {
                self.upcoming
                    .writes
                    .add(matrix.at(rows.start, cols.start), rows.len() * matrix.pitch(cols.start));
            }
        }
    }

    /// The start of each panel that a block of a product reads whole.
    fn operand_panels(&self, kernel: &Kernel, block: &Block) -> Option<[(*const f32, usize); 2]> {
        let Some(Head::Matmul(left, right)) = kernel.head else { return None };
        let panel = |buffer, col| {
            let matrix = self.matrix(buffer);
            (matrix.at(0, col).cast_const(), matrix.rows.min(TERMS_AT_ONCE) * matrix.pitch(col))
        };
        let left = if left.transposed {
            panel(left.matrix, block.rows.start)
        } else {
            (std::ptr::null(), 0)
        };
        Some([panel(right.matrix, block.cols.start), left])
    }
}
