//! The memory of a plan's members on a CUDA device, and their runs.

use std::collections::HashMap;
use std::collections::hash_map::Entry as Cached;
use std::sync::Arc;

use candle_core::cuda::CudaDevice;
use candle_core::cuda::cudarc::driver::{CudaGraph, CudaSlice, CudaStream, DevicePtr, result, sys};
use candle_core::{DType, Device, Tensor};

use super::device::address;
use super::exchange::Exchange;
use super::launch::{Action, Arguments, Function, Launch, Sequence, WORKSPACES_BYTES};
use super::library::{Library, Product};
use super::memory::Arena;
use super::source::{Entry, Source};
use super::{Gpu, compiler, failed};
use crate::graph::mismatch;
use crate::plan::{Plan, Work};
use crate::runner::{Run, Runner};
use crate::{Backend, Result};

/// Enough that launching the graph costs little beside the shortest steps.
const MOST_STEPS_PER_GRAPH: usize = 32;
/// The words of a `Cursor` before its tensors.
const CURSOR_HEADER: usize = 5;

pub struct CudaRunner {
    plan: Arc<Plan>,
    device: CudaDevice,
    stream: Arc<CudaStream>,
    /// By their number of steps, which is a power of two.
    graphs: HashMap<usize, CudaGraph>,
    sequence: Sequence,
    refresh: Option<Function>,
    exchange: Option<Exchange>,
    arena: Arena,
    cursor: CudaSlice<u64>,
    arguments: Arguments,
    _memory: CudaSlice<u8>,
}

// SAFETY: the driver's objects belong to the context and not to a thread, and every method binds
// the context before it uses them.
unsafe impl Send for CudaRunner {}

impl CudaRunner {
    pub fn new(plan: Arc<Plan>, members: usize, gpu: &Gpu, backend: &Backend) -> Result<Self> {
        let device = backend.device().as_cuda_device()?.clone();
        let (stream, precision) = (device.cuda_stream(), backend.precision());
        let context = stream.context();
        context.bind_to_thread().map_err(failed)?;
        let (capability, source) = (gpu.capability, Source::new(&plan, gpu));
        if source
            .arena
            .forms
            .iter()
            .any(|form| form.bytes() / form.element_bytes() > u32::MAX as usize)
        {
            return mismatch("a tensor has too many short rows for 32-bit offsets".to_owned());
        }
        let needs_library = plan.kernels().any(|kernel| kernel.work == Work::Library);
        let library = needs_library.then(|| Library::open(context.ordinal())).transpose()?;
        let arenas = members * source.arena.bytes;
        let bytes = arenas + library.as_ref().map_or(0, |_| WORKSPACES_BYTES);
        backend.check_memory(bytes)?;
        let memory = stream.alloc_zeros::<u8>(bytes).map_err(failed)?;
        let cursor = stream
            .alloc_zeros(members * (CURSOR_HEADER + 2 * (1 + plan.inputs + plan.outputs)))
            .map_err(failed)?;
        let arguments = Arguments {
            arena: memory.device_ptr(&stream).0,
            cursor: cursor.device_ptr(&stream).0,
            members: members as u32,
            steps: 0,
        };

        let cubins = compiler::compile_all(&source, capability)?;
        let load = |entry: &Entry| Function::load(entry, &cubins[&entry.name]);
        let mut launches = Vec::new();
        for (phase, entry) in plan.phases.iter().zip(&source.entries) {
            let action = match (entry, &library) {
                (Some(entry), _) => Action::Generated(load(entry)?),
                (None, _) if phase.is_exchange() => Action::Exchange,
                (None, library) => {
                    let library = library.as_ref().expect("opened for this phase");
                    Action::Library(Product::new(
                        library,
                        &plan,
                        &phase.kernels[0],
                        &source.arena,
                        precision,
                    )?)
                }
            };
            launches.push(Launch::new(phase, action));
        }
        let sequence = Sequence {
            launches,
            advance: load(&source.advance)?,
            arena_bytes: source.arena.bytes as u64,
            workspaces: library.map(|_| arguments.arena + arenas as u64),
            has_dependent_launch: capability >= (9, 0),
        };
        let refresh = source.refresh.as_ref().map(load).transpose()?;
        let (graphs, arena) = (HashMap::new(), source.arena);
        let exchange = arena.exchanged.clone().map(|parts| Exchange::new(parts, &stream));
        let exchange = exchange.transpose().map_err(failed)?;
        Ok(Self {
            plan,
            device,
            stream,
            graphs,
            sequence,
            refresh,
            exchange,
            arena,
            cursor,
            arguments,
            _memory: memory,
        })
    }

