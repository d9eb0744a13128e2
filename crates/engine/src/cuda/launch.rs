//! Loads a plan's functions, and captures its steps into CUDA graphs.
//!
//! A plan without library calls is one chain of dependent launches. Any other is spread over
//! three streams, with a wait wherever two phases touch one buffer, so that weight gradients and
//! updates overlap the rest of the backward pass. One with an exchange needs the host in every step, so it
//! is launched a phase at a time.

use std::collections::BTreeSet;
use std::ffi::{CString, c_void};
use std::sync::Arc;

use candle_core::cuda::cudarc::driver::{
    CudaContext, CudaEvent, CudaGraph, CudaStream, result, sys,
};

use super::device::exclusive;
use super::failed;
use super::library::{Product, WORKSPACE_BYTES};
use super::source::{Entry, Grid};
use crate::Result;
use crate::plan::{BufferId, Head, Phase, Work};

/// A generated function, loaded.
pub struct Function {
    raw: sys::CUfunction,
    grid: Grid,
    _module: Module,
}

struct Module(sys::CUmodule);

impl Drop for Module {
    fn drop(&mut self) {
        let _turn = exclusive();
        // SAFETY: the runner waits for its stream before it drops its functions.
        let _ = unsafe { result::module::unload(self.0) };
    }
}

/// The arguments of every generated function.
#[derive(Clone, Copy)]
pub struct Arguments {
    /// That of the first member, which the others' follow.
    pub arena: u64,
    /// Likewise.
    pub cursor: u64,
    pub members: u32,
    /// The steps before this one in its graph; for `advance`, the steps in the graph.
    pub steps: u32,
}

impl Function {
    /// From NVRTC's machine code for `entry`.
    pub fn load(entry: &Entry, cubin: &[u8]) -> Result<Self> {
        let name = CString::new(entry.name.as_str()).expect("generated names have no NUL");
        let limit = sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
        // SAFETY: the image is NVRTC's own output, and the function goes with its module.
        unsafe {
            let turn = exclusive();
            let module = Module(result::module::load_data(cubin.as_ptr().cast()).map_err(failed)?);
            drop(turn);
            let raw = result::module::get_function(module.0, name).map_err(failed)?;
            result::function::set_function_attribute(raw, limit, entry.grid.shared_bytes as i32)
                .map_err(failed)?;
            Ok(Self { raw, grid: entry.grid, _module: module })
        }
    }

    /// A `dependent` launch may start before the previous kernel on `stream` has ended.
    ///
    /// # Safety
    /// The addresses are those of the arenas and the cursors of the plan that this was made from.
    pub unsafe fn launch(
        &self,
        stream: &CudaStream,
        mut arguments: Arguments,
        dependent: bool,
    ) -> Result<()> {
        let Arguments { arena, cursor, steps, members } = &mut arguments;
        let mut pointers: [*mut c_void; 3] =
            [(&raw mut *arena).cast(), (&raw mut *cursor).cast(), (&raw mut *steps).cast()];
        // SAFETY: the attribute is plain data, for which zeros are valid.
        let mut overlap: sys::CUlaunchAttribute = unsafe { std::mem::zeroed() };
        overlap.id =
            sys::CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
        overlap.value.programmaticStreamSerializationAllowed = 1;
        let config = sys::CUlaunchConfig {
            gridDimX: self.grid.blocks as u32,
            gridDimY: *members,
            gridDimZ: 1,
            blockDimX: self.grid.threads as u32,
            blockDimY: 1,
            blockDimZ: 1,
            sharedMemBytes: self.grid.shared_bytes as u32,
            hStream: stream.cu_stream(),
            attrs: &raw mut overlap,
            numAttrs: dependent.into(),
        };
        // SAFETY: the parameters match the generated signature, and the caller vouches for them.
        let status = unsafe {
            sys::cuLaunchKernelEx(
                &raw const config,
                self.raw,
                pointers.as_mut_ptr(),
                std::ptr::null_mut(),
            )
        };
        status.result().map_err(failed)
    }
}

pub enum Action {
    Generated(Function),
    Library(Product),
    Exchange,
}

/// One phase, ready to launch.
pub struct Launch {
    action: Action,
    stream: usize,
    reads: BTreeSet<BufferId>,
    writes: BTreeSet<BufferId>,
}

/// The streams of the passes over rows, of the library's weight gradients, and of other tiles.
const STREAMS: usize = 3;
/// The device memory that [`Sequence`] needs if it has library calls.
pub const WORKSPACES_BYTES: usize = 2 * WORKSPACE_BYTES;

