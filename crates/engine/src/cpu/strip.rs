//! Runs a [`Program`] over a strip: some rows of a block, few enough to stay in the L1 cache.

use std::slice::from_raw_parts_mut;

use rushlight_autograd::random::Key;

use super::math::{relu, round, with_primitive};
use super::memory::{Block, LINE, PANEL};
use super::program::{Action, Function, Home, Program};
use super::simd::end_line;
use super::stream::{fetch_ahead, stream};
use super::transpose::store_transposed;
use super::worker::Worker;
#[cfg(target_arch = "x86_64")]
use crate::plan::Packing;
use crate::plan::{BufferId, Kernel, Layout, Position, Sink};

/// The most floats in a strip.
pub const STRIP: usize = 2048;

type Line = [f32; LINE];

/// Where a register's values are.
#[derive(Clone, Copy)]
pub struct Source {
    start: *const f32,
    /// How far to move after each 64 floats: 64, or 0 for a pattern that repeats.
    advance: usize,
}

// SAFETY: a source is only followed by the thread that has just set it.
unsafe impl Send for Source {}

impl Source {
    pub const NONE: Self = Self::repeating(std::ptr::null());

    const fn whole(start: *const f32) -> Self {
        Self { start, advance: PANEL }
    }

    const fn repeating(start: *const f32) -> Self {
        Self { start, advance: 0 }
    }
}

impl Worker<'_> {
    /// # Safety
    /// `strip` is in this thread's share of `kernel`, whose phase is running, and `head` holds the
    /// head's result for it.
    #[inline(always)]
    pub unsafe fn run_strip(
        &mut self,
        kernel: &Kernel,
        program: &Program,
        strip: &Block,
        head: *const f32,
    ) {
        for (register, pass) in program.passes.iter().enumerate() {
            let out = match pass.home {
                Home::Nowhere => std::ptr::null_mut(),
                Home::Temporary(index) => self.scratch.temporary(index),
                Home::Buffer(buffer) => self.corner(buffer, strip),
            };
            // SAFETY: every home has room for a strip, and is this thread's to write. Operands are
            // earlier registers, whose temporaries are not reused until their last reader has run.
            self.scratch.sources[register] = unsafe {
                match pass.action {
                    Action::Nothing => continue,
                    Action::Head => Source::whole(head),
                    Action::Borrow(buffer) => Source::whole(self.corner(buffer, strip)),
                    Action::Repeat(buffer) => self.repeat(buffer, strip, out),
                    Action::Uniform(index) => Source::repeating(self.scratch.uniform(index)),
                    Action::Position(position) => {
                        let key = position.stream.map(|x| Key::new(self.job.seed, self.step(), x));
                        positions(strip, position, key, out);
                        Source::whole(out)
                    }
                    Action::Apply(function, [a, b, c, d]) => {
                        let sources = &self.scratch.sources;
                        apply(
                            function,
                            [sources[a], sources[b], sources[c], sources[d]],
                            strip.floats(),
                            out,
                        );
                        Source::whole(out)
                    }
                }
            };
        }
        if program.streams {
            for pass in &program.passes {
                if let Action::Borrow(buffer) = pass.action {
                    fetch_ahead(self.corner(buffer, strip), strip.floats());
                }
            }
        }
        for &(register, sink) in &program.stores {
            let from = self.scratch.sources[register].start;
            // SAFETY: a stored register is a whole strip, and the strip is this thread's. A worker
            // finishes streaming before its phase ends.
            unsafe {
                match sink {
                    Sink::Buffer(buffer) if program.streams => {
                        stream(self.arch, from, self.corner(buffer, strip), strip.floats())
                    }
                    _ => self.store(from, kernel, strip, sink),
                }
            }
        }
    }

    #[inline(always)]
    fn corner(&self, buffer: BufferId, strip: &Block) -> *mut f32 {
        self.matrix(buffer).at(strip.rows.start, strip.cols.start)
    }

    /// Stretches a row, a column or an element over the strip, in `spare` if need be.
    #[inline(always)]
    unsafe fn repeat(&self, buffer: BufferId, strip: &Block, spare: *mut f32) -> Source {
        let (matrix, pitch) = (self.matrix(buffer), strip.pitch());
        let is_one_row = self.plan.buffers[buffer].rows == 1;
        if is_one_row && matrix.cols > 1 && pitch == PANEL {
            return Source::repeating(matrix.at(0, strip.cols.start));
        }
        // One element is the same in every panel of a long strip.
        let pitch = pitch.min(PANEL);
        let repeats = is_one_row && PANEL.is_multiple_of(pitch);
        let rows = if repeats { 0..PANEL / pitch } else { strip.rows.clone() };
        let mut out = spare.cast::<Line>();
        for row in rows {
            for lane in (0..pitch).step_by(LINE) {
                // SAFETY: the matrix has these rows and padded columns, and `spare` holds a strip.
                unsafe {
                    out.write(match matrix.cols {
                        1 => [*matrix.at(if is_one_row { 0 } else { row }, 0); LINE],
                        _ => matrix.at(0, strip.cols.start).add(lane).cast::<Line>().read(),
                    });
                    out = out.add(1);
                }
            }
        }
        if repeats { Source::repeating(spare) } else { Source::whole(spare) }
    }

    #[inline(always)]
    unsafe fn store(&self, from: *const f32, kernel: &Kernel, strip: &Block, sink: Sink) {
        let (output, rows_kept) = match sink {
            // SAFETY: the strip's place in the buffer is this thread's, and a plan has pairs only on a
            // processor with their instructions.
            Sink::Buffer(buffer) => unsafe {
                let (Layout { packing, transposed, .. }, to) =
                    (self.plan.buffers[buffer].layout, self.matrix(buffer));
                return match packing {
                    #[cfg(target_arch = "x86_64")]
                    Packing::ColumnPairs => {
                        super::pairs::store_column_pairs(from, strip, to, transposed)
                    }
                    #[cfg(target_arch = "x86_64")]
                    Packing::RowPairs => super::pairs::store_row_pairs(from, strip, to),
                    _ if transposed => store_transposed(self.arch, from, strip, to),
                    _ => from.copy_to(self.corner(buffer, strip), strip.floats()),
                };
            },
            Sink::OutputRows(output) => (output, self.batch_rows.len()),
            Sink::OutputStack(output) => (output, kernel.rows),
        };
        for (index, row) in (strip.rows.start..strip.rows.end.min(rows_kept)).enumerate() {
            let at = (self.step_in_run * kernel.rows + row) * kernel.cols + strip.cols.start;
            // SAFETY: an output has room for the kept rows of every step of the run.
            unsafe {
                from.add(index * strip.pitch())
                    .copy_to(self.job.outputs[output].add(at), strip.cols.len())
            };
        }
    }
}