    /// # Safety
    /// All its elements are written before any is read.
    unsafe fn unwritten(&self, shape: &[usize]) -> candle_core::Result<Tensor> {
        // SAFETY: passed on to the caller.
        unsafe { Tensor::empty(shape, DType::F32, &Device::Cuda(self.device.clone())) }
    }

    fn arena_of(&self, member: usize) -> u64 {
        assert!(member < self.arguments.members as usize);
        self.arguments.arena + (member * self.arena.bytes) as u64
    }

    /// Copies between a stored value's padded buffer and a contiguous f32 tensor of its size.
    fn copy(
        &self,
        (member, stored): (usize, usize),
        tensor: &Tensor,
        inward: bool,
    ) -> candle_core::Result<()> {
        let id = self.plan.stored[stored];
        let row_bytes = self.plan.buffers[id].cols * size_of::<f32>();
        let inner = (
            self.arena_of(member) + self.arena.offsets[id] as u64,
            self.arena.forms[id].pitch * size_of::<f32>(),
        );
        let outer = (address(tensor, &self.stream)?, row_bytes);
        let (from, to) = if inward { (outer, inner) } else { (inner, outer) };
        let on_device = sys::CUmemorytype::CU_MEMORYTYPE_DEVICE;
        let copy = sys::CUDA_MEMCPY2D {
            srcXInBytes: 0,
            srcY: 0,
            srcMemoryType: on_device,
            srcHost: std::ptr::null(),
            srcDevice: from.0,
            srcArray: std::ptr::null_mut(),
            srcPitch: from.1,
            dstXInBytes: 0,
            dstY: 0,
            dstMemoryType: on_device,
            dstHost: std::ptr::null_mut(),
            dstDevice: to.0,
            dstArray: std::ptr::null_mut(),
            dstPitch: to.1,
            WidthInBytes: row_bytes,
            Height: self.plan.buffers[id].rows,
        };
        // SAFETY: both sides have the buffer's rows, and the tensor is freed in stream order.
        let status = unsafe { sys::cuMemcpy2DAsync_v2(&raw const copy, self.stream.cu_stream()) };
        status.result().map_err(candle_core::Error::wrap)
    }

    fn run_without_graphs(&mut self, runs: &[(usize, &Run)], steps: usize) -> Result<()> {
        let arenas: Vec<_> = runs.iter().map(|&(member, _)| self.arena_of(member)).collect();
        let Self { sequence, stream, exchange, arguments, .. } = self;
        let mut exchange = || {
            let exchange = exchange.as_mut().expect("the plan has one");
            runs.iter().zip(&arenas).try_for_each(|((_, run), &arena)| {
                // SAFETY: the arena is a member's, and every launch goes to this stream.
                unsafe { exchange.run(stream, arena, &run.all_reduce) }.map_err(failed)
            })
        };
        // SAFETY: the arguments are this plan's, and the cursors point to checked runs whose tensors are
        // freed in stream order.
        (0..steps as u32).try_for_each(|steps| unsafe {
            sequence.take_step(stream, Arguments { steps, ..*arguments }, &mut exchange)
        })
    }

