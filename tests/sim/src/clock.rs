//! The host's clock, on which all work is scheduled, and the drifting one that stamps events.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant, SystemTime};

/// A duration, or a time since the library's first look at the clock.
pub(crate) type Nanos = u64;

/// A sleep can overshoot by about this much, so the last stretch of a wait is spun.
const SPIN: Nanos = if cfg!(windows) { 2_000_000 } else { 100_000 };

pub(crate) fn now() -> Nanos {
    static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);
    EPOCH.elapsed().as_nanos() as Nanos
}

/// The clock that CUPTI's times are on.
#[derive(Clone, Copy)]
pub(crate) enum SystemClock {
    Wall,
    /// As under WSL.
    SinceBoot,
}

pub(crate) fn read(clock: SystemClock) -> Nanos {
    const UPTIME: Nanos = 5_000_000_000_000;
    match clock {
        SystemClock::Wall => {
            SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as Nanos
        }
        SystemClock::SinceBoot => UPTIME + now(),
    }
}

/// How far one of the system's clocks is ahead of [`now`]. It is kept from one use to the next
/// unless that clock has moved, so that times which were in order stay so.
pub(crate) fn lead_of(clock: SystemClock) -> Nanos {
    static LEAD: AtomicU64 = AtomicU64::new(0);
    let sample = || {
        let (before, time, after) = (now(), read(clock), now());
        (after - before, time - before.midpoint(after))
    };
    let (window, lead) = sample().min(sample()).min(sample());
    if lead.abs_diff(LEAD.load(Relaxed)) > window + 500 {
        LEAD.store(lead, Relaxed);
    }
    LEAD.load(Relaxed)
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
