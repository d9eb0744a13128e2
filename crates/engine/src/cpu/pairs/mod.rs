//! bf16 operands, two to an element, for processors that multiply and add such pairs at twice the
//! rate of f32. A matrix of pairs lies like any other, and products treat it as one of half the depth.

#[cfg(target_arch = "x86_64")]
mod x86;

/// Intel's have the instructions too, but run them at half the rate of f32.
pub fn has_instructions() -> bool {
    #[cfg(target_arch = "x86_64")]
    return is_x86_feature_detected!("avx512bf16")
        && pulp::x86::V4::is_available()
        && x86::is_amd();
    #[cfg(not(target_arch = "x86_64"))]
    false
}

/// The sum of the two numbers in an element.
#[inline(always)]
pub fn total(pair: f32) -> f32 {
    f32::from_bits(pair.to_bits() << 16) + f32::from_bits(pair.to_bits() & 0xffff_0000)
}

#[cfg(target_arch = "x86_64")]
pub use x86::{multiply, multiply_adds, store_column_pairs, store_row_pairs};
