//! From files to typed columns to features. This crate knows no model.
//!
//! A [`Source`] reads [`Samples`]. An [`Encoding`] is fitted to the training samples once, is
//! stored with the model, and from then on turns any samples into numbers the same way.

#![forbid(unsafe_code)]

mod arrays;
mod cell;
mod cells;
mod column;
mod encoding;
mod error;
mod feature;
mod file;
mod habits;
mod idx;
mod moment;
mod npz;
mod number;
#[cfg(feature = "parquet")]
mod parquet;
mod raw;
mod sample;
mod samples;
mod scaling;
mod schema;
mod source;
mod spellings;
mod stream;
mod survey;
mod table;
mod target;
mod text;
mod weights;

pub use encoding::{Choices, Encoding, Features, Labelled, Outcome};
pub use error::{Error, Result};
pub use habits::Habits;
pub use moment::DateOrder;
pub use number::{Decimal, Notation};
#[cfg(feature = "parquet")]
pub use parquet::is_catching_panics;
pub use raw::RawInput;
pub use samples::{Samples, TableView, Values};
pub use scaling::Scaling;
pub use schema::{ColumnInfo, Use};
pub use source::Source;
pub use survey::Kind;
pub use target::{Target, Task};
pub use text::{Precedent, Reading};
