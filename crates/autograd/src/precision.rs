//! How finely matrix products see their operands.

use std::fmt;

/// What the operands of matrix products are rounded to. Sums, weights and all other ops stay f32.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Precision {
    /// 24 significant bits: no rounding.
    #[default]
    F32,
    /// 11 significant bits.
    Tf32,
    /// 8 significant bits.
    Bf16,
}

impl Precision {
    /// From the finest to the coarsest.
    pub const ALL: [Self; 3] = [Self::F32, Self::Tf32, Self::Bf16];

    /// How many of an f32's low bits the rounding clears.
    pub fn dropped_bits(self) -> u32 {
        match self {
            Self::F32 => 0,
            Self::Tf32 => 13,
            Self::Bf16 => 16,
        }
    }
}

impl fmt::Display for Precision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::F32 => "f32",
            Self::Tf32 => "tf32",
            Self::Bf16 => "bf16",
        })
    }
}
