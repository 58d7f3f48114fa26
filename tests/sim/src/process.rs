//! When a process may not call the driver: after a fork, and once the driver has shut down.

use std::io::Write;
use std::sync::Once;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use crate::status::{Result, Status};
use crate::thread;

static FORKED: AtomicBool = AtomicBool::new(false);
/// The thread that ran the driver's exit handler, or 0.
static EXITING: AtomicU64 = AtomicU64::new(0);

/// Stops the program where the real driver might crash, hang, or seem to work.
pub(crate) fn undefined(cause: &str) -> ! {
    let line = format!("gputime-sim: undefined behaviour: {cause}\n");
    let _ = std::io::stderr().write_all(line.as_bytes());
    std::process::abort()
}

/// Starts watching for forks and for exit, as the real driver does in `cuInit`.
pub(crate) fn watch() {
    #[cfg(unix)]
    extern "C" fn in_child() {
        FORKED.store(true, Relaxed);
    }
    extern "C" fn at_exit() {
        EXITING.store(thread::id(), Relaxed);
    }
    static WATCHING: Once = Once::new();
    // SAFETY: the handlers only store to atomics, and libc drops them if the library is unloaded.
    WATCHING.call_once(|| unsafe {
        #[cfg(unix)]
        libc::pthread_atfork(None, None, Some(in_child));
        libc::atexit(at_exit);
    });
}

/// Comes before the state's lock, which a forked child may have inherited in the locked state.
pub(crate) fn admit(function: &str) -> Result {
    if FORKED.load(Relaxed) {
        undefined(&format!("{function} was called in a forked child"));
    }
    match EXITING.load(Relaxed) {
        0 => Ok(()),
        exiting if exiting == thread::id() => {
            undefined(&format!("{function} was called by an exit handler after the driver's own"))
        }
        _ => Err(Status::DEINITIALIZED),
    }
}
