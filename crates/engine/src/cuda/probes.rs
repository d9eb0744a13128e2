//! CUDA's [`Probe`]s.

use std::sync::Arc;

use candle_core::cuda::cudarc::driver::{
    CudaFunction, CudaGraph, CudaSlice, CudaStream, DriverError, LaunchConfig, PinnedHostSlice,
    PushKernelArg, result, sys,
};
use candle_core::cuda::cudarc::nvrtc::Ptx;
use candle_core::{CudaDevice, Device, Tensor};

use super::device::exclusive;
use super::{compiler, failed};
use crate::Result;
use crate::graph::mismatch;
use crate::probe::{BRANCHES, Probe, Trial};

const BLOCK: usize = 256;

fn source() -> String {
    let define = |(index, (a, b))| format!("#define ROUND_{index} fmaf(x, {a:?}f, {b:?}f)\n");
    let defines: String = BRANCHES.into_iter().enumerate().map(define).collect();
    defines + include_str!("kernels/probes.cuh")
}

pub fn prepare(probe: Probe, device: &CudaDevice, values: &[f32]) -> Result<Box<dyn Trial>> {
    let stream = device.cuda_stream();
    if !(1..=i32::MAX as usize).contains(&values.len()) {
        return mismatch("a probe takes from 1 to 2^31 values".to_owned());
    }
    let kernel = |name, threads, block| Kernel::new(&stream, name, values, (threads, block));
    Ok(match probe {
        Probe::Copy => Box::new(Copy::new(stream, values, None).map_err(failed)?),
        Probe::Transfer { to_device, pinned } => {
            let host = Host::new(&stream, values, to_device, pinned).map_err(failed)?;
            Box::new(Copy::new(stream, values, Some(host)).map_err(failed)?)
        }
        Probe::Launches { count, in_graph } => {
            let mut kernel = Kernel { launches: count, ..kernel("add_first", 1, 1)? };
            kernel.graph = in_graph.then(|| kernel.capture()).transpose().map_err(failed)?;
            Box::new(kernel)
        }
        Probe::SerialSum => Box::new(kernel("serial_sum", 1, 1)?),
        Probe::SerialArgmax => Box::new(kernel("serial_argmax", 1, 1)?),
        Probe::Read { threads, block } => Box::new(kernel("read_in_turn", threads, block)?),
        Probe::Branches(rounds) if rounds.len() == values.len() => {
            let rounds = stream.clone_htod(rounds).map_err(failed)?;
            Box::new(Kernel { rounds, ..kernel("branches", values.len(), BLOCK)? })
        }
        Probe::Branches(_) => return mismatch("each value needs a number of rounds".to_owned()),
        Probe::Arithmetic => return mismatch("a GPU's peak is that of a product".to_owned()),
    })
}

fn on_host(values: Vec<f32>) -> Result<Tensor> {
    let len = values.len();
    Ok(Tensor::from_vec(values, len, &Device::Cpu)?)
}

/// A function of `probes.cuh`, and its arguments.
struct Kernel {
    stream: Arc<CudaStream>,
    function: CudaFunction,
    config: LaunchConfig,
    values: CudaSlice<f32>,
    rounds: CudaSlice<i32>,
    /// An element for each thread.
    answer: CudaSlice<f32>,
    launches: usize,
    graph: Option<CudaGraph>,
}

impl Kernel {
    fn new(
        stream: &Arc<CudaStream>,
        name: &str,
        values: &[f32],
        (threads, block): (usize, usize),
    ) -> Result<Self> {
        let (context, blocks) = (stream.context(), threads.div_ceil(block));
        let capability = context.compute_capability().map_err(failed)?;
        let cubin = Ptx::from_binary(compiler::compile_cached(&source(), capability)?);
        let (grid_dim, block_dim) = ((blocks as u32, 1, 1), (block as u32, 1, 1));
        let _turn = exclusive();
        Ok(Self {
            stream: stream.clone(),
            function: context
                .load_module(cubin)
                .and_then(|x| x.load_function(name))
                .map_err(failed)?,
            config: LaunchConfig { grid_dim, block_dim, shared_mem_bytes: 0 },
            values: stream.clone_htod(values).map_err(failed)?,
            rounds: stream.alloc_zeros(1).map_err(failed)?,
            answer: stream.alloc_zeros(blocks * block).map_err(failed)?,
            launches: 1,
            graph: None,
        })
    }

