//! How matrices lie in memory.
//!
//! Every matrix is cut into panels of 64 columns, each stored row after row. A product can then
//! read any matrix without packing it, and a block of one is a contiguous run of floats. A last,
//! narrower panel is padded to whole vectors; what the padding holds never reaches a result.

use std::ops::Range;

use memmap2::MmapMut;

use crate::plan::{BufferId, Layout, Packing, Plan};
use crate::{Error, Result};

/// The columns of a full panel, and the rows of a full block.
pub const PANEL: usize = 64;
/// The floats in a cache line, which is also the widest vector.
pub const LINE: usize = 16;
/// The most rows that a thread takes through a phase of row work at once.
pub const CHUNK_ROWS: usize = 128;
/// Keeps equal-sized buffers from sharing cache sets and 4 KB offsets.
pub const STAGGER: usize = 5 * LINE;
const HUGE_PAGE: usize = 2 << 20;

/// Zeroed floats, aligned to a cache line, that threads write through raw pointers.
pub struct Arena {
    start: *mut f32,
    _storage: MmapMut,
}

// SAFETY: an arena owns what `start` points to. Those who use the pointer answer for races.
unsafe impl Send for Arena {}
// SAFETY: as for `Send`.
unsafe impl Sync for Arena {}

impl Arena {
    pub fn zeroed(floats: usize) -> Result<Self> {
        let bytes = floats * size_of::<f32>();
        // Huge pages spare the TLB, and spread a buffer evenly over the sets of the L2 cache.
        let page = if bytes > HUGE_PAGE / 4 { HUGE_PAGE } else { 1 };
        let storage = MmapMut::map_anon(bytes.next_multiple_of(page) + page);
        let mut storage = storage
            .map_err(|error| Error::Device(format!("cannot allocate {bytes} bytes: {error}")))?;
        #[cfg(target_os = "linux")]
        let _ = storage.advise(memmap2::Advice::HugePage);
        let start = storage.as_mut_ptr().map_addr(|address| address.next_multiple_of(page)).cast();
        Ok(Self { start, _storage: storage })
    }

    pub fn at(&self, offset: usize) -> *mut f32 {
        self.start.wrapping_add(offset)
    }
}

/// Where each of a plan's buffers lies: in the shared arena, or in each thread's own.
pub struct Placement {
    places: Vec<Place>,
    /// The floats in the shared arena.
    pub shared: usize,
    /// The floats in a thread's arena.
    pub local: usize,
    /// The shared arena starts with so many floats of the exchange's parts, and as many of its sums.
    pub exchanged: usize,
}

#[derive(Clone, Copy, Default)]
struct Place {
    offset: usize,
    rows: usize,
    cols: usize,
    /// From a row of the batch to a row of the buffer.
    row_shift: u32,
    local: bool,
}

impl Placement {
    pub fn new(plan: &Plan) -> Self {
        let places = vec![Place::default(); plan.buffers.len()];
        let mut placement = Self { places, shared: 0, local: 0, exchanged: 0 };
        for id in plan.memory_order() {
            let buffer = plan.buffers[id];
            let rows = if buffer.local { buffer.rows.min(CHUNK_ROWS) } else { buffer.rows };
            let stored = Block { rows: 0..rows, cols: 0..buffer.cols }.as_stored(buffer.layout);
            let (rows, cols) = (stored.rows.end, stored.cols.end);
            let row_shift = u32::from(buffer.layout.packing == Packing::RowPairs);
            let end = if buffer.local { &mut placement.local } else { &mut placement.shared };
            placement.places[id] =
                Place { offset: *end, rows, cols, row_shift, local: buffer.local };
            *end += rows * cols.next_multiple_of(LINE) + STAGGER;
        }
        let [_, sums] = plan.exchanged();
        placement.exchanged = sums.first().map_or(0, |&sum| placement.places[sum].offset);
        placement
    }

    pub fn shared_matrix(&self, buffer: BufferId, shared: &Arena) -> Matrix {
        self.matrix(buffer, shared, shared, 0)
    }

    /// A buffer as a thread sees it while it works on the chunk that starts at `chunk_start`.
    #[inline]
    pub fn matrix(
        &self,
        buffer: BufferId,
        shared: &Arena,
        own: &Arena,
        chunk_start: usize,
    ) -> Matrix {
        let Place { offset, rows, cols, row_shift, local } = self.places[buffer];
        let (arena, first_row) = if local { (own, chunk_start >> row_shift) } else { (shared, 0) };
        Matrix { data: arena.at(offset), first_row, rows, cols }
    }
}

/// A view of rows `first_row..first_row + rows` of a matrix.
#[derive(Clone, Copy)]
pub struct Matrix {
    pub data: *mut f32,
    pub first_row: usize,
    pub rows: usize,
    pub cols: usize,
}

