//! The functions between layers.

use rushlight_autograd::Tensor;

use crate::{Module, Pass};

macro_rules! activations {
    ($($(#[$doc:meta])* $variant:ident, $name:literal: $function:expr;)*) => {
        /// A pointwise function as a layer, with PyTorch's default settings.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum Activation {
            $($(#[$doc])* $variant,)*
        }

        impl Activation {
            /// Every activation.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The name that flags and model files use.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }

        impl Module for Activation {
            fn forward(&self, x: &Tensor, _: &mut Pass) -> Tensor {
                match self {
                    $(Self::$variant => $function(x),)*
                }
            }
        }
    };
}

activations! {
    /// [`Tensor::relu`].
    Relu, "relu": Tensor::relu;
    /// [`Tensor::leaky_relu`] with slope 0.01.
    LeakyRelu, "leaky-relu": |x| Tensor::leaky_relu(x, 0.01);
    /// [`Tensor::elu`] with alpha 1.
    Elu, "elu": |x| Tensor::elu(x, 1.0);
    /// [`Tensor::selu`].
    Selu, "selu": Tensor::selu;
    /// [`Tensor::gelu`].
    Gelu, "gelu": Tensor::gelu;
    /// [`Tensor::silu`].
    Silu, "silu": Tensor::silu;
    /// [`Tensor::mish`].
    Mish, "mish": Tensor::mish;
    /// [`Tensor::softplus`].
    Softplus, "softplus": Tensor::softplus;
    /// [`Tensor::tanh`].
    Tanh, "tanh": Tensor::tanh;
    /// [`Tensor::sigmoid`].
    Sigmoid, "sigmoid": Tensor::sigmoid;
    /// [`Tensor::sin`].
    Sine, "sine": Tensor::sin;
}

impl Activation {
    /// The activation with this [`name`](Self::name).
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|activation| activation.name() == name)
    }
}
