//! Tests of the whole product. With the `cuda` feature they run on the GPU as well as the CPU.

mod agreement;
mod bad_input;
mod command;
mod commands;
mod devices;
mod download;
#[cfg(unix)]
mod failures;
mod files;
mod formats;
#[cfg(feature = "cuda")]
mod kernels;
mod members;
mod network;
mod ops;
mod optimizers;
mod pytorch;
mod random_graphs;
#[cfg(all(unix, feature = "mpi"))]
mod ranks;
mod recipe;
#[cfg(unix)]
mod resume;
mod shares;
mod steps;
mod stored;
mod streams;
mod support;
mod tables;
mod training;
