//! The primitives on one f32, without branches or calls, so that loops over them vectorise.
//!
//! Each is within 4 units in the last place, or for `sin` and `cos` within 2e-7.

use std::f32::consts::{FRAC_2_SQRT_PI, LN_2, LOG2_E, SQRT_2};

/// Adding this rounds a small f32 to a whole number, which then stands in the low bits.
const ROUNDER: f32 = 12_582_912.0;
/// What `LN_2` lacks of the true value.
const LN_2_REST: f32 = -1.904_654_2e-9;

/// Calls `$then!` with the closure of four floats that computes `$primitive`.
macro_rules! with_primitive {
    ($primitive:expr, $then:ident) => {{
        use rushlight_autograd::graph::Primitive::*;
        use $crate::cpu::math;
        match $primitive {
            Identity => $then!(|[a, ..]| a),
            Neg => $then!(|[a, ..]| -a),
            Floor => $then!(|[a, ..]| a.floor()),
            Sqrt => $then!(|[a, ..]| a.sqrt()),
            Exp => $then!(|[a, ..]| math::exp(a)),
            Log => $then!(|[a, ..]| math::log(a)),
            Sin => $then!(|[a, ..]| math::sin_after_quarter_turns(a, 0)),
            Cos => $then!(|[a, ..]| math::sin_after_quarter_turns(a, 1)),
            Tanh => $then!(|[a, ..]| math::tanh(a)),
            Sigmoid => $then!(|[a, ..]| 1.0 / (1.0 + math::exp(-a))),
            Erf => $then!(|[a, ..]| math::erf(a)),
            Relu => $then!(|[a, ..]| math::relu(a)),
            Add => $then!(|[a, b, ..]| a + b),
            Sub => $then!(|[a, b, ..]| a - b),
            Mul => $then!(|[a, b, ..]| a * b),
            Div => $then!(|[a, b, ..]| a / b),
            Greater => $then!(|[a, b, ..]| if a > b { 1.0 } else { 0.0 }),
            Equal => $then!(|[a, b, ..]| if a == b { 1.0 } else { 0.0 }),
            Select => $then!(|[a, b, c, _]| if a != 0.0 { b } else { c }),
        }
    }};
}
pub(super) use with_primitive;

/// `c[0] + c[1] x + c[2] x² + ...`
#[inline(always)]
fn polynomial<const N: usize>(x: f32, c: [f32; N]) -> f32 {
    let mut sum = c[N - 1];
    for power in (0..N - 1).rev() {
        sum = sum.mul_add(x, c[power]);
    }
    sum
}

/// `n` and `m` such that `e^x = 2^n (1 + m)`.
#[inline(always)]
fn split_exp(x: f32) -> (i32, f32) {
    let rounded = x.mul_add(LOG2_E, ROUNDER);
    let n = rounded - ROUNDER;
    let r = n.mul_add(-LN_2_REST, n.mul_add(-LN_2, x));
    let series = polynomial(r, [1. / 2., 1. / 6., 1. / 24., 1. / 120., 1. / 720., 1. / 5040.]);
    (rounded.to_bits().wrapping_sub(ROUNDER.to_bits()) as i32, (r * r).mul_add(series, r))
}

#[inline(always)]
fn power_of_two(n: i32) -> f32 {
    f32::from_bits((n.wrapping_add(127) << 23) as u32)
}

/// Keeps NaN, as `max` would not.
#[inline(always)]
pub fn relu(x: f32) -> f32 {
    if 0.0 > x { 0.0 } else { x }
}

#[inline(always)]
pub fn exp(x: f32) -> f32 {
    let (n, m) = split_exp(x.clamp(-104.0, 89.0));
    // In two factors, since 2^n alone may be out of range where the result is not.
    (1.0 + m) * power_of_two(n >> 1) * power_of_two(n - (n >> 1))
}

#[inline(always)]
pub fn tanh(x: f32) -> f32 {
    let (n, m) = split_exp((2.0 * x.abs()).clamp(0.0, 20.0));
    let exp_minus_one = m.mul_add(power_of_two(n), power_of_two(n) - 1.0);
    (exp_minus_one / (exp_minus_one + 2.0)).copysign(x)
}

#[inline(always)]
pub fn log(x: f32) -> f32 {
    // x = 2^n m with m within a factor √2 of 1, and log m = 2 atanh((m - 1) / (m + 1)).
    let n = x.to_bits().wrapping_sub((SQRT_2 / 2.0).to_bits()) as i32 >> 23;
    let m = f32::from_bits(x.to_bits().wrapping_sub((n << 23) as u32));
    let s = (m - 1.0) / (m + 1.0);
    let log_m = s * polynomial(s * s, [2., 2. / 3., 2. / 5., 2. / 7., 2. / 9.]);
    let ordinary = (n as f32).mul_add(LN_2, log_m);
    let special = if x == 0.0 {
        f32::NEG_INFINITY
    } else if x > 0.0 {
        x
    } else {
        f32::NAN
    };
    if (x > 0.0) & (x < f32::INFINITY) { ordinary } else { special }
}

