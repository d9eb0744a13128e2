//! Random data that repeats from run to run.

use rayon::prelude::*;
use rushlight_autograd::random::Key;

const VALUES_PER_TASK: usize = 1 << 16;

/// Numbers with mean 0 and deviation 1.
pub fn noise(count: usize, stream: u32) -> Vec<f32> {
    let mut values = vec![0.0; count];
    let tasks = values.par_chunks_mut(VALUES_PER_TASK).enumerate();
    tasks.for_each(|(task, values)| fill(values, task * VALUES_PER_TASK, stream));
    values
}

/// The same numbers from position `start` on, made by this thread alone.
pub fn fill(values: &mut [f32], start: usize, stream: u32) {
    let key = Key::new(0, 0, stream);
    for (position, value) in (start as u32..).zip(values) {
        *value = (key.uniform(position) - 0.5) * 12_f32.sqrt();
    }
}

/// Whole numbers below `limit`.
pub fn indices(count: usize, limit: usize, stream: u32) -> impl Iterator<Item = usize> {
    let key = Key::new(0, 0, stream);
    (0..count)
        .map(move |position| (f64::from(key.uniform(position as u32)) * limit as f64) as usize)
}
