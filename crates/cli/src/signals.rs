//! Ctrl-C and SIGTERM.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

/// The exit code of an interrupted command.
pub const INTERRUPTED: u8 = 130;
const GRACE: Duration = Duration::from_secs(1);

/// Whether a signal ends the process at once, as it does while there is nothing to lose.
static EXITS: LazyLock<Arc<AtomicBool>> = LazyLock::new(|| Arc::new(true.into()));

pub fn exit_on_any() -> io::Result<()> {
    let register =
        |signal| flag::register_conditional_shutdown(signal, INTERRUPTED.into(), EXITS.clone());
    [SIGINT, SIGTERM].into_iter().try_for_each(|signal| register(signal).map(drop))
}

/// Undoes [`pass_to`].
pub fn exit_again() {
    EXITS.store(true, Ordering::Relaxed);
}

pub fn is_interruption(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(rushlight_train::Error::Interrupted))
}

/// From now on a signal only sets `interrupt`, until a second has passed since the first: launchers
/// often send one to the process and another to its group. After that, Ctrl-C ends the process.
pub fn pass_to(interrupt: &Arc<AtomicBool>) -> io::Result<()> {
    let (interrupt, is_overdue) = (interrupt.clone(), Arc::new(AtomicBool::new(false)));
    flag::register_conditional_shutdown(SIGINT, INTERRUPTED.into(), is_overdue.clone())?;
    [SIGINT, SIGTERM]
        .into_iter()
        .try_for_each(|signal| flag::register(signal, interrupt.clone()).map(drop))?;
    EXITS.store(false, Ordering::Relaxed);
    std::thread::spawn(move || {
        while !interrupt.load(Ordering::Relaxed) {
            std::thread::sleep(GRACE / 4);
        }
        std::thread::sleep(GRACE);
        is_overdue.store(true, Ordering::Relaxed);
    });
    Ok(())
}
