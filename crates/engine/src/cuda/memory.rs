//! Where a plan's buffers lie on the device, and in what shape.

use std::collections::BTreeSet;
use std::ops::Range;

use rushlight_autograd::Precision;

use super::wide::STAGE_DEPTH;
use super::{Gpu, heads};
use crate::plan::{Buffer, Head, Kernel, Layout, Plan, Work};

/// The most rows that a block takes through a phase of row work at once.
pub const LARGEST_CHUNK: usize = 128;
const ALIGNMENT: usize = 256;

/// A buffer's padded form in device or shared memory.
#[derive(Clone, Copy, PartialEq)]
pub struct Form {
    buffer: Buffer,
    precision: Precision,
    /// The lines, which are rows unless the buffer is transposed.
    lines: usize,
    /// The elements from one line to the next.
    pub pitch: usize,
    on_chip: bool,
    order: Order,
}

/// The orders of `matrix.cuh`.
#[derive(Clone, Copy, PartialEq)]
enum Order {
    Pitched,
    Tiled { swizzle: &'static str },
    Interleaved,
}

impl Form {
    /// Padded to whole tiles, which also suits cuBLASLt, and to whole chunks of the batch.
    pub fn on_device(plan: &Plan, buffer: Buffer, precision: Precision) -> Self {
        let chunked = plan.groups > 1 && buffer.rows == plan.batch;
        let rows = buffer.rows.next_multiple_of(if chunked { LARGEST_CHUNK } else { 16 });
        let mut form = Self::new(buffer, precision, rows);
        form.lines = form.lines.next_multiple_of(16);
        form
    }

    /// With no rows but the buffer's own, which saves a long vector fifteen sixteenths of its room.
    fn without_spare_rows(buffer: Buffer, precision: Precision) -> Self {
        Self::new(buffer, precision, buffer.rows)
    }

    /// `rows` of the buffer's rows, in shared memory.
    pub fn on_chip(buffer: Buffer, precision: Precision, rows: usize) -> Self {
        let mut form = Self { on_chip: true, ..Self::new(buffer, precision, rows) };
        if buffer.layout.transposed {
            form.lines = form.lines.next_multiple_of(16);
        } else if buffer.layout.is_tiled() {
            form.order = Order::Tiled { swizzle: "FOR_WARPS" };
        } else {
            // Rows two apart then fall in different banks.
            form.pitch = if buffer.cols == 1 { 1 } else { form.pitch + 16 / form.element_bytes() };
        }
        form
    }

    /// A copy in shared memory, for a `wgmma` that reads `width` lines at once.
    pub fn interleaved(buffer: Buffer, precision: Precision, width: usize) -> Self {
        let form = Self::new(buffer, precision, buffer.rows);
        let lines = form.lines.next_multiple_of(width);
        Self { on_chip: true, order: Order::Interleaved, lines, ..form }
    }

    pub fn swizzled_for_wgmma(self) -> Self {
        Self { order: Order::Tiled { swizzle: "FOR_WGMMA" }, ..self }
    }

    fn new(buffer: Buffer, precision: Precision, rows: usize) -> Self {
        let precision = if buffer.layout.rounded { precision } else { Precision::F32 };
        let (lines, depth) =
            if buffer.layout.transposed { (buffer.cols, rows) } else { (rows, buffer.cols) };
        let is_tiled = buffer.layout.is_tiled();
        let order = if is_tiled { Order::Tiled { swizzle: "UNSWIZZLED" } } else { Order::Pitched };
        let mut form = Self { buffer, precision, lines, pitch: 0, on_chip: false, order };
        form.pitch = depth.next_multiple_of(if is_tiled { 64 / form.element_bytes() } else { 8 });
        form
    }

    /// Padded to whole stages as well.
    fn for_wide_product(self) -> Self {
        let stage = STAGE_DEPTH / self.element_bytes();
        Self { pitch: self.pitch.next_multiple_of(stage), ..self.swizzled_for_wgmma() }
    }

    pub fn is_tiled(&self) -> bool {
        self.buffer.layout.is_tiled()
    }