impl Matrix {
    pub fn size(&self) -> (usize, usize) {
        (self.rows, self.cols)
    }

    /// The distance between rows in the panel that holds `col`.
    #[inline(always)]
    pub fn pitch(&self, col: usize) -> usize {
        PANEL.min(self.cols.next_multiple_of(LINE) - (col - col % PANEL))
    }

    #[inline(always)]
    pub fn at(&self, row: usize, col: usize) -> *mut f32 {
        debug_assert!(row - self.first_row < self.rows && col < self.cols);
        let panel = (col - col % PANEL) * self.rows;
        self.data.wrapping_add(panel + (row - self.first_row) * self.pitch(col) + col % PANEL)
    }

    /// Each panel's part of each row, in row-major order.
    fn runs(self) -> impl Iterator<Item = (*mut f32, usize)> {
        let run = move |row, cols: Range<usize>| (self.at(row, cols.start), cols.len());
        (0..self.rows)
            .flat_map(move |row| pieces(0..self.cols, PANEL).map(move |cols| run(row, cols)))
    }

    /// # Safety
    /// The view's memory is live, and nothing else is using it.
    pub unsafe fn write(self, mut row_major: &[f32]) {
        for (start, len) in self.runs() {
            // SAFETY: the run lies in the view.
            unsafe { std::slice::from_raw_parts_mut(start, len) }
                .copy_from_slice(&row_major[..len]);
            row_major = &row_major[len..];
        }
    }

    /// # Safety
    /// The view's memory is live, and nothing is writing it.
    pub unsafe fn read(self) -> Vec<f32> {
        let mut row_major = Vec::with_capacity(self.rows * self.cols);
        for (start, len) in self.runs() {
            // SAFETY: the run lies in the view.
            row_major.extend_from_slice(unsafe { std::slice::from_raw_parts(start, len) });
        }
        row_major
    }
}

/// Some rows of one panel of a kernel's result, at most 64 by 64, or a stretch of a vector.
#[derive(Clone, Debug)]
pub struct Block {
    pub rows: Range<usize>,
    pub cols: Range<usize>,
}

impl Block {
    /// The blocks that cover `rows`, a panel at a time so that the right operand stays in cache.
    pub fn cover(rows: Range<usize>, cols: usize) -> impl Iterator<Item = Self> {
        pieces(0..cols, PANEL).flat_map(move |cols| {
            pieces(rows.clone(), PANEL).map(move |rows| Self { rows, cols: cols.clone() })
        })
    }

    /// In contiguous parts of at most so many floats, which are at least a panel's row.
    #[inline(always)]
    pub fn strips(&self, floats: usize) -> impl Iterator<Item = Self> {
        let rows = match floats / self.pitch() {
            few @ ..LINE => few.max(1),
            many => many / LINE * LINE,
        };
        let (mut row, mut col) = (self.rows.start, self.cols.start);
        std::iter::from_fn(move || {
            let strip = Self {
                rows: row..self.rows.end.min(row + rows),
                cols: col..self.cols.end.min(col + floats),
            };
            (row, col) = match strip.cols.end < self.cols.end {
                true => (row, strip.cols.end),
                false => (strip.rows.end, self.cols.start),
            };
            (!strip.rows.is_empty()).then_some(strip)
        })
    }

    /// Where its elements are in a buffer of this layout.
    #[inline(always)]
    pub fn as_stored(&self, layout: Layout) -> Self {
        let Self { rows, cols } = self.clone();
        let (rows, cols) = match layout.packing {
            Packing::RowPairs => (paired(rows), cols),
            Packing::ColumnPairs => (rows, paired(cols)),
            _ => (rows, cols),
        };
        if layout.transposed { Self { rows: cols, cols: rows } } else { Self { rows, cols } }
    }

    #[inline(always)]
    pub fn pitch(&self) -> usize {
        self.cols.len().next_multiple_of(LINE)
    }

    /// The floats that the block takes up, with its padding.
    #[inline(always)]
    pub fn floats(&self) -> usize {
        self.rows.len() * self.pitch()
    }
}

/// The pairs that hold `range`, which starts at an even number.
#[inline(always)]
pub fn paired(range: Range<usize>) -> Range<usize> {
    range.start / 2..range.end.div_ceil(2)
}

/// `range` in pieces of `size`, of which the last may be shorter.
#[inline(always)]
pub fn pieces(range: Range<usize>, size: usize) -> impl Iterator<Item = Range<usize>> {
    let mut start = range.start;
    std::iter::from_fn(move || {
        let piece = start..range.end.min(start + size);
        start = piece.end;
        (!piece.is_empty()).then_some(piece)
    })
}
