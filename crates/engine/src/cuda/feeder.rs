//! Brings rows from the host through two pinned buffers, on a stream of its own. The host fills one
//! while the other is copied, and the steps on the rows before that run.

use std::collections::btree_map::{BTreeMap, Entry};
use std::sync::{Arc, Mutex};

use bytemuck::cast_slice;
use candle_core::cuda::cudarc::driver::{
    CudaEvent, CudaSlice, CudaStream, DevicePtr, DriverError, PinnedHostSlice, result,
};
use candle_core::{CpuStorage, Device, Storage, Tensor};
use rayon::prelude::*;

use super::device::{address, exclusive};
use super::failed;
use crate::streaming::row_bytes;
use crate::{Result, lock};

/// Like its device, it lasts as long as the process, since pinning memory is slow.
struct Feeder {
    copies: Arc<CudaStream>,
    /// The one to fill next comes first.
    slots: [Option<Slot>; 2],
}

struct Slot {
    host: PinnedHostSlice<u8>,
    device: CudaSlice<u8>,
    /// After this the host's side can be filled again.
    copied: CudaEvent,
    /// And after this, the device's.
    handed_on: CudaEvent,
}

/// These rows, which exist, of each contiguous tensor of f32, u8 or u32 on the host.
pub fn gather(wanted: &[(&Tensor, &[u32])], device: &Device) -> Result<Vec<Tensor>> {
    static FEEDERS: Mutex<BTreeMap<usize, Feeder>> = Mutex::new(BTreeMap::new());
    let steps = device.as_cuda_device()?.cuda_stream();
    steps.context().bind_to_thread().map_err(failed)?;
    let mut feeders = lock(&FEEDERS);
    let Feeder { copies, slots } = match feeders.entry(steps.context().ordinal()) {
        Entry::Occupied(known) => known.into_mut(),
        Entry::Vacant(new) => new.insert(Feeder {
            copies: steps.context().new_stream().map_err(failed)?,
            slots: [None, None],
        }),
    };
    let sizes: Vec<_> = wanted.iter().map(|(all, rows)| row_bytes(all) * rows.len()).collect();
    let bytes = sizes.iter().sum();
    slots.swap(0, 1);
    let slot = match &mut slots[0] {
        Some(slot) if slot.host.len() >= bytes => slot,
        small => Slot::replace(small, bytes, copies).map_err(failed)?,
    };

    slot.copied.synchronize().map_err(failed)?;
    let staged = &mut slot.host.as_mut_slice().map_err(failed)?[..bytes];
    let mut rest = &mut *staged;
    for (&(all, rows), &size) in wanted.iter().zip(&sizes) {
        fill(rest.split_off_mut(..size).expect("the sizes add up"), all, rows);
    }
    let mut from = slot.device.device_ptr(copies).0;
    copies.wait(&slot.handed_on).map_err(failed)?;
    // SAFETY: both sides have these bytes, and the events keep them from changing until they are read.
    unsafe { result::memcpy_htod_async(from, staged, copies.cu_stream()) }.map_err(failed)?;
    slot.copied.record(copies).and_then(|()| steps.wait(&slot.copied)).map_err(failed)?;

    let hand_on = |(&(all, rows), size): (&(&Tensor, &[u32]), usize)| {
        let shape = [&[rows.len()], &all.dims()[1..]].concat();
        // SAFETY: the copy fills the new tensor, in the order of its stream.
        unsafe {
            let own = Tensor::empty(shape, all.dtype(), device)?;
            result::memcpy_dtod_async(address(&own, &steps)?, from, size, steps.cu_stream())
                .map_err(failed)?;
            from += size as u64;
            Ok(own)
        }
    };
    let tensors = wanted.iter().zip(sizes).map(hand_on).collect();
    slot.handed_on.record(&steps).map_err(failed)?;
    tensors
}

impl Slot {
    fn replace<'a>(
        old: &'a mut Option<Self>,
        bytes: usize,
        stream: &Arc<CudaStream>,
    ) -> Result<&'a mut Self, DriverError> {
        // Pinning and unpinning memory may synchronise the context.
        let (_turn, context, bytes) = (exclusive(), stream.context(), bytes.next_power_of_two());
        old.take().map_or(Ok(()), |old| old.handed_on.synchronize())?;
        // SAFETY: only bytes that have been written are read.
        let (host, device) = unsafe { (context.alloc_pinned(bytes)?, stream.alloc(bytes)?) };
        Ok(old.insert(Self {
            host,
            device,
            copied: context.new_event(None)?,
            handed_on: context.new_event(None)?,
        }))
    }
}

fn fill(staged: &mut [u8], all: &Tensor, rows: &[u32]) {
    /// Less is not worth another thread.
    const BYTES_PER_TASK: usize = 1 << 18;
    let ((storage, layout), width) = (all.storage_and_layout(), row_bytes(all));
    let bytes: &[u8] = match &*storage {
        Storage::Cpu(CpuStorage::U8(values)) => values,
        Storage::Cpu(CpuStorage::U32(values)) => cast_slice(values),
        Storage::Cpu(CpuStorage::F32(values)) => cast_slice(values),
        _ => unreachable!("a run has only these types"),
    };
    let bytes = &bytes[layout.start_offset() * all.dtype().size_in_bytes()..];
    let pairs = staged.par_chunks_exact_mut(width).zip(rows).with_min_len(BYTES_PER_TASK / width);
    pairs.for_each(|(to, &row)| to.copy_from_slice(&bytes[row as usize * width..][..width]));
}
