//! The primitive functions of each element, and the arithmetic operators, with NumPy broadcasting.

use std::ops;

use crate::graph::{Axis, Op, Primitive};
use crate::{Tensor, Variable};

macro_rules! unary {
    ($($(#[$doc:meta])* $method:ident => $primitive:ident,)*) => {$(
        $(#[$doc])*
        pub fn $method(&self) -> Self {
            Self::pointwise(stringify!($method), Primitive::$primitive, &[self])
        }
    )*};
}

impl Tensor {
    unary! {
        /// The largest whole number that is not greater.
        floor => Floor,
        /// The square root.
        sqrt => Sqrt,
        /// `e^x`.
        exp => Exp,
        /// The natural logarithm.
        log => Log,
        /// The sine of radians.
        sin => Sin,
        /// The cosine of radians.
        cos => Cos,
        /// The hyperbolic tangent.
        tanh => Tanh,
        /// `1 / (1 + e^-x)`.
        sigmoid => Sigmoid,
        /// The error function.
        erf => Erf,
        /// `max(x, 0)`. NaN stays NaN, so that divergence shows, and the slope at 0 is 0.
        relu => Relu,
    }

    /// 1 where this is greater than `other`, and 0 elsewhere.
    #[track_caller]
    pub fn gt(&self, other: impl Into<Self>) -> Self {
        Self::pointwise("gt", Primitive::Greater, &[self, &other.into()])
    }

    /// 1 where this is less than `other`, and 0 elsewhere.
    #[track_caller]
    pub fn lt(&self, other: impl Into<Self>) -> Self {
        Self::pointwise("lt", Primitive::Greater, &[&other.into(), self])
    }

    /// 1 where this equals `other`, and 0 elsewhere.
    #[track_caller]
    pub fn eq(&self, other: impl Into<Self>) -> Self {
        Self::pointwise("eq", Primitive::Equal, &[self, &other.into()])
    }

    /// `then` where this is not 0, and `otherwise` elsewhere: `torch.where`.
    #[doc(alias = "where")]
    #[track_caller]
    pub fn select(&self, then: impl Into<Self>, otherwise: impl Into<Self>) -> Self {
        Self::pointwise("select", Primitive::Select, &[self, &then.into(), &otherwise.into()])
    }

    #[track_caller]
    fn pointwise(name: &'static str, primitive: Primitive, inputs: &[&Self]) -> Self {
        match broadcast(inputs.iter().map(|input| &input.0.axes[..])) {
            Some(axes) => Self::record(Op::Pointwise(primitive), inputs, axes),
            None => {
                let shapes: Vec<_> = inputs.iter().map(|x| format!("{:?}", x.shape())).collect();
                let reason = format!("{} do not broadcast together", shapes.join(" and "));
                Self::reject(name, inputs, reason)
            }
        }
    }
}

/// The axes that all of `shapes` stretch to, lined up from the right.
pub(crate) fn broadcast<'a>(shapes: impl IntoIterator<Item = &'a [Axis]>) -> Option<Vec<Axis>> {
    let mut reversed: Vec<Axis> = Vec::new();
    for shape in shapes {
        reversed.resize(reversed.len().max(shape.len()), Axis::fixed(1));
        for (common, axis) in reversed.iter_mut().zip(shape.iter().rev()) {
            match (common.size, axis.size) {
                (a, b) if a == b => common.batch |= axis.batch,
                (1, _) => *common = *axis,
                (_, 1) => {}
                _ => return None,
            }
        }
    }
    reversed.reverse();
    Some(reversed)
}

macro_rules! operators {
    ($($left:ty),*) => {$(
        operators!($left: Add add, Sub sub, Mul mul, Div div);

        impl ops::Neg for $left {
            type Output = Tensor;

            fn neg(self) -> Tensor {
                Tensor::pointwise("neg", Primitive::Neg, &[&self])
            }
        }
    )*};
    ($left:ty: $($operator:ident $method:ident),*) => {$(
        impl<Right: Into<Tensor>> ops::$operator<Right> for $left {
            type Output = Tensor;

            #[track_caller]
            fn $method(self, right: Right) -> Tensor {
                let primitive = Primitive::$operator;
                Tensor::pointwise(stringify!($method), primitive, &[&self, &right.into()])
            }
        }

        impl ops::$operator<$left> for f64 {
            type Output = Tensor;

            fn $method(self, right: $left) -> Tensor {
                Tensor::from(self).$method(right)
            }
        }
    )*};
}

operators!(Tensor, &Tensor, &Variable);
