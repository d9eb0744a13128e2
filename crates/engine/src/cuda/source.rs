//! The CUDA source of a plan: the templates in `kernels/`, and a function for each phase that
//! calls them with the plan's shapes as constants.

use rushlight_autograd::Precision;

use super::memory::Arena;
use super::rows::RowPhase;
use super::{epilogue, tiles};
use crate::plan::{Head, Phase, Plan, SEGMENT, Work};

const TEMPLATES: [&str; 5] = [
    include_str!("kernels/step.cuh"),
    include_str!("kernels/matrix.cuh"),
    include_str!("kernels/heads.cuh"),
    include_str!("kernels/products.cuh"),
    include_str!("kernels/partial.cuh"),
];

/// Source text, indented by its braces.
#[derive(Default)]
pub struct Code {
    text: String,
    depth: usize,
}

impl Code {
    pub fn line(&mut self, line: &str) {
        self.depth -= usize::from(line.starts_with('}'));
        self.text += &format!("{}{line}\n", "  ".repeat(self.depth));
        self.depth += usize::from(line.ends_with('{'));
    }
}

/// Adds a formatted line to a [`Code`].
macro_rules! emit {
    ($code:expr, $($format:tt)*) => { $code.line(&format!($($format)*)) };
}
pub(super) use emit;

/// A generated function, and how to launch it.
#[derive(Clone, Debug)]
pub struct Entry {
    pub name: String,
    pub blocks: usize,
    pub threads: usize,
    pub shared_bytes: usize,
}

pub struct Source {
    pub text: String,
    pub arena: Arena,
    /// One for each phase that is not a library call.
    pub entries: Vec<Option<Entry>>,
    pub refresh: Option<Entry>,
}

impl Source {
    /// For a device that gives a block up to `shared_limit` bytes of shared memory.
    pub fn new(plan: &Plan, precision: Precision, shared_limit: usize) -> Self {
        let row_phase = |phase| RowPhase::new(plan, phase, precision, shared_limit);
        let row_phases: Vec<_> =
            plan.phases.iter().map(|x| x.is_row_work().then(|| row_phase(x))).collect();
        let on_chip = |buffer| row_phases.iter().flatten().any(|phase| phase.keeps_on_chip(buffer));
        let arena = Arena::new(plan, precision, on_chip);

        let mut code = Code::default();
        emit!(
            code,
            "constexpr unsigned BATCH = {}, SEGMENT = {SEGMENT}, TENSORS = {};",
            plan.batch,
            1 + plan.inputs + plan.outputs
        );
        code.text.extend(TEMPLATES);
        let mut function = |name: String, phase: &Phase, rows: Option<&RowPhase>| {
            if phase.kernels.first()?.work == Work::Library {
                return None;
            }
            let threads = rows.map_or(tiles::THREADS, |rows| rows.threads);
            // Products hide their loads in registers, and all else hides them among many blocks.
            let has_products =
                phase.kernels.iter().any(|x| matches!(x.head, Some(Head::Matmul(..))));
            let blocks = if has_products { 1 } else { 1024 / threads };
            let parameters = "char* arena, const Cursor* __restrict__ cursor, u32 ahead";
            emit!(
                code,
                "extern \"C\" __global__ __launch_bounds__({threads}, {blocks}) void {name}({parameters}) {{"
            );
            epilogue::uniforms(&mut code, plan, phase, &arena);
            let (blocks, shared_bytes) = match rows {
                Some(rows) => rows.print(&mut code, &arena),
                None => (tiles::print(&mut code, plan, phase, &arena), 0),
            };
            emit!(code, "}}");
            Some(Entry { name, blocks, threads, shared_bytes })
        };
        let phases = plan.phases.iter().zip(&row_phases).enumerate();
        let entries = phases
            .map(|(index, (phase, rows))| function(format!("phase{index}"), phase, rows.as_ref()))
            .collect();
        let refresh = function("refresh".to_owned(), &plan.refresh, None);
        Self { text: code.text, arena, entries, refresh }
    }
}
