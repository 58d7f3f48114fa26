//! A lock for data that one thread uses all the time, and another for a moment now and then.

use std::time::Duration;

use try_lock::{Locked, TryLock};

/// A `Mutex` also pays to unlock, in case somebody sleeps on it. Here a waiter polls instead.
#[derive(Default)]
pub(crate) struct BriefLock<T>(TryLock<T>);

impl<T> BriefLock<T> {
    #[inline(always)]
    pub(crate) fn lock(&self) -> Locked<'_, T> {
        self.0.try_lock().unwrap_or_else(|| self.wait())
    }

    #[cold]
    fn wait(&self) -> Locked<'_, T> {
        loop {
            for _ in 0..200 {
                if let Some(locked) = self.0.try_lock() {
                    return locked;
                }
                std::hint::spin_loop();
            }
            // The holder has lost its core. To yield would not help it if its priority is lower.
            std::thread::sleep(Duration::from_micros(20));
        }
    }
}
