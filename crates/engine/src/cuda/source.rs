//! The CUDA source of a plan: the templates in `kernels/`, and a function for each phase that
//! calls them with the plan's shapes as constants.

use super::memory::Arena;
use super::rows::RowPhase;
use super::{Gpu, epilogue, tiles, wgmma};
use crate::graph::Window;
use crate::plan::{Kernel, Phase, Plan, SEGMENT, Work};

const TEMPLATES: [&str; 7] = [
    include_str!("kernels/step.cuh"),
    include_str!("kernels/matrix.cuh"),
    include_str!("kernels/heads.cuh"),
    include_str!("kernels/products.cuh"),
    include_str!("kernels/partial.cuh"),
    include_str!("kernels/groups.cuh"),
    include_str!("kernels/wide.cuh"),
];

const ADVANCE: &str = include_str!("kernels/advance.cuh");

/// Source text, indented by its braces.
#[derive(Clone, Default)]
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

/// The blocks of one launch.
#[derive(Clone, Copy, Debug)]
pub struct Grid {
    pub blocks: usize,
    pub threads: usize,
    pub shared_bytes: usize,
    /// The blocks of each cluster.
    pub cluster: usize,
    /// The blocks that must fit one multiprocessor's registers.
    pub resident: usize,
}

impl Grid {
    pub const ONE_THREAD: Self =
        Self { blocks: 1, threads: 1, shared_bytes: 0, cluster: 1, resident: 1 };

    pub fn new(phase: &Phase, blocks: usize, threads: usize, shared_bytes: usize) -> Self {
        // Products hide their loads in registers, and all else hides them among many blocks.
        let resident =
            if phase.kernels.iter().any(Kernel::is_product) { 1 } else { 1024 / threads };
        Self { blocks, threads, shared_bytes, cluster: 1, resident }
    }
}

/// A generated function, and how to launch it.
pub struct Entry {
    pub name: String,
    /// With all that it calls, so that it compiles by itself.
    pub text: String,
    pub grid: Grid,
}

pub struct Source {
    pub arena: Arena,
    /// One for each phase that is not a library call or the exchange.
    pub entries: Vec<Option<Entry>>,
    pub refresh: Option<Entry>,
    pub advance: Entry,
}

impl Source {
    pub fn new(plan: &Plan, gpu: &Gpu) -> Self {
        let row_phase = |phase| RowPhase::new(plan, phase, gpu);
        let row_phases: Vec<_> =
            plan.phases.iter().map(|x| x.is_row_work().then(|| row_phase(x))).collect();
        let on_chip = |buffer| row_phases.iter().flatten().any(|phase| phase.keeps_on_chip(buffer));
        let arena = Arena::new(plan, gpu, on_chip);

        let (batch, tensors) = (plan.batch, 1 + plan.inputs + plan.outputs);
        let Window { first_row, whole_batch } = plan.window;
        let constants = format!(
            "constexpr unsigned BATCH = {batch}, FIRST_ROW = {first_row}, WHOLE_BATCH = {whole_batch};\n\
             constexpr unsigned SEGMENT = {SEGMENT}, TENSORS = {tensors};\n"
        );
        let mut code = Code { text: constants.clone(), depth: 0 };
        code.text.extend(TEMPLATES);
        if gpu.has_wgmma() {
            wgmma::print(&mut code, gpu.precision);
        }
        let function = |name, (previous, phase): (_, &Phase), rows: Option<&RowPhase>| {
            if matches!(phase.kernels.first()?.work, Work::Library | Work::Exchange) {
                return None;
            }
            let mut body = Code { depth: 1, ..Code::default() };
            // Each member is refreshed by itself.
            if gpu.members > 1 && !std::ptr::eq(phase, &plan.refresh) {
                emit!(body, "arena += blockIdx.y * {}ull, cursor += blockIdx.y;", arena.bytes);
                emit!(body, "if (cursor->has_ended(ahead)) return await_previous_kernel();");
            }
            epilogue::uniforms(&mut body, plan, phase, &arena);
            let grid = match rows {
                Some(rows) => rows.print(&mut body, &arena),
                None => tiles::print(&mut body, plan, (previous, phase), &arena, gpu),
            };
            let mut code = code.clone();
            let Grid { threads, resident, cluster, .. } = grid;
            emit!(code, "extern \"C\" __global__ __launch_bounds__({threads}, {resident})");
            if cluster > 1 {
                emit!(code, "__cluster_dims__({cluster})");
            }
            emit!(
                code,
                "void {name}(char* arena, const Cursor* __restrict__ cursor, u32 ahead) {{"
            );
            code.text += &body.text;
            emit!(code, "}}");
            Some(Entry { name, text: code.text, grid })
        };
        let before = plan.phases.last().into_iter().chain(&plan.phases);
        let phases = before.zip(&plan.phases).zip(&row_phases).enumerate();
        let entries = phases
            .map(|(index, (phases, rows))| function(format!("phase{index}"), phases, rows.as_ref()))
            .collect();
        let refresh = function("refresh".to_owned(), (&plan.refresh, &plan.refresh), None);
        let text = constants + TEMPLATES[0] + ADVANCE;
        let advance = Entry { name: "advance".to_owned(), text, grid: Grid::ONE_THREAD };
        Self { arena, entries, refresh, advance }
    }

    pub fn all_entries(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().chain([&self.refresh]).flatten().chain([&self.advance])
    }
}
