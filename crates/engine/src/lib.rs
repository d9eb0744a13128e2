//! Compiles a graph into a step, and replays it on a device.
//!
//! The engine knows ops, shapes and batch axes. It knows no layer, optimiser or file format.

mod backend;
#[allow(unsafe_code)]
mod cpu;
#[cfg(feature = "cuda")]
#[allow(unsafe_code)]
mod cuda;
mod devices;
mod error;
mod fused;
mod graph;
mod order;
mod plan;
pub mod probe;
mod runner;
mod step;
mod streaming;
mod unfused;

pub use backend::{Backend, Executor};
#[cfg(feature = "cuda")]
#[doc(hidden)]
pub use cuda::compile_without_device;
pub use devices::{DeviceChoice, DeviceInfo, check_host_memory, cores, devices, free_host_memory};
pub use error::{Error, Result};
pub use order::Order;
pub use step::{Inputs, Step, Updates};

/// A panic elsewhere leaves what these locks guard as usable as it was.
fn lock<T: ?Sized>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
