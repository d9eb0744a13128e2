//! The answer that a trial must give.

use candle_core::{DType, Tensor as Data};
use rushlight_autograd::Precision;
use rushlight_train::Result;

use crate::random::indices;

/// Some elements of the right answer, worked out on the host in f64.
pub struct Reference {
    /// Row-major, or none if the answer's elements are to be added up.
    positions: Option<Vec<u32>>,
    values: Vec<f64>,
    /// What errors are a share of.
    scale: f64,
    pub tolerance: f64,
}

impl Reference {
    /// The first and last of `len` elements, and so many `others` at random.
    pub fn sampled(len: usize, others: usize, element: impl Fn(usize) -> f64) -> Self {
        let positions: Vec<_> = indices(others, len, u32::MAX).chain([0, len - 1]).collect();
        let values: Vec<_> = positions.iter().map(|&position| element(position)).collect();
        let scale = values.iter().fold(f64::MIN_POSITIVE, |most, value| value.abs().max(most));
        let positions = Some(positions.into_iter().map(|position| position as u32).collect());
        Self { positions, values, scale, tolerance: 1e-5 }
    }

    /// A whole number, which must be met exactly.
    pub fn exact(value: usize) -> Self {
        Self { positions: Some(vec![0]), values: vec![value as f64], scale: 1.0, tolerance: 0.0 }
    }

    /// The sum of terms of deviation 1, which may come in parts. The tolerance allows for a serial
    /// f32 loop, whose error grows with the root of its length.
    pub fn sum(terms: &[f32]) -> Self {
        let (total, root) =
            (terms.iter().map(|&x| f64::from(x)).sum(), (terms.len() as f64).sqrt());
        Self { positions: None, values: vec![total], scale: root, tolerance: 1e-5 + 1e-7 * root }
    }

    /// For an answer made of products at this precision.
    pub fn rounded_to(self, precision: Precision) -> Self {
        Self { tolerance: if precision == Precision::F32 { 1e-4 } else { 2e-2 }, ..self }
    }

    /// The largest error, as a share of the answer's size. NaN counts as infinite.
    pub fn error(&self, answer: &Data) -> Result<f64> {
        let widened = |values: Data| -> Result<Vec<f64>> {
            Ok(values.to_dtype(DType::F32)?.to_vec1::<f32>()?.into_iter().map(f64::from).collect())
        };
        let answer = answer.flatten_all()?;
        let given = match &self.positions {
            Some(at) => widened(answer.index_select(&Data::new(&at[..], answer.device())?, 0)?)?,
            None => vec![widened(answer)?.iter().sum()],
        };
        let errors = given.iter().zip(&self.values).map(|(given, right)| (given - right).abs());
        Ok(errors.map(|error| error.min(f64::INFINITY)).fold(0.0, f64::max) / self.scale)
    }
}

#[cfg(test)]
mod tests {
    use candle_core::Device;

    use super::*;

    #[test]
    fn a_wrong_end_or_a_nan_is_an_error() {
        let reference = Reference::sampled(4, 2, |position| position as f64 + 1.0);
        let error = |x: [f32; 4]| reference.error(&Data::new(&x, &Device::Cpu).unwrap()).unwrap();
        assert_eq!(error([1.0, 2.0, 3.0, 4.0]), 0.0);
        assert_eq!(error([1.0, 2.0, 3.0, 5.0]), 0.25);
        assert_eq!(error([f32::NAN, 2.0, 3.0, 4.0]), f64::INFINITY);
    }
}