#[inline(always)]
unsafe fn positions(
    strip: &Block,
    Position { first, row_step, column_step, .. }: Position,
    key: Option<Key>,
    out: *mut f32,
) {
    // SAFETY: `out` holds a strip.
    let rows = unsafe { from_raw_parts_mut(out, strip.floats()) }.chunks_exact_mut(strip.pitch());
    for (row, out) in strip.rows.clone().zip(rows) {
        for (col, line) in (strip.cols.start..).step_by(LINE).zip(out.as_chunks_mut::<LINE>().0) {
            let first = (first + row * row_step + col * column_step) as u32;
            for (lane, out) in line.iter_mut().enumerate() {
                let position = first + lane as u32 * column_step as u32;
                *out = match key {
                    Some(key) => key.uniform(position),
                    None => position as i32 as f32,
                };
            }
            end_line();
        }
    }
}

#[inline(always)]
unsafe fn apply(function: Function, sources: [Source; 4], floats: usize, out: *mut f32) {
    macro_rules! sweep {
        ($function:expr) => {
            // SAFETY: passed on to the caller.
            unsafe {
                sweep(
                    sources,
                    floats,
                    out,
                    #[inline(always)]
                    $function,
                )
            }
        };
    }
    match function {
        Function::Primitive(primitive) => with_primitive!(primitive, sweep),
        Function::MulAdd => sweep!(|[a, b, c, _]| a.mul_add(b, c)),
        Function::MulSub => sweep!(|[a, b, c, _]| a.mul_add(b, -c)),
        Function::TwoProducts => sweep!(|[a, b, c, d]| a.mul_add(b, c * d)),
        Function::ReluOfSum => sweep!(|[a, b, ..]| relu(a + b)),
        Function::SelectGreater => sweep!(|[a, b, c, d]| if a > b { c } else { d }),
        Function::RootPlus => sweep!(|[a, b, ..]| a.sqrt() + b),
        Function::OverRootPlus => sweep!(|[a, b, c, _]| a / (b.sqrt() + c)),
        Function::Round(dropped) => sweep!(|[a, ..]| round(a, dropped)),
    }
}

/// One pass. Each line is read whole before it is written, so `out` may be one of the sources.
#[inline(always)]
unsafe fn sweep(
    sources: [Source; 4],
    floats: usize,
    mut out: *mut f32,
    function: impl Fn([f32; 4]) -> f32,
) {
    let [mut a, mut b, mut c, mut d] = sources;
    // SAFETY: `out` and whole sources hold `floats`, and repeating ones hold 64.
    unsafe {
        for _ in 0..floats / PANEL {
            for at in [0, LINE, 2 * LINE, 3 * LINE] {
                sweep_line([a, b, c, d], at, out, &function);
            }
            for source in [&mut a, &mut b, &mut c, &mut d] {
                source.start = source.start.wrapping_add(source.advance);
            }
            out = out.add(PANEL);
        }
        for line in 0..floats % PANEL / LINE {
            sweep_line([a, b, c, d], line * LINE, out, &function);
        }
    }
}

#[inline(always)]
unsafe fn sweep_line(
    [a, b, c, d]: [Source; 4],
    at: usize,
    out: *mut f32,
    function: &impl Fn([f32; 4]) -> f32,
) {
    // SAFETY: passed on to the caller.
    unsafe {
        let line = |source: Source| source.start.add(at).cast::<Line>().read();
        let (mut x, y, z, w) = (line(a), line(b), line(c), line(d));
        for lane in 0..LINE {
            x[lane] = function([x[lane], y[lane], z[lane], w[lane]]);
        }
        out.add(at).cast::<Line>().write(x);
    }
    end_line();
}
