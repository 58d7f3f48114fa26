//! Starts the collector, wakes it and waits for it.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Condvar, Mutex, OnceLock, PoisonError};
use std::thread::{self, Thread};
use std::time::Duration;

use crate::base::{Nanos, lock, unsigned, warn};
use crate::sys;

/// Subscribers run on it, and may recurse as deep as the program's spans. It is only address space.
const STACK_BYTES: usize = 32 << 20;

#[derive(Default)]
pub(crate) struct Signals {
    /// `None` inside if it could not be started.
    collector: OnceLock<Option<Thread>>,
    is_asleep: AtomicBool,
    flushes: Mutex<Flushes>,
    served: Condvar,
}

#[derive(Default)]
struct Flushes {
    /// When each flush that still waits was asked for.
    waiting: Vec<Nanos>,
    /// All work sent before this time has been emitted.
    served: Nanos,
}

impl Signals {
    /// Has a new thread `collect`, the first time. Returns whether there is such a thread.
    pub(crate) fn start(&self, collect: impl FnOnce() + Send + 'static) -> bool {
        let launch = || {
            sys::watch_for_fork();
            let builder = thread::Builder::new().name("gputime".to_owned()).stack_size(STACK_BYTES);
            let started = sys::spawn(builder, collect).map(|handle| handle.thread().clone());
            started
                .inspect_err(|error| {
                    warn(format_args!("nothing is timed: cannot start a thread: {error}"))
                })
                .ok()
        };
        !sys::is_forked_child() && self.collector.get_or_init(launch).is_some()
    }

    /// The collector's thread, if it runs.
    pub(crate) fn collector(&self) -> Option<&Thread> {
        self.collector.get()?.as_ref().filter(|_| !sys::is_forked_child())
    }

    /// Call after giving the collector work. It costs a system call only after a quiet spell.
    #[inline]
    pub(crate) fn wake(&self) {
        if self.is_asleep.load(SeqCst) && self.is_asleep.swap(false, SeqCst) {
            self.nudge();
        }
    }

    /// As [`Self::wake`], for news that `has_work` would not find. It always costs a system call.
    #[cold]
    pub(crate) fn nudge(&self) {
        self.collector().inspect(|collector| collector.unpark());
    }

    /// Parks the collector until there is something to do, or for `at_most`.
    pub(crate) fn sleep(&self, at_most: Option<Nanos>, has_work: impl Fn() -> bool) {
        self.is_asleep.store(true, SeqCst);
        if !has_work() {
            match at_most {
                Some(time) => thread::park_timeout(Duration::from_nanos(unsigned(time))),
                None => thread::park(),
            }
        }
        self.is_asleep.store(false, SeqCst);
    }

    /// Returns whether all the work that has been sent was emitted within `timeout`.
    pub(crate) fn flush(&self, collector: &Thread, timeout: Duration) -> bool {
        let mut flushes = lock(&self.flushes);
        let asked = sys::now();
        flushes.waiting.push(asked);
        collector.unpark();
        let (mut flushes, _) = (self.served)
            .wait_timeout_while(flushes, timeout, |flushes| flushes.served <= asked)
            .unwrap_or_else(PoisonError::into_inner);
        if let Some(position) = flushes.waiting.iter().position(|time| *time == asked) {
            flushes.waiting.swap_remove(position);
        }
        flushes.served > asked
    }

    /// The earliest flush that waits.
    pub(crate) fn flush_asked_at(&self) -> Option<Nanos> {
        let flushes = lock(&self.flushes);
        flushes.waiting.iter().copied().filter(|asked| *asked >= flushes.served).min()
    }

    pub(crate) fn serve_flushes(&self, before: Nanos) {
        lock(&self.flushes).served = before;
        self.served.notify_all();
    }
}
