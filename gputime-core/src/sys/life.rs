//! Tells of an exit, and keeps our driver calls out of a process that is exiting, or is a forked child.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU8, AtomicUsize};
use std::sync::{Once, OnceLock};
use std::time::{Duration, Instant};

const RUNNING: u8 = 0;
const EXITING: u8 = 1;
const FORKED: u8 = 2;

/// How long an exit waits for the collector to leave the driver. Releasing a context is slow.
const EXIT_PATIENCE: Duration = Duration::from_secs(5);

static STATE: AtomicU8 = AtomicU8::new(RUNNING);
/// How many threads are inside [`unless_exiting`].
static IN_DRIVER: AtomicUsize = AtomicUsize::new(0);
static LAST_WORDS: OnceLock<fn()> = OnceLock::new();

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
    }
    super::on_fork(in_child);
}

extern "C" fn at_exit() {
    let has_threads = may_call_driver() && !super::platform::is_last_thread();
    if let Some(last_words) = LAST_WORDS.get().filter(|_| has_threads) {
        last_words();
    }
    if STATE.compare_exchange(RUNNING, EXITING, SeqCst, SeqCst).is_ok() && has_threads {
        let began = Instant::now();
        while IN_DRIVER.load(SeqCst) > 0 && began.elapsed() < EXIT_PATIENCE {
            std::thread::sleep(Duration::from_micros(100));
        }
    }
}

/// Has an exit call `last_words` once, while the collector may still call the driver. It must not unwind.
pub(crate) fn before_exit(last_words: fn()) {
    if LAST_WORDS.set(last_words).is_ok() {
        // SAFETY: the handler is a plain function that does not unwind.
        unsafe { libc::atexit(at_exit) };
    }
}

/// Call once the driver is initialised: exit handlers run newest first, so ours precedes its own.
pub(crate) fn watch_for_exit() {
    static REGISTERED: Once = Once::new();
    // SAFETY: the handler is a plain function that does not unwind.
    REGISTERED.call_once(|| _ = unsafe { libc::atexit(at_exit) });
}

/// Runs the collector's driver calls, holding up any exit until they are done.
pub(crate) fn unless_exiting(work: impl FnOnce()) {
    struct Leave;
    impl Drop for Leave {
        fn drop(&mut self) {
            IN_DRIVER.fetch_sub(1, SeqCst);
        }
    }
    IN_DRIVER.fetch_add(1, SeqCst);
    let _leave = Leave;
    if STATE.load(SeqCst) == RUNNING {
        work();
    }
}
