//! A sum over ranks, by way of pinned host memory.

use std::ops::Range;
use std::sync::Arc;

use candle_core::cuda::cudarc::driver::{CudaStream, DriverError, PinnedHostSlice, result};
use rushlight_autograd::ranks::AllReduce;

use super::device::exclusive;

pub struct Exchange {
    /// The bytes of the arena that hold this rank's parts. The sums come right after them.
    parts: Range<usize>,
    /// The parts, and then the sums.
    host: Option<PinnedHostSlice<f32>>,
}

impl Exchange {
    pub fn new(parts: Range<usize>, stream: &Arc<CudaStream>) -> Result<Self, DriverError> {
        // Pinning memory may synchronise the context.
        let (_turn, floats) = (exclusive(), 2 * parts.len() / size_of::<f32>());
        // SAFETY: it is zeroed at once. Without flags, the host's reads are cached.
        let mut host = unsafe { stream.context().alloc_pinned_with_flags(floats, 0) }?;
        host.as_mut_slice()?.fill(0.0);
        Ok(Self { parts, host: Some(host) })
    }

    /// Waits for the parts, and starts the sums on their way back.
    ///
    /// # Safety
    /// `arena` is the address of the arena that this was made for, and `stream` has all its work.
    pub unsafe fn run(
        &mut self,
        stream: &CudaStream,
        arena: u64,
        all_reduce: &AllReduce,
    ) -> Result<(), DriverError> {
        let host = self.host.as_mut().expect("it is taken only on drop").as_mut_slice()?;
        let (parts, sums) = host.split_at_mut(host.len() / 2);
        let [from, to] = [self.parts.start, self.parts.end].map(|offset| arena + offset as u64);
        // SAFETY: both sides have these bytes. The wait also ends the last step's copy of the sums.
        unsafe {
            result::memcpy_dtoh_async(parts, from, stream.cu_stream())?;
            stream.synchronize()?;
            all_reduce(parts, sums);
            result::memcpy_htod_async(to, sums, stream.cu_stream())
        }
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        let _turn = exclusive();
        self.host = None;
    }
}
