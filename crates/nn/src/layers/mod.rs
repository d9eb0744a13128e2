//! The layers. Their parameters have PyTorch's names, shapes and starting distributions.

mod containers;
mod dropout;
mod embedding;
mod linear;
mod norm;

pub use containers::{Mlp, Residual, Sequential};
pub use dropout::Dropout;
pub use embedding::{Embedding, Periodic};
pub use linear::Linear;
pub use norm::{BatchNorm, LayerNorm, RmsNorm};

use rushlight_autograd::{Error, Tensor};

/// `x`, or an error if its last axis is not `width`: broadcasting would hide a width of 1.
#[track_caller]
fn of_width(layer: &'static str, x: &Tensor, width: usize) -> Tensor {
    match x.check().is_err() || x.shape().last() == Some(&width) {
        true => x.clone(),
        false => {
            Error::invalid(layer, format!("expected [..., {width}], not {:?}", x.shape())).into()
        }
    }
}
