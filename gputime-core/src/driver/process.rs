//! Keeps our driver calls out of a process that is exiting, or is a forked child.

use std::sync::Once;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU8};
use std::time::{Duration, Instant};

use crate::base::settings;

const RUNNING: u8 = 0;
const EXITING: u8 = 1;
const FORKED: u8 = 2;

/// How long an exit waits for the collector to leave the driver. Releasing a context is slow.
const EXIT_PATIENCE: Duration = Duration::from_secs(5);

static STATE: AtomicU8 = AtomicU8::new(RUNNING);
static COLLECTOR_IN_DRIVER: AtomicBool = AtomicBool::new(false);

#[inline]
pub(crate) fn may_call_driver() -> bool {
    STATE.load(Relaxed) == RUNNING
}

/// A forked child has no collector, and any of our locks may be held for ever.
#[inline]
pub(crate) fn is_forked_child() -> bool {
    STATE.load(Relaxed) == FORKED
}

/// Call before the collector starts.
pub(crate) fn watch_for_fork() {
    extern "C" fn in_child() {
        STATE.store(FORKED, Relaxed);
        settings::switch_off();
    }
    on_fork(in_child);
}

/// `in_child` may only use atomics.
pub(super) fn on_fork(in_child: extern "C" fn()) {
    // SAFETY: the handler is a plain function, and atomics are allowed after a fork.
    unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
}

/// Call once the driver is initialised: exit handlers run newest first, so ours precedes its own.
pub(crate) fn watch_for_exit() {
    extern "C" fn at_exit() {
        if STATE.compare_exchange(RUNNING, EXITING, SeqCst, SeqCst).is_ok() {
            let began = Instant::now();
            while COLLECTOR_IN_DRIVER.load(SeqCst) && began.elapsed() < EXIT_PATIENCE {
                std::thread::sleep(Duration::from_micros(100));
            }
        }
    }
    static REGISTERED: Once = Once::new();
    // SAFETY: the handler is a plain function that does not unwind.
    REGISTERED.call_once(|| _ = unsafe { libc::atexit(at_exit) });
}

/// Runs the collector's driver calls, holding up any exit until they are done.
pub(crate) fn unless_exiting(work: impl FnOnce()) {
    struct Leave;
    impl Drop for Leave {
        fn drop(&mut self) {
            COLLECTOR_IN_DRIVER.store(false, SeqCst);
        }
    }
    COLLECTOR_IN_DRIVER.store(true, SeqCst);
    let _leave = Leave;
    if STATE.load(SeqCst) == RUNNING {
        work();
    }
}
