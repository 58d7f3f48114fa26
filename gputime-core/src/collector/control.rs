//! Starts the collector, wakes it and waits for it.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Condvar, Mutex, OnceLock, PoisonError};
use std::thread::JoinHandle;
use std::time::Duration;

use super::{lane, thread};
use crate::base::{Nanos, lock, warn};
use crate::driver::{os, process, spawn};

/// Subscribers run on it, and may recurse as deep as the program's spans. It is only address space.
const STACK_BYTES: usize = 32 << 20;

static COLLECTOR: OnceLock<Option<JoinHandle<()>>> = OnceLock::new();
static ASLEEP: AtomicBool = AtomicBool::new(false);
static FLUSHES: Mutex<Flushes> = Mutex::new(Flushes { waiting: Vec::new(), served: 0 });
static SERVED: Condvar = Condvar::new();

thread_local! {
    /// Calls on this thread are not timed: it is the collector, or is in a tree left out of the sample.
    pub(crate) static SUPPRESSED: Cell<bool> = const { Cell::new(false) };
}

struct Flushes {
    /// When each flush that still waits was asked for.
    waiting: Vec<Nanos>,
    /// All work sent before this time has been emitted.
    served: Nanos,
}

/// Starts the collector if need be, and returns whether it runs.
#[inline]
pub(crate) fn start() -> bool {
    !process::is_forked_child() && COLLECTOR.get_or_init(launch).is_some()
}

fn launch() -> Option<JoinHandle<()>> {
    process::watch_for_fork();
    // The first reading of the clock is slow, and must not fall inside the first call.
    os::now();
    let builder = std::thread::Builder::new().name("gputime".to_owned()).stack_size(STACK_BYTES);
    spawn::spawn(builder, thread::run)
        .inspect_err(|error| warn(format_args!("nothing is timed: cannot start a thread: {error}")))
        .ok()
}

/// Call after giving the collector work. It costs a system call only after a quiet spell.
#[inline]
pub(crate) fn wake() {
    if ASLEEP.load(SeqCst)
        && ASLEEP.swap(false, SeqCst)
        && let Some(Some(collector)) = COLLECTOR.get()
    {
        collector.thread().unpark();
    }
}

/// Parks the collector until there is something to do.
pub(super) fn sleep(has_work: impl Fn() -> bool) {
    ASLEEP.store(true, SeqCst);
    if lane::all_empty() && !has_work() {
        std::thread::park();
    }
    ASLEEP.store(false, SeqCst);
}

/// The earliest flush that waits.
pub(super) fn flush_asked_at() -> Option<Nanos> {
    let flushes = lock(&FLUSHES);
    flushes.waiting.iter().copied().filter(|asked| *asked >= flushes.served).min()
}

pub(super) fn serve_flushes(before: Nanos) {
    lock(&FLUSHES).served = before;
    SERVED.notify_all();
}

/// What a [`flush`] left undone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Flushed {
    /// Whether all the GPU work enqueued before the flush finished, and was reported, in time.
    pub complete: bool,
    /// How many calls, in the whole process, have returned but have no event yet.
    pub pending: u64,
}

/// Waits until the GPU work of timed calls has finished and been reported, or for `timeout` if that
/// is sooner. A call whose handle or future is still alive stays pending.
///
/// Call it before the program exits, before destroying a context that gputime knows only by a raw
/// handle, and before a device reset. A complete flush also gives up the events and the keep-alive
/// that gputime holds in each context that no thread is using.
pub fn flush(timeout: Duration) -> Flushed {
    let collector = COLLECTOR.get().filter(|_| !process::is_forked_child());
    let Some(Some(collector)) = collector else {
        return Flushed { complete: true, pending: 0 };
    };
    // A layer that flushes would be waiting for itself.
    let timeout = if spawn::is_current(collector) { Duration::ZERO } else { timeout };
    let mut flushes = lock(&FLUSHES);
    let asked = os::now();
    flushes.waiting.push(asked);
    collector.thread().unpark();
    let (mut flushes, _) = SERVED
        .wait_timeout_while(flushes, timeout, |flushes| flushes.served <= asked)
        .unwrap_or_else(PoisonError::into_inner);
    if let Some(position) = flushes.waiting.iter().position(|time| *time == asked) {
        flushes.waiting.swap_remove(position);
    }
    let complete = flushes.served > asked;
    drop(flushes);
    Flushed { complete, pending: lane::pending_calls() }
}
