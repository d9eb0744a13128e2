//! Ctrl-C and SIGTERM.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

/// The exit code of an interrupted command.
pub const INTERRUPTED: u8 = 130;

/// Whether a signal ends the process at once, as it does while there is nothing to lose.
static EXITS: LazyLock<Arc<AtomicBool>> = LazyLock::new(|| Arc::new(true.into()));

pub fn exit_on_any() -> io::Result<()> {
    let register =
        |signal| flag::register_conditional_shutdown(signal, INTERRUPTED.into(), EXITS.clone());
    [SIGINT, SIGTERM].into_iter().try_for_each(|signal| register(signal).map(drop))
}

/// From now on a signal only sets `interrupt`. A second Ctrl-C ends the process, but a second SIGTERM
/// does not, since launchers often send one to each of several targets.
pub fn pass_to(interrupt: &Arc<AtomicBool>) -> io::Result<()> {
    flag::register_conditional_shutdown(SIGINT, INTERRUPTED.into(), interrupt.clone())?;
    [SIGINT, SIGTERM]
        .into_iter()
        .try_for_each(|signal| flag::register(signal, interrupt.clone()).map(drop))?;
    EXITS.store(false, Ordering::Relaxed);
    Ok(())
}
