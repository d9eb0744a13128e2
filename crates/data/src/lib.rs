//! From files to typed columns to features. This crate knows no model.
//!
//! A [`Source`] reads [`Samples`]. An [`Encoding`] is fitted to the training samples once, is
//! stored with the model, and from then on turns any samples into numbers the same way.

#![forbid(unsafe_code)]

mod cell;
mod encoding;
mod error;
mod feature;
mod file;
mod idx;
mod npz;
mod samples;
mod scaling;
mod source;
mod target;
mod text;

pub use encoding::{Choices, Encoding, Features, Labelled};
pub use error::{Error, Result};
pub use samples::{Samples, Values};
pub use scaling::Scaling;
pub use source::Source;
pub use target::{Target, Task};
pub use text::Reading;