    /// Writes each member's `Cursor` of `step.cuh`. That of one without a run has no rows.
    fn start(&mut self, runs: &[(usize, &Run)], outputs: &[Vec<Tensor>]) -> Result<()> {
        let mut cursors = vec![0; self.cursor.len()];
        let length = cursors.len() / self.arguments.members as usize;
        for ((member, run), outputs) in runs.iter().zip(outputs) {
            let rows = run.order.elem_count() as u64;
            let header: [_; CURSOR_HEADER] =
                [run.seed, run.first_step, 0, rows, address(&run.order, &self.stream)?];
            let mut words = header.to_vec();
            for tensor in run.data.iter().chain(outputs) {
                let element =
                    [DType::F32, DType::U8, DType::U32].iter().position(|&x| x == tensor.dtype());
                words.extend([
                    address(tensor, &self.stream)?,
                    element.expect("a run has only these types") as u64,
                ]);
            }
            cursors[member * length..][..words.len()].copy_from_slice(&words);
        }
        self.stream.memcpy_htod(&cursors, &mut self.cursor).map_err(failed)
    }
}

impl Runner for CudaRunner {
    fn load(&mut self, member: usize, values: &[(usize, Tensor)]) -> Result<()> {
        self.stream.context().bind_to_thread().map_err(failed)?;
        for (stored, value) in values {
            let value = value.contiguous()?.to_device(&Device::Cuda(self.device.clone()))?;
            self.copy((member, *stored), &value, true)?;
        }
        let alone = Arguments { arena: self.arena_of(member), members: 1, ..self.arguments };
        // SAFETY: the arguments are this plan's.
        self.refresh
            .iter()
            .try_for_each(|refresh| unsafe { refresh.launch(&self.stream, alone, false) })
    }

    fn read(&self, member: usize, stored: usize) -> candle_core::Result<Tensor> {
        self.stream.context().bind_to_thread().map_err(candle_core::Error::wrap)?;
        let buffer = self.plan.buffers[self.plan.stored[stored]];
        // SAFETY: the copy fills it.
        let value = unsafe { self.unwritten(&[buffer.rows, buffer.cols]) }?;
        self.copy((member, stored), &value, false)?;
        Ok(value)
    }

    fn run(&mut self, runs: &[(usize, &Run)]) -> Result<Vec<Vec<Tensor>>> {
        self.stream.context().bind_to_thread().map_err(failed)?;
        let room = |(_, run): &(_, &Run)| {
            // SAFETY: the steps store every element of every output.
            run.output_shapes.iter().map(|x| unsafe { self.unwritten(x) }).collect()
        };
        let outputs = runs.iter().map(room).collect::<candle_core::Result<Vec<_>>>()?;
        self.start(runs, &outputs)?;
        let mut remaining = runs.iter().map(|(_, run)| run.steps).max().unwrap_or(0);
        // A lone prediction is quicker without a graph.
        if self.exchange.is_some() || (remaining == 1 && self.sequence.launches.len() == 1) {
            return self.run_without_graphs(runs, remaining).map(|()| outputs);
        }
        while remaining > 0 {
            let steps = MOST_STEPS_PER_GRAPH.min(1 << remaining.ilog2());
            let arguments = Arguments { steps: steps as u32, ..self.arguments };
            // SAFETY: as for a run without graphs.
            unsafe {
                let graph = match self.graphs.entry(steps) {
                    Cached::Occupied(known) => known.into_mut(),
                    Cached::Vacant(new) => {
                        new.insert(self.sequence.capture(self.stream.context(), arguments)?)
                    }
                };
                result::graph::launch(graph.cu_graph_exec(), self.stream.cu_stream())
                    .map_err(failed)?;
            }
            remaining -= steps;
        }
        Ok(outputs)
    }
}

impl Drop for CudaRunner {
    fn drop(&mut self) {
        // Steps may still be running from the functions.
        let _ = self.stream.synchronize();
    }
}