#[inline(always)]
pub fn erf(x: f32) -> f32 {
    let series =
        [1., -1. / 3., 1. / 10., -1. / 42., 1. / 216., -1. / 1320., 1. / 9360., -1. / 75600.];
    let near = x * FRAC_2_SQRT_PI * polynomial(x * x, series);
    // Abramowitz and Stegun, formula 7.1.26.
    let t = 1.0 / x.abs().mul_add(0.327_591_1, 1.0);
    let tail =
        t * polynomial(t, [0.254_829_6, -0.284_496_72, 1.421_413_8, -1.453_152_1, 1.061_405_4]);
    let far = (-tail).mul_add(exp(-x * x), 1.0).copysign(x);
    if x.abs() < 0.75 { near } else { far }
}

/// `sin(x + turns π / 2)`. The reduction is in f64, which holds up to arguments of 1e15.
#[inline(always)]
pub fn sin_after_quarter_turns(x: f32, turns: u32) -> f32 {
    use std::f64::consts::{FRAC_2_PI, FRAC_PI_2};
    const WIDE_ROUNDER: f64 = 6_755_399_441_055_744.0;
    const FRAC_PI_2_REST: f64 = 6.123_233_995_736_766e-17;

    let rounded = f64::from(x).mul_add(FRAC_2_PI, WIDE_ROUNDER);
    let n = rounded - WIDE_ROUNDER;
    let r = (n.mul_add(-FRAC_PI_2_REST, n.mul_add(-FRAC_PI_2, x.into())) as f32).clamp(-1.0, 1.0);
    let sin = r * polynomial(r * r, [1., -1. / 6., 1. / 120., -1. / 5040., 1. / 362_880.]);
    let cos = polynomial(r * r, [1., -1. / 2., 1. / 24., -1. / 720., 1. / 40320.]);
    let quarter = (rounded.to_bits() as u32).wrapping_add(turns);
    let magnitude = if quarter & 1 == 0 { sin } else { cos };
    f32::from_bits(magnitude.to_bits() ^ ((quarter & 2) << 30))
}

/// The nearest float whose low `dropped` bits are clear, with ties to even.
#[inline(always)]
pub fn round(x: f32, dropped: u32) -> f32 {
    let (bits, low) = (x.to_bits(), (1 << dropped) - 1);
    let rounded = bits.wrapping_add(low / 2 + ((bits >> dropped) & 1)) & !low;
    if x.is_nan() { x } else { f32::from_bits(rounded) }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Normal floats of every size and both signs, and the special values.
    fn samples() -> impl Iterator<Item = f32> {
        let positive = (f32::MIN_POSITIVE.to_bits()..f32::MAX.to_bits()).step_by(4099);
        let special = [0.0, 1.0, f32::INFINITY, f32::NAN];
        positive.map(f32::from_bits).chain(special).flat_map(|x| [x, -x])
    }

    fn assert_within(ours: fn(f32) -> f32, exact: fn(f64) -> f64, floor: f32, limit: f32) {
        for x in samples().filter(|x| !x.is_finite() || x.abs() <= limit) {
            let (got, want) = (ours(x), exact(x.into()) as f32);
            let close = (got - want).abs() <= (4.0 * f32::EPSILON * want.abs()).max(floor);
            assert!(
                close || got == want || (got.is_nan() && want.is_nan()),
                "{x}: {got}, not {want}"
            );
        }
    }

    #[test]
    fn functions_keep_their_stated_accuracy() {
        assert_within(exp, f64::exp, f32::MIN_POSITIVE, f32::MAX);
        assert_within(log, f64::ln, 0.0, f32::MAX);
        assert_within(tanh, f64::tanh, 0.0, f32::MAX);
        assert_within(erf, libm::erf, 0.0, f32::MAX);
        assert_within(|x| sin_after_quarter_turns(x, 0), f64::sin, 2e-7, 1e15);
        assert_within(|x| sin_after_quarter_turns(x, 1), f64::cos, 2e-7, 1e15);
    }

    #[test]
    fn rounding_breaks_ties_to_even() {
        assert_eq!([257.0, 259.0, 257.5].map(|x| round(x, 16)), [256.0, 260.0, 258.0]);
    }
}
