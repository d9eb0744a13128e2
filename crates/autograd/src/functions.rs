//! Pointwise functions that are made of the primitives. Slopes at corners are PyTorch's.

use std::f64::consts::FRAC_1_SQRT_2;

use crate::Tensor;

impl Tensor {
    /// `x²`.
    pub fn square(&self) -> Self {
        self * self
    }

    /// `x` to a fixed power. A negative `x` needs a whole one.
    pub fn pow(&self, power: f64) -> Self {
        match power {
            0.0 => Self::from(1.0).stretch(self.0.axes.clone()),
            1.0 => self.clone(),
            _ if power < 0.0 => 1.0 / self.pow(-power),
            _ if power % 2.0 == 0.0 => self.pow(power / 2.0).square(),
            _ if power % 2.0 == 1.0 => self.pow(power - 1.0) * self,
            // The rule for the logarithm would give NaN at 0.
            _ => (self.log() * power)
                .exp()
                .with_gradient(&[self], move |x, _, g| vec![g * x[0].pow(power - 1.0) * power]),
        }
    }

    /// -1, 0 or 1.
    pub fn sign(&self) -> Self {
        self.gt(0.0) - self.lt(0.0)
    }

    /// `|x|`.
    pub fn abs(&self) -> Self {
        self * self.sign()
    }

    /// `x`, held between two bounds.
    #[track_caller]
    pub fn clamp(&self, low: impl Into<Self>, high: impl Into<Self>) -> Self {
        let (low, high) = (low.into(), high.into());
        self.le(&low).select(low, self.ge(&high).select(high, self))
    }

    /// The larger of each pair. Ties share the gradient, and NaN wins.
    #[track_caller]
    pub fn maximum(&self, other: impl Into<Self>) -> Self {
        let other = other.into();
        self.gt(&other).select(self, other.gt(self).select(&other, self * 0.5 + &other * 0.5))
    }

    /// The smaller of each pair. Ties share the gradient, and NaN wins.
    #[track_caller]
    pub fn minimum(&self, other: impl Into<Self>) -> Self {
        -(-self).maximum(-other.into())
    }

    /// 1 where this is at least `other`, and 0 elsewhere.
    #[track_caller]
    pub fn ge(&self, other: impl Into<Self>) -> Self {
        let other = other.into();
        self.gt(&other) + self.eq(other)
    }

    /// 1 where this is at most `other`, and 0 elsewhere.
    #[track_caller]
    pub fn le(&self, other: impl Into<Self>) -> Self {
        other.into().ge(self)
    }

    /// 1 where this differs from `other`, and 0 elsewhere.
    #[track_caller]
    pub fn ne(&self, other: impl Into<Self>) -> Self {
        1.0 - self.eq(other)
    }

    /// `log(1 + x)`, accurate near 0.
    pub fn log1p(&self) -> Self {
        // The quotient undoes the rounding of the sum.
        let sum = self + 1.0;
        let corrected = sum.log() * self.eq(&sum - 1.0).select(1.0, self / (&sum - 1.0));
        sum.eq(1.0)
            .select(self, corrected)
            .with_gradient(&[self], |x, _, g| vec![g / (&x[0] + 1.0)])
    }

    /// `x Φ(x)`, where Φ is the normal distribution function.
    pub fn gelu(&self) -> Self {
        self * ((self * FRAC_1_SQRT_2).erf() * 0.5 + 0.5)
    }

    /// `x sigmoid(x)`.
    pub fn silu(&self) -> Self {
        self * self.sigmoid()
    }

    /// `x` above 0, and `slope x` elsewhere.
    pub fn leaky_relu(&self, slope: f64) -> Self {
        self.gt(0.0).select(self, self * slope)
    }

    /// `x` above 0, and `alpha (e^x - 1)` elsewhere.
    pub fn elu(&self, alpha: f64) -> Self {
        // The branch not taken must not overflow, or its zero gradient would be NaN.
        let positive = self.gt(0.0);
        positive.select(self, (positive.select(0.0, self).exp() - 1.0) * alpha)
    }

    /// The [`elu`](Self::elu) that keeps mean 0 and variance 1.
    pub fn selu(&self) -> Self {
        self.elu(1.673_263_242_354_377) * 1.050_700_987_355_480_5
    }

    /// `log(1 + e^x)`, without overflow.
    pub fn softplus(&self) -> Self {
        let value = self.relu() + (-self.abs()).exp().log1p();
        value.with_gradient(&[self], |x, _, g| vec![g * x[0].sigmoid()])
    }

    /// `x tanh(softplus(x))`.
    pub fn mish(&self) -> Self {
        self * self.softplus().tanh()
    }
}
