//! The host's clock, on which all work is scheduled, and the drifting one that stamps events.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

/// A duration, or a time since the library's first look at the clock.
pub(crate) type Nanos = u64;

/// A sleep can overshoot by about this much, so the last stretch of a wait is spun.
const SPIN: Nanos = 100_000;

pub(crate) fn now() -> Nanos {
    static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);
    EPOCH.elapsed().as_nanos() as Nanos
}

pub(crate) fn wait_until(deadline: Nanos) {
    loop {
        match deadline.saturating_sub(now()) {
            0 => return,
            1..=SPIN => std::hint::spin_loop(),
            left => std::thread::sleep(Duration::from_nanos(left - SPIN)),
        }
    }
}

pub(crate) fn pause(duration: Nanos) {
    if duration > 0 {
        wait_until(now().saturating_add(duration));
    }
}

/// The device's clock, as a straight line against the host's.
#[derive(Default)]
pub(crate) struct EventClock {
    since: Nanos,
    lead: f64,
    drift: f64,
}

impl EventClock {
    pub(crate) fn read(&self, host: Nanos) -> f64 {
        host as f64 + self.lead + (host as f64 - self.since as f64) * self.drift
    }

    /// Changes the rate from now on, without a step.
    pub(crate) fn set_drift_ppm(&mut self, ppm: f64) {
        let since = now();
        let lead = self.read(since) - since as f64;
        *self = Self { since, lead, drift: ppm * 1e-6 };
    }
}