    pub fn element_bytes(&self) -> usize {
        if self.precision == Precision::Bf16 { 2 } else { 4 }
    }

    pub fn bytes(&self) -> usize {
        (self.lines * self.pitch * self.element_bytes()).next_multiple_of(32)
    }

    /// A `Matrix` of `matrix.cuh` at this address, which holds the rows from `first_row`.
    pub fn matrix(&self, address: &str, first_row: &str) -> String {
        let Self { buffer: Buffer { rows, cols, layout, .. }, lines, pitch, .. } = self;
        let element = match self.precision {
            Precision::F32 => "float",
            Precision::Tf32 => "Tf32",
            Precision::Bf16 => "Bf16",
        };
        let order = match self.order {
            Order::Pitched => format!("Pitched<{pitch}>"),
            Order::Tiled { swizzle } => format!("Tiled<{element}, {lines}, {swizzle}>"),
            Order::Interleaved => format!("Interleaved<{element}, {lines}>"),
        };
        let kind = format!(
            "Matrix<{element}, {rows}, {cols}, {order}, {}, {}>",
            layout.transposed, self.on_chip
        );
        format!("{kind}{{({element}*)({address}), {first_row}}}")
    }
}

/// The places of buffers in the plan's one allocation.
pub struct Arena {
    pub forms: Vec<Form>,
    pub offsets: Vec<usize>,
    pub bytes: usize,
    /// The bytes of the exchange's parts, if there is one. Its sums follow them.
    pub exchanged: Option<Range<usize>>,
}

impl Arena {
    /// Gives room to each buffer but those that stay `on_chip`.
    pub fn new(plan: &Plan, gpu: &Gpu, on_chip: impl Fn(usize) -> bool) -> Self {
        let wide = plan.kernels().filter(|kernel| gpu.is_wide(plan, kernel));
        let wide: Vec<_> = wide.flat_map(|kernel| &kernel.head).flat_map(Head::sources).collect();
        let kernels = plan.kernels().chain(&plan.refresh.kernels);
        let overrun = kernels.filter(|kernel| !keeps_to_its_rows(plan, kernel));
        let overrun: BTreeSet<_> = overrun.flat_map(Kernel::buffers).collect();
        let [parts, sums] = plan.exchanged();
        let form = |(id, &buffer): (_, &Buffer)| match Form::on_device(plan, buffer, gpu.precision)
        {
            // Every rank's parts and sums must lie alike, whichever kernels its device has.
            padded if parts.contains(&id) || sums.contains(&id) => padded,
            padded if wide.contains(&id) => padded.for_wide_product(),
            padded if overrun.contains(&id) || buffer.layout != Layout::default() => padded,
            _ => Form::without_spare_rows(buffer, gpu.precision),
        };
        let forms: Vec<_> = plan.buffers.iter().enumerate().map(form).collect();
        let (mut offsets, mut bytes) = (vec![0; forms.len()], ALIGNMENT);
        for id in plan.memory_order() {
            offsets[id] = bytes;
            bytes += if on_chip(id) { 0 } else { forms[id].bytes().next_multiple_of(ALIGNMENT) };
        }
        let exchanged = parts.first().zip(sums.first()).map(|(&x, &y)| offsets[x]..offsets[y]);
        Self { forms, offsets, bytes, exchanged }
    }

    pub fn matrix(&self, buffer: usize) -> String {
        self.forms[buffer].matrix(&format!("arena + {}", self.offsets[buffer]), "0")
    }

    /// A buffer's `Matrix`, named `bN`.
    pub fn declare(&self, buffer: usize) -> String {
        format!("const auto b{buffer} = {};", self.matrix(buffer))
    }
}

/// Whether each of the kernel's patches is part of one row that exists.
fn keeps_to_its_rows(plan: &Plan, kernel: &Kernel) -> bool {
    kernel.work == Work::Tiles
        && !matches!(kernel.head, Some(Head::Matmul(..) | Head::ColumnSum(_)))
        && heads::patch(plan, kernel).0 == 1
}
