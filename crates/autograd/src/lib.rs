//! Tensors that record a graph, its gradients, and its evaluation with candle ops.
//!
//! ```
//! use rushlight_autograd::{Tensor, grad};
//!
//! let x = Tensor::from_slice(&[1.0_f32, 2.0], &[2]);
//! let loss = (&x * &x).sum_all();
//! assert_eq!(grad(&loss, [&x])?[0].to_vec()?, [2.0, 4.0]);
//! # Ok::<(), rushlight_autograd::Error>(())
//! ```

#![forbid(unsafe_code)]

mod error;
mod eval;
mod grad;
pub mod graph;
mod pointwise;
mod precision;
pub mod random;
mod shaping;
mod slot;
mod tensor;
mod variable;

pub use error::{Error, Result};
pub use eval::{Evaluator, Moment};
pub use grad::grad;
pub use precision::Precision;
pub use tensor::Tensor;
pub use variable::Variable;
