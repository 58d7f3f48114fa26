//! What every stage needs: time, intervals, statistics and text. Nothing here has any state.

pub(crate) mod capped;
pub(crate) mod grid;
pub(crate) mod intern;
pub(crate) mod intervals;
pub(crate) mod median;
pub(crate) mod sum;
pub(crate) mod terminal;
pub(crate) mod text;
pub(crate) mod units;

use std::io::Write;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// A duration, or a reading of the host's monotonic clock, in nanoseconds.
pub(crate) type Nanos = i64;

pub(crate) const MICROSECOND: Nanos = 1_000;
pub(crate) const MILLISECOND: Nanos = 1_000_000;

/// A duration as events and reports hold it.
pub(crate) fn unsigned(duration: Nanos) -> u64 {
    duration.max(0).unsigned_abs()
}

/// Locks a mutex even if a thread panicked under it: that is no reason to panic in another.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Tells the user on standard error. Not through `tracing`, which may be what is not working.
pub(crate) fn warn(message: std::fmt::Arguments<'_>) {
    let _ = writeln!(std::io::stderr(), "gputime: {message}");
}

/// [`warn`], the first time that this line is reached.
macro_rules! warn_once {
    ($($message:tt)*) => {{
        static SAID: std::sync::Once = std::sync::Once::new();
        SAID.call_once(|| $crate::base::warn(format_args!($($message)*)));
    }};
}
pub(crate) use warn_once;

/// Makes a property test try the same cases in every run.
#[cfg(test)]
pub(crate) fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
