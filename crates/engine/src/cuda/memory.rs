//! Where a plan's buffers lie on the device, and in what shape.

use rushlight_autograd::Precision;

use crate::plan::{Buffer, Plan};

/// The most rows that a block takes through a phase of row work at once.
pub const LARGEST_CHUNK: usize = 128;
const ALIGNMENT: usize = 256;

/// A buffer's padded form in device or shared memory.
#[derive(Clone, Copy)]
pub struct Form {
    buffer: Buffer,
    precision: Precision,
    /// The lines, which are rows unless the buffer is transposed.
    lines: usize,
    /// The elements from one line to the next.
    pub pitch: usize,
    on_chip: bool,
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

    /// `rows` of the buffer's rows, in shared memory.
    pub fn on_chip(buffer: Buffer, precision: Precision, rows: usize) -> Self {
        let mut form = Self { on_chip: true, ..Self::new(buffer, precision, rows) };
        if buffer.layout.transposed {
            form.lines = form.lines.next_multiple_of(16);
        } else if !buffer.layout.is_tiled() {
            // Rows two apart then fall in different banks.
            form.pitch = if buffer.cols <= 4 { 4 } else { form.pitch + 16 / form.element_bytes() };
        }
        form
    }

    fn new(buffer: Buffer, precision: Precision, rows: usize) -> Self {
        let precision = if buffer.layout.rounded { precision } else { Precision::F32 };
        let (lines, depth) =
            if buffer.layout.transposed { (buffer.cols, rows) } else { (rows, buffer.cols) };
        let mut form = Self { buffer, precision, lines, pitch: 0, on_chip: false };
        form.pitch = depth.next_multiple_of(if buffer.layout.is_tiled() {
            64 / form.element_bytes()
        } else {
            8
        });
        form
    }

    pub fn element_bytes(&self) -> usize {
        if self.precision == Precision::Bf16 { 2 } else { 4 }
    }

    pub fn bytes(&self) -> usize {
        (self.lines * self.pitch * self.element_bytes()).next_multiple_of(16)
    }

    /// A `Matrix` of `matrix.cuh` at this address, which holds the rows from `first_row`.
    pub fn declare(&self, name: &str, address: &str, first_row: &str) -> String {
        let Self { buffer: Buffer { rows, cols, layout, .. }, pitch, .. } = self;
        let element = match self.precision {
            Precision::F32 => "float",
            Precision::Tf32 => "Tf32",
            Precision::Bf16 => "Bf16",
        };
        let order = match layout.is_tiled() {
            true => {
                format!("Tiled<{element}, {}, {pitch}, {}>", self.lines.min(16), !layout.transposed)
            }
            false => format!("Pitched<{pitch}>"),
        };
        let kind = format!(
            "Matrix<{element}, {rows}, {cols}, {order}, {}, {}>",
            layout.transposed, self.on_chip
        );
        format!("const {kind} {name}{{({element}*)({address}), {first_row}}};")
    }
}

/// The places of buffers in the plan's one allocation.
pub struct Arena {
    pub forms: Vec<Form>,
    pub offsets: Vec<usize>,
    pub bytes: usize,
}

impl Arena {
    /// Gives room to each buffer but those that stay `on_chip`.
    pub fn new(plan: &Plan, precision: Precision, on_chip: impl Fn(usize) -> bool) -> Self {
        let mut arena = Self { forms: vec![], offsets: vec![], bytes: ALIGNMENT };
        for (id, &buffer) in plan.buffers.iter().enumerate() {
            let form = Form::on_device(plan, buffer, precision);
            arena.forms.push(form);
            arena.offsets.push(arena.bytes);
            arena.bytes += if on_chip(id) { 0 } else { form.bytes().next_multiple_of(ALIGNMENT) };
        }
        arena
    }

    /// A buffer's `Matrix`, named `bN`.
    pub fn declare(&self, buffer: usize) -> String {
        self.forms[buffer].declare(
            &format!("b{buffer}"),
            &format!("arena + {}", self.offsets[buffer]),
            "0",
        )
    }
}
