//! Overlaps the seconds that a GPU's kernels take to compile.

use rushlight_engine::Backend;

use crate::Result;

/// Does both at once for a GPU, and in turn on a CPU, where either could use all the cores.
pub fn beside<A, B: Send>(
    backend: &Backend,
    first: impl FnOnce() -> Result<A>,
    second: impl FnOnce() -> Result<B> + Send,
) -> Result<(A, B)> {
    if !backend.device().is_cuda() {
        return Ok((first()?, second()?));
    }
    std::thread::scope(|scope| {
        let second = scope.spawn(second);
        Ok((first()?, second.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?))
    })
}
