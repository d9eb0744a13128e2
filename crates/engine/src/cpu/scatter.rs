//! Sums entries into the rows of a table, in their own order, however blocks are shared out.

use super::memory::{Block, Matrix, PANEL};
use super::moves::{entry, zip_from};
use super::worker::Worker;
use crate::plan::{BufferId, Head, Kernel, Plan};

const END: u32 = u32::MAX;

/// For each block of a table's rows, a list of the entries that go there. Without it, every block
/// would look at every index.
pub struct Buckets {
    /// The indices and the number of rows that it was last made for, in this phase.
    pub made_for: Option<(BufferId, usize)>,
    first: Vec<u32>,
    /// For each entry, its row and the next entry of its list.
    links: Vec<(u32, u32)>,
}

impl Buckets {
    pub fn new(plan: &Plan) -> Self {
        let (mut blocks, mut entries) = (0, 0);
        for kernel in plan.kernels() {
            if let Some(Head::Scatter { indices, .. }) = kernel.head {
                blocks = kernel.rows.div_ceil(PANEL).max(blocks);
                entries = (plan.buffers[indices].rows * plan.buffers[indices].cols).max(entries);
            }
        }
        Self { made_for: None, first: vec![END; blocks], links: vec![(0, END); entries] }
    }

    #[inline(always)]
    unsafe fn fill(&mut self, indices: Matrix, rows: usize) {
        self.first[..rows.div_ceil(PANEL)].fill(END);
        for row in (0..indices.rows).rev() {
            for col in (0..indices.cols).rev() {
                // SAFETY: the caller vouches for the matrix.
                let Some(target) = entry(unsafe { *indices.at(row, col) }, rows) else { continue };
                let at = row * indices.cols + col;
                self.links[at] =
                    (target as u32, std::mem::replace(&mut self.first[target / PANEL], at as u32));
            }
        }
    }
}

impl Worker<'_> {
    /// # Safety
    /// The sources are complete, and have the shapes that the head was planned for.
    #[inline(always)]
    pub unsafe fn scatter(
        &mut self,
        kernel: &Kernel,
        (entries, indices): (BufferId, BufferId),
        block: &Block,
        out: &mut [f32],
    ) {
        let (key, entries, indices) =
            (Some((indices, kernel.rows)), self.matrix(entries), self.matrix(indices));
        let buckets = &mut self.scratch.buckets;
        if std::mem::replace(&mut buckets.made_for, key) != key {
            // SAFETY: passed on to the caller.
            unsafe { buckets.fill(indices, kernel.rows) };
        }
        out.fill(0.0);
        let mut at = buckets.first[block.rows.start / PANEL];
        while let Some(&(row, next)) = buckets.links.get(at as usize) {
            let out =
                &mut out[(row as usize - block.rows.start) * block.pitch()..][..block.cols.len()];
            // SAFETY: there is an entry for each index.
            unsafe {
                zip_from(out, entries, at as usize * kernel.cols + block.cols.start, |sum, x| {
                    sum + x
                })
            };
            at = next;
        }
    }
}