impl Launch {
    pub fn new(phase: &Phase, action: Action) -> Self {
        let kernel = &phase.kernels[0];
        let stream = match (kernel.work, &kernel.head) {
            (Work::Library, Some(Head::Matmul(left, _))) => usize::from(left.transposed),
            (Work::Tiles, _) => 2,
            _ => 0,
        };
        Self { action, stream, reads: phase.reads(), writes: phase.writes() }
    }

    fn must_follow(&self, earlier: &Self) -> bool {
        !(self.reads.is_disjoint(&earlier.writes)
            && self.writes.is_disjoint(&earlier.reads)
            && self.writes.is_disjoint(&earlier.writes))
    }
}

/// The launches of one step.
pub struct Sequence {
    pub launches: Vec<Launch>,
    pub advance: Function,
    /// Of one member.
    pub arena_bytes: u64,
    /// The address of [`WORKSPACES_BYTES`], if there are library calls.
    pub workspaces: Option<u64>,
    pub has_dependent_launch: bool,
}

impl Sequence {
    /// A graph that takes `arguments.steps` steps and moves the cursor past them.
    ///
    /// # Safety
    /// As for [`Function::launch`], for as long as the graph is used.
    pub unsafe fn capture(
        &self,
        context: &Arc<CudaContext>,
        arguments: Arguments,
    ) -> Result<CudaGraph> {
        let _turn = exclusive();
        let count = if self.workspaces.is_some() { STREAMS } else { 1 };
        let streams = (0..count)
            .map(|_| context.new_stream())
            .collect::<Result<Vec<_>, _>>()
            .map_err(failed)?;
        let mode = sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
        streams[0].begin_capture(mode).map_err(failed)?;
        // SAFETY: passed on to the caller.
        let recorded = unsafe { self.record(&streams, arguments) };
        let graph = streams[0].end_capture(sys::CUgraphInstantiate_flags(0));
        recorded?;
        Ok(graph.map_err(failed)?.expect("a capture that ends well has a graph"))
    }

    /// Takes one step without a graph, and calls `exchange` in its place.
    ///
    /// # Safety
    /// As for [`Function::launch`].
    pub unsafe fn take_step(
        &self,
        stream: &CudaStream,
        arguments: Arguments,
        mut exchange: impl FnMut() -> Result<()>,
    ) -> Result<()> {
        self.launches.iter().try_for_each(|launch| match launch.action {
            Action::Exchange => exchange(),
            // SAFETY: passed on to the caller.
            _ => unsafe { self.start(launch, stream, arguments, false) },
        })
    }

    unsafe fn start(
        &self,
        launch: &Launch,
        stream: &CudaStream,
        arguments: Arguments,
        dependent: bool,
    ) -> Result<()> {
        let workspace = self.workspaces.unwrap_or(0) + (launch.stream * WORKSPACE_BYTES) as u64;
        let mut arenas =
            (0..arguments.members.into()).map(|x: u64| arguments.arena + x * self.arena_bytes);
        // SAFETY: passed on to the caller. Each stream with library calls has its workspace.
        unsafe {
            match &launch.action {
                Action::Generated(function) => function.launch(stream, arguments, dependent),
                // A member that has ended copies no product's result anywhere.
                Action::Library(product) => {
                    arenas.try_for_each(|arena| product.launch(stream, arena, workspace))
                }
                Action::Exchange => unreachable!("no graph holds an exchange"),
            }
        }
    }

    unsafe fn record(&self, streams: &[Arc<CudaStream>], arguments: Arguments) -> Result<()> {
        let (main, others) = (&streams[0], &streams[1..]);
        others.iter().try_for_each(|stream| stream.join(main)).map_err(failed)?;
        let dependent = self.has_dependent_launch && others.is_empty();
        let mut done: Vec<(&Launch, CudaEvent)> = Vec::new();
        for steps in 0..arguments.steps {
            for launch in &self.launches {
                let stream = &streams[launch.stream % streams.len()];
                for other in (0..STREAMS).filter(|&other| other != launch.stream) {
                    let conflicts =
                        |earlier: &Launch| earlier.stream == other && launch.must_follow(earlier);
                    if let Some((_, event)) = done.iter().rfind(|(earlier, _)| conflicts(earlier)) {
                        stream.wait(event).map_err(failed)?;
                    }
                }
                // SAFETY: passed on to the caller.
                unsafe { self.start(launch, stream, Arguments { steps, ..arguments }, dependent) }?;
                if !others.is_empty() {
                    done.push((launch, stream.record_event(None).map_err(failed)?));
                }
            }
        }
        others.iter().try_for_each(|stream| main.join(stream)).map_err(failed)?;
        // SAFETY: passed on to the caller.
        unsafe { self.advance.launch(main, arguments, false) }
    }
}
