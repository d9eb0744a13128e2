//! Finding and opening CUDA devices.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard};

use candle_core::cuda::CudaDType;
use candle_core::cuda::cudarc::driver::{self, CudaContext, CudaStream, DevicePtr, result, sys};
use candle_core::{CudaDevice, DType, Device, Storage, Tensor};
use rushlight_autograd::Precision;

use super::failed;
use crate::devices::{DeviceInfo, Found};
use crate::{Result, lock};

/// The first with tensor cores for bf16 and tf32.
const LEAST_CAPABILITY: (i32, i32) = (8, 0);

pub fn describe_all() -> Found {
    use sys::CUdevice_attribute::*;
    let describe = |ordinal| {
        let device = result::device::get(ordinal)?;
        // SAFETY: the driver has just named this device.
        let attribute = |attribute| unsafe { result::device::get_attribute(device, attribute) };
        let (major, minor) = (
            attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?,
            attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
        );
        let (name, has_tensor_cores) =
            (result::device::get_name(device)?, (major, minor) >= LEAST_CAPABILITY);
        Ok(DeviceInfo {
            available: true,
            description: format!("{name}, compute capability {major}.{minor}"),
            cores: Some(attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)? as usize),
            lanes: Some(attribute(CU_DEVICE_ATTRIBUTE_WARP_SIZE)? as usize),
            // SAFETY: as above.
            memory: Some(unsafe { result::device::total_mem(device) }?),
            precisions: if has_tensor_cores { Precision::ALL.into() } else { vec![Precision::F32] },
            ..Default::default()
        })
    };
    let found = CudaContext::device_count().and_then(|count| (0..count).map(describe).collect());
    match found
        .map_err(|error: driver::DriverError| format!("the CUDA driver reports {:?}", error.0))?
    {
        none if Vec::is_empty(&none) => Err("no CUDA device was found".to_owned()),
        devices => Ok(devices),
    }
}

/// The process's one candle device for this ordinal and stream, so that all backends can share
/// tensors. It is never closed, since that would synchronise the context under another thread's capture.
pub fn open(ordinal: usize, stream: usize) -> Result<Device> {
    static OPEN: Mutex<BTreeMap<(usize, usize), Device>> = Mutex::new(BTreeMap::new());
    let mut open = lock(&OPEN);
    if let Some(device) = open.get(&(ordinal, stream)) {
        return Ok(device.clone());
    }
    let device = Device::new_cuda_with_stream(ordinal)?;
    // SAFETY: it holds no tensor yet, and all work on tensors goes to its one stream. The others
    // capture graphs, or copy under events of their own.
    unsafe { device.as_cuda_device()?.disable_event_tracking() };
    open.insert((ordinal, stream), device.clone());
    Ok(device)
}

/// Held during a capture, and during any call that may synchronise the whole context, which would
/// void one.
pub fn exclusive() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    lock(&TURN)
}

pub fn can_fuse(device: &CudaDevice) -> Result<bool> {
    Ok(device.cuda_stream().context().compute_capability().map_err(failed)? >= LEAST_CAPABILITY)
}

pub fn free_memory(device: &CudaDevice) -> Result<usize> {
    Ok(device.cuda_stream().context().mem_get_info().map_err(failed)?.0)
}

/// The address of a contiguous tensor of f32, u8 or u32 on the device of `stream`.
pub fn address(tensor: &Tensor, stream: &CudaStream) -> candle_core::Result<u64> {
    fn of<T: CudaDType>(tensor: &Tensor, stream: &CudaStream) -> candle_core::Result<u64> {
        let (storage, layout) = tensor.storage_and_layout();
        let Storage::Cuda(storage) = &*storage else {
            candle_core::bail!("the CUDA executor was handed another device's tensor");
        };
        let start = storage.as_cuda_slice::<T>()?.device_ptr(stream).0;
        Ok(start + (layout.start_offset() * size_of::<T>()) as u64)
    }
    match tensor.dtype() {
        DType::U8 => of::<u8>(tensor, stream),
        DType::U32 => of::<u32>(tensor, stream),
        _ => of::<f32>(tensor, stream),
    }
}
