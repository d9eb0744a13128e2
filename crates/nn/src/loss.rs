//! Losses: scalars that are means over the rows of a batch.

use rushlight_autograd::{Error, Tensor};

/// The mean of `-log softmax(logits)[label]`, for `[rows, classes]` logits and `[rows]` labels.
///
/// A label that is not one of the classes makes the loss NaN.
#[track_caller]
pub fn cross_entropy(logits: &Tensor, labels: &Tensor) -> Tensor {
    let (rows, classes) = match (logits.shape(), labels.shape()) {
        (&[rows, classes], &[same]) if rows == same => (rows, classes),
        _ => return mismatch("cross_entropy", logits, labels, "[rows, classes] and [rows]"),
    };
    let shifted = logits - logits.max(&[1]).detach();
    let is_label = labels.reshape(&[rows, 1]).eq(Tensor::arange(classes));
    let chosen = is_label.select(&shifted, 0.0).sum(&[1]);
    let known = labels.gt(-1.0) * labels.lt(classes as f64);
    let losses = shifted.exp().sum(&[1]).log() - chosen;
    known.reshape(&[rows, 1]).select(losses, f64::NAN).mean_all()
}

/// The mean of `(prediction - target)²`. The shapes must be equal: broadcasting `[rows, 1]`
/// against `[rows]` would quietly compare every row with every other.
#[track_caller]
pub fn mse(prediction: &Tensor, target: &Tensor) -> Tensor {
    if prediction.shape() != target.shape() {
        return mismatch("mse", prediction, target, "equal shapes");
    }
    (prediction - target).square().mean_all()
}

#[track_caller]
fn mismatch(op: &'static str, a: &Tensor, b: &Tensor, expected: &str) -> Tensor {
    let reason = format!("expected {expected}, not {:?} and {:?}", a.shape(), b.shape());
    a.check().and(b.check()).err().unwrap_or(Error::invalid(op, reason)).into()
}