    fn launch(&mut self, stream: &CudaStream) -> Result<(), DriverError> {
        let count = self.values.len() as u32;
        for _ in 0..self.launches {
            let mut call = stream.launch_builder(&self.function);
            call.arg(&self.values).arg(&count).arg(&self.rounds).arg(&mut self.answer);
            // SAFETY: these are a probe's arguments. It reads `count` values, and as many rounds only
            // if `prepare` gave it those, and each thread writes its own element of the answer.
            unsafe { call.launch(self.config) }?;
        }
        Ok(())
    }

    fn capture(&mut self) -> Result<CudaGraph, DriverError> {
        let _turn = exclusive();
        let stream = self.stream.context().new_stream()?;
        stream.begin_capture(sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED)?;
        let recorded = self.launch(&stream);
        let graph = stream.end_capture(sys::CUgraphInstantiate_flags(0));
        recorded?;
        Ok(graph?.expect("a capture that ends well has a graph"))
    }
}

impl Trial for Kernel {
    fn run(&mut self, times: usize) -> Result<()> {
        let stream = self.stream.clone();
        for _ in 0..times {
            match &self.graph {
                // SAFETY: the graph holds this kernel's launches, whose memory is still live.
                Some(graph) => unsafe {
                    result::graph::launch(graph.cu_graph_exec(), stream.cu_stream())
                },
                None => self.launch(&stream),
            }
            .map_err(failed)?;
        }
        stream.synchronize().map_err(failed)
    }

    fn answer(&self) -> Result<Tensor> {
        on_host(self.stream.clone_dtoh(&self.answer).map_err(failed)?)
    }
}

/// The host's end of a copy.
struct Host {
    is_source: bool,
    pageable: Vec<f32>,
    pinned: Option<PinnedHostSlice<f32>>,
}

impl Host {
    fn new(
        stream: &CudaStream,
        values: &[f32],
        is_source: bool,
        pinned: bool,
    ) -> Result<Self, DriverError> {
        let pageable = if is_source { values.to_vec() } else { vec![0.0; values.len()] };
        let pinned = pinned.then(|| {
            // SAFETY: it is filled before it is read. Without flags, the host's reads are cached.
            let mut memory = unsafe { stream.context().alloc_pinned_with_flags(values.len(), 0) }?;
            memory.as_mut_slice()?.copy_from_slice(&pageable);
            Ok(memory)
        });
        Ok(Self { is_source, pinned: pinned.transpose()?, pageable })
    }
}

/// A copy from `from` to `to`, unless the host stands in for one of them.
struct Copy {
    stream: Arc<CudaStream>,
    from: CudaSlice<f32>,
    to: CudaSlice<f32>,
    host: Option<Host>,
}

impl Copy {
    fn new(
        stream: Arc<CudaStream>,
        values: &[f32],
        host: Option<Host>,
    ) -> Result<Self, DriverError> {
        let (from, to) = (stream.clone_htod(values)?, stream.alloc_zeros(values.len())?);
        Ok(Self { stream, from, to, host })
    }

    fn copy(&mut self) -> Result<(), DriverError> {
        let Self { stream, from, to, host } = self;
        let Some(Host { is_source, pageable, pinned }) = host else {
            return stream.memcpy_dtod(from, to);
        };
        match (is_source, pinned) {
            (true, Some(pinned)) => stream.memcpy_htod(pinned, to),
            (true, None) => stream.memcpy_htod(pageable, to),
            (false, Some(pinned)) => stream.memcpy_dtoh(from, pinned),
            (false, None) => stream.memcpy_dtoh(from, pageable),
        }?;
        // Waiting for each makes a small copy's time its latency.
        stream.synchronize()
    }
}

impl Trial for Copy {
    fn run(&mut self, times: usize) -> Result<()> {
        (0..times).try_for_each(|_| self.copy()).map_err(failed)?;
        self.stream.synchronize().map_err(failed)
    }

    fn answer(&self) -> Result<Tensor> {
        on_host(match &self.host {
            Some(Host { is_source: false, pinned: Some(pinned), .. }) => {
                pinned.as_slice().map_err(failed)?.to_vec()
            }
            Some(Host { is_source: false, pageable, .. }) => pageable.clone(),
            _ => self.stream.clone_dtoh(&self.to).map_err(failed)?,
        })
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_kernels_compile() {
        for capability in [(8, 0), (9, 0)] {
            assert!(!super::compiler::compile(&super::source(), capability).unwrap().is_empty());
        }
    }
}
