//! Losses: scalars that are means over a batch.
//!
//! A prediction and its target must have one shape. Broadcasting `[rows, 1]` against `[rows]`
//! would quietly compare every row with every other.

use rushlight_autograd::{Error, Tensor};

/// The mean of `-log softmax(logits)[label]`, for `[rows, classes]` logits and `[rows]` labels.
///
/// A label that is not one of the classes makes the loss NaN.
#[track_caller]
pub fn cross_entropy(logits: &Tensor, labels: &Tensor) -> Tensor {
    CrossEntropy::default().of(logits, labels)
}

/// [`cross_entropy`] with options. With weights, the mean is a weighted one, as in PyTorch.
#[derive(Clone, Debug, Default)]
pub struct CrossEntropy {
    /// The share of each label that is spread evenly over all classes.
    pub smoothing: f64,
    /// `[classes]`.
    pub class_weights: Option<Tensor>,
    /// `[rows]`.
    pub row_weights: Option<Tensor>,
}

impl CrossEntropy {
    /// The loss of `[rows, classes]` logits against `[rows]` labels.
    #[track_caller]
    pub fn of(&self, logits: &Tensor, labels: &Tensor) -> Tensor {
        let losses = self.of_each_row(logits, labels);
        let of_classes = self.class_weights.as_ref().map(|x| x.lookup(&labels.unsqueeze(1)));
        let weights =
            of_classes.into_iter().chain(self.row_weights.as_ref().map(|x| x.unsqueeze(1)));
        weights
            .reduce(|a, b| a * b)
            .map_or(losses.mean(..), |weight| losses.sum(..) / weight.sum(..))
    }

    /// The `[rows, 1]` losses before their mean, each times its weights.
    #[track_caller]
    pub fn of_each_row(&self, logits: &Tensor, labels: &Tensor) -> Tensor {
        const OP: &str = "cross_entropy";
        let (rows, classes) = match (logits.shape(), labels.shape()) {
            (&[rows, classes], &[same]) if rows == same => (rows, classes),
            _ => return mismatch(OP, logits, labels, "[rows, classes] and [rows]"),
        };
        for (weights, size) in [(&self.class_weights, classes), (&self.row_weights, rows)] {
            if let Some(weights) = weights.as_ref().filter(|weights| weights.shape() != [size]) {
                return mismatch(OP, logits, weights, "logits, and a weight for each class or row");
            }
        }
        if !(0.0..=1.0).contains(&self.smoothing) {
            return Error::invalid(
                OP,
                format!("the smoothing {} is not in [0, 1]", self.smoothing),
            )
            .into();
        }

        let shifted = logits - logits.max_keepdim(1).detach();
        let log_total = shifted.exp().sum_keepdim(1).log();
        let labels = labels.unsqueeze(1);
        let weight = self.class_weights.as_ref().map(|weights| weights.lookup(&labels));
        let mut losses = weigh(&log_total - shifted.gather(1, &labels), weight.as_ref());
        if self.smoothing > 0.0 {
            let spread = weigh(log_total - shifted, self.class_weights.as_ref()).mean_keepdim(1);
            losses = losses * (1.0 - self.smoothing) + spread * self.smoothing;
        }
        weigh(losses, self.row_weights.as_ref().map(|weights| weights.unsqueeze(1)).as_ref())
    }
}

fn weigh(values: Tensor, weights: Option<&Tensor>) -> Tensor {
    weights.into_iter().fold(values, |values, weights| values * weights)
}

/// The mean of `-t log sigmoid(x) - (1 - t) log sigmoid(-x)`, without overflow.
#[track_caller]
pub fn binary_cross_entropy(logits: &Tensor, targets: &Tensor) -> Tensor {
    mean_of("binary_cross_entropy", logits, targets, |x, t| x.softplus() - x * t)
}

/// The mean of `(prediction - target)²`.
#[track_caller]
pub fn mse(prediction: &Tensor, target: &Tensor) -> Tensor {
    mean_of("mse", prediction, target, |x, t| (x - t).square())
}

/// The mean of `|prediction - target|`.
#[track_caller]
pub fn mae(prediction: &Tensor, target: &Tensor) -> Tensor {
    mean_of("mae", prediction, target, |x, t| (x - t).abs())
}

/// The mean of `e² / 2` for errors `e` within `delta`, and of `delta (|e| - delta / 2)` beyond.
#[track_caller]
pub fn huber(prediction: &Tensor, target: &Tensor, delta: f64) -> Tensor {
    mean_of("huber", prediction, target, |x, t| huber_of_each(&(x - t), delta))
}

/// The terms of which [`huber`] is the mean.
pub fn huber_of_each(errors: &Tensor, delta: f64) -> Tensor {
    let within = errors.clamp(-delta, delta);
    &within * (errors - &within * 0.5)
}

/// The pinball loss, which is least when a share `level` of the targets lie below the prediction.
#[track_caller]
pub fn quantile(prediction: &Tensor, target: &Tensor, level: f64) -> Tensor {
    mean_of("quantile", prediction, target, |x, t| (t - x) * (level - t.lt(x)))
}

#[track_caller]
fn mean_of(
    op: &'static str,
    a: &Tensor,
    b: &Tensor,
    each: impl Fn(&Tensor, &Tensor) -> Tensor,
) -> Tensor {
    if a.shape() == b.shape() { each(a, b).mean(..) } else { mismatch(op, a, b, "equal shapes") }
}

#[track_caller]
fn mismatch(op: &'static str, a: &Tensor, b: &Tensor, expected: &str) -> Tensor {
    let reason = format!("expected {expected}, not {:?} and {:?}", a.shape(), b.shape());
    a.check().and(b.check()).err().unwrap_or(Error::invalid(op, reason)).into()
}
