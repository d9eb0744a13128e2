//! Tensors that record a graph, its gradients, and its evaluation with candle ops.
//!
//! ```
//! use rushlight_autograd::{Tensor, grad};
//!
//! let x = Tensor::from_slice(&[1.0_f32, 2.0], &[2]);
//! let loss = (&x * &x).sum(..);
//! assert_eq!(grad(&loss, [&x])?[0].to_vec()?, [2.0, 4.0]);
//! # Ok::<(), rushlight_autograd::Error>(())
//! ```

#![forbid(unsafe_code)]

mod axes;
mod error;
mod eval;
mod functions;
mod grad;
pub mod graph;
mod index;
mod pointwise;
mod precision;
mod product;
pub mod random;
pub mod ranks;
mod reduce;
mod slot;
mod tensor;
mod variable;
mod views;

pub use axes::Axes;
pub use error::{Error, Result};
pub use eval::{Evaluator, Moment};
pub use grad::grad;
pub use precision::Precision;
pub use tensor::Tensor;
pub use variable::Variable;
