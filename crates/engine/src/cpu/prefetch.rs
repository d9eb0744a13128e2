//! Asks for memory before it is needed, so that waiting for it overlaps arithmetic.

use super::memory::LINE;

const MOST_REGIONS: usize = 6;

/// Starts to bring a line into the L2 cache. Any address will do.
#[inline(always)]
pub fn prefetch(address: *const f32) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch reads nothing, and cannot fault.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T1>(address.cast());
    }
    let _ = address;
}

/// What a thread will need after the product that it is on, which asks for a line with each term.
#[derive(Clone, Copy, Default)]
pub struct Upcoming {
    /// The address of each region, and the floats that it has left.
    regions: [(usize, usize); MOST_REGIONS],
    count: usize,
}

impl Upcoming {
    /// The last region to be added is the first to be fetched.
    #[inline(always)]
    pub fn add(&mut self, start: *const f32, floats: usize) {
        if let Some(region) = self.regions.get_mut(self.count) {
            *region = (start.addr(), floats);
            self.count += 1;
        }
    }

    /// The start of the next so many lines, if any are left.
    #[inline(always)]
    pub fn take(&mut self, lines: usize) -> Option<*const f32> {
        let (address, floats) = &mut self.regions[self.count.checked_sub(1)?];
        let start = std::ptr::without_provenance(*address);
        *address += lines * LINE * size_of::<f32>();
        *floats = floats.saturating_sub(lines * LINE);
        self.count -= usize::from(*floats == 0);
        Some(start)
    }
}
