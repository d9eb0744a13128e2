//! Counter-based randomness: each number is a pure function of seed, step, stream and position.
//!
//! Nothing is consumed, so any thread or device can make any part of a mask, in any order.

/// One sequence of random numbers.
#[derive(Clone, Copy, Debug)]
pub struct Key(u64);

impl Key {
    /// The sequence for one use (`stream`) in one step of the run with this seed.
    pub fn new(seed: u64, step: u64, stream: u32) -> Self {
        Self(scramble(scramble(scramble(seed) ^ step) ^ u64::from(stream)))
    }

    /// The number at `position`, uniform in [0, 1). It uses 32-bit arithmetic alone, to vectorise.
    #[inline(always)]
    pub fn uniform(self, position: u32) -> f32 {
        // Wellons's lowbias32 hash, with half of the key added before each of its two rounds.
        let mut x = position.wrapping_add(self.0 as u32);
        x = (x ^ (x >> 16)).wrapping_mul(0x7feb_352d).wrapping_add((self.0 >> 32) as u32);
        x = (x ^ (x >> 15)).wrapping_mul(0x846c_a68b);
        ((x ^ (x >> 16)) >> 8) as i32 as f32 / (1 << 24) as f32
    }

    /// Puts `items` in a uniformly random order.
    pub fn shuffle<T>(self, items: &mut [T]) {
        for last in 1..items.len() {
            let draw = u128::from(scramble(self.0 ^ last as u64));
            items.swap(last, ((draw * (last as u128 + 1)) >> 64) as usize);
        }
    }
}

/// One round of SplitMix64.
fn scramble(x: u64) -> u64 {
    let x = x.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let x = (x ^ (x >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let x = (x ^ (x >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ (x >> 31)
}
