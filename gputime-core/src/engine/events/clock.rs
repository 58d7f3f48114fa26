//! Places a context's events on the host clock.
//!
//! An anchor is an event whose host time is known, because we recorded it on an idle stream of our
//! own and watched it finish. The two clocks drift apart, and the driver measures in `f32`, so
//! anchors are renewed for as long as there is work to read.

use std::ops::RangeInclusive;

use crate::base::{MICROSECOND, MILLISECOND, Nanos};
use crate::cuda::{CudaError, Driver, EventHandle, Progress, Relaxed, StreamHandle};
use crate::sys;

/// Anchors come less and less often, but always soon beside the time over which drift is known.
const RENEW_AFTER: RangeInclusive<Nanos> = 4 * MILLISECOND..=50 * MILLISECOND;
const RETRY_AFTER: Nanos = MILLISECOND;
const RETRIES: u32 = 4;
const TRIALS: usize = 12;
/// Our stream can share a hardware queue with a busy one, so an anchor may not come soon.
const PATIENCE: Nanos = 500 * MICROSECOND;
/// Recording an event and seeing it finish takes less than this, when nothing intervenes.
pub(super) const USUAL_WINDOW: Nanos = 10 * MICROSECOND;
/// Where the program is launching, it and an anchor put each other to sleep about four times, and a
/// virtual machine is slow to wake a thread. An anchor that takes longer still was interrupted.
const LONGEST_TOLL: Nanos = 600 * MICROSECOND;
/// The drift to allow for until it has been measured.
const UNKNOWN_DRIFT: f64 = 50e-6;
/// Drift changes with temperature, so it is measured afresh over stretches this long.
const DRIFT_STRETCH: f64 = 10e9;

/// An event's time on the host clock.
#[derive(Clone, Copy, Debug)]
pub(super) struct Placed {
    pub(super) time: Nanos,
    pub(super) error: Nanos,
}

#[derive(Default)]
pub(super) struct Clock {
    stream: Option<StreamHandle>,
    anchor: Option<(EventHandle, Mapping)>,
    next_renewal: Nanos,
    pause: Nanos,
    /// Tries since the last precise anchor.
    failures: u32,
    /// The least that it has taken to make two events and record them.
    pub(super) fresh_pair: Option<Nanos>,
    /// The time spent on anchors that is yet to be charged. Unlike the reading of events, their records
    /// take the lock that the program's launches need. To wait for one does not.
    pub(super) toll: Nanos,
}

impl Clock {
    /// Takes a new anchor if one is due. The context must be current.
    ///
    /// Returns false if readings would be better for waiting until the next try.
    pub(super) fn maintain(&mut self, driver: &Driver, relaxed: &Relaxed<'_>) -> bool {
        if sys::now() >= self.next_renewal {
            let precise = self.renew(driver, relaxed).unwrap_or(false);
            self.failures = if precise { 0 } else { self.failures.saturating_add(1) };
            self.pause = (self.pause * 5 / 4).clamp(*RENEW_AFTER.start(), *RENEW_AFTER.end());
            let pause = if precise || self.failures > RETRIES { self.pause } else { RETRY_AFTER };
            self.next_renewal = sys::now() + pause;
        }
        !(1..=RETRIES).contains(&self.failures)
    }

    /// Makes a new anchor due.
    pub(super) fn expire(&mut self) {
        (self.next_renewal, self.pause) = (0, 0);
    }

    pub(super) fn place(&self, driver: &Driver, event: &EventHandle) -> Option<Placed> {
        let (anchor, mapping) = self.anchor.as_ref()?;
        let offset = driver.elapsed(anchor, event).ok().filter(|offset| offset.is_finite())?;
        Some(mapping.place(offset))
    }

    pub(super) fn destroy(&mut self, driver: &Driver) {
        if let Some((event, _)) = self.anchor.take() {
            driver.destroy_event(event);
        }
        if let Some(stream) = self.stream.take() {
            driver.destroy_stream(stream);
        }
    }

    fn renew(&mut self, driver: &Driver, relaxed: &Relaxed<'_>) -> Result<bool, CudaError> {
        let stream = match self.stream {
            Some(stream) => stream,
            None => *self.stream.insert(driver.create_stream()?),
        };
        let began = sys::now();
        let [anchor, trial] = driver.create_events()?;
        if [&anchor, &trial].into_iter().all(|event| driver.record(event, stream).is_ok()) {
            let took = sys::now() - began;
            self.fresh_pair = Some(self.fresh_pair.map_or(took, |least| least.min(took)));
        }
        let sighted = sight_repeatedly(driver, relaxed, [&anchor, &trial], stream);
        driver.destroy_event(trial);
        self.toll += sighted.map_or(0, |(_, waits)| (sys::now() - began - waits).min(LONGEST_TOLL));

        let mapping = sighted.and_then(|(sighting, _)| match &self.anchor {
            None => Some(Mapping::new(sighting)),
            Some((old, mapping)) => mapping.advanced(sighting, driver.elapsed(old, &anchor).ok()?),
        });
        let Some(mapping) = mapping else {
            driver.destroy_event(anchor);
            return Ok(false);
        };
        if let Some((old, _)) = self.anchor.replace((anchor, mapping)) {
            driver.destroy_event(old);
        }
        Ok(mapping.anchor.error() == 0)
    }
}

/// When an event was seen to have finished, and how long after the call that recorded it.
#[derive(Clone, Copy, Debug)]
struct Sighting {
    time: Nanos,
    window: Nanos,
}

impl Sighting {
    fn error(self) -> Nanos {
        (self.window - USUAL_WINDOW).max(0)
    }
}

/// Each trial, less its distance from `anchor` on the GPU's clock, is a sighting of `anchor`.
/// Whatever disturbs a trial makes it late, so the earliest is the truest. With it comes
/// the time for which they were awaited beyond the usual.
fn sight_repeatedly(
    driver: &Driver,
    relaxed: &Relaxed<'_>,
    [anchor, trial]: [&EventHandle; 2],
    stream: StreamHandle,
) -> Option<(Sighting, Nanos)> {
    let mut best = sight(driver, relaxed, anchor, stream)?;
    let mut waits = best.error();
    for _ in 0..TRIALS {
        let sighting = sight(driver, relaxed, trial, stream)?;
        let distance =
            driver.elapsed(anchor, trial).ok().filter(|distance| (0.0..1e9).contains(distance))?;
        best.time = best.time.min(sighting.time - distance as Nanos);
        best.window = best.window.min(sighting.window);
        waits += sighting.error();
    }
    Some((best, waits))
}

fn sight(
    driver: &Driver,
    relaxed: &Relaxed<'_>,
    event: &EventHandle,
    stream: StreamHandle,
) -> Option<Sighting> {
    driver.record(event, stream).ok()?;
    let recorded = sys::now();
    loop {
        let progress = driver.query(event, relaxed).ok()?;
        let time = sys::now();
        let window = time - recorded;
        if progress == Progress::Done {
            return Some(Sighting { time, window });
        } else if window > PATIENCE {
            return None;
        }
    }
}

/// From GPU nanoseconds since the anchor to host time.
#[derive(Clone, Copy, Debug)]
struct Mapping {
    anchor: Sighting,
    /// Host time gained for each unit of GPU time.
    drift: f64,
    drift_error: f64,
    /// The earlier anchor that drift is measured from, and the GPU time since.
    base: Sighting,
    since_base: f64,
}

impl Mapping {
    fn new(anchor: Sighting) -> Self {
        Self { anchor, drift: 0.0, drift_error: UNKNOWN_DRIFT, base: anchor, since_base: 0.0 }
    }

    fn place(&self, offset: f64) -> Placed {
        let relative_error = self.drift_error + f64::from(f32::EPSILON);
        Placed {
            time: self.anchor.time.saturating_add((offset * (1.0 + self.drift)) as Nanos),
            error: self.anchor.error() + (offset.abs() * relative_error) as Nanos,
        }
    }

    /// The mapping from a new anchor, `offset` after this one, unless this one is still better.
    fn advanced(self, anchor: Sighting, offset: f64) -> Option<Self> {
        if !(offset.is_finite() && offset >= 0.0) || anchor.error() > self.place(offset).error {
            return None;
        }
        let mut next = Self { anchor, since_base: self.since_base + offset, ..self };
        let ends_error = MICROSECOND / 2 + anchor.error() + self.base.error();
        let drift_error = ends_error as f64 / next.since_base;
        if drift_error < self.drift_error.max(2e-6) {
            next.drift = (anchor.time - self.base.time) as f64 / next.since_base - 1.0;
            next.drift_error = drift_error.max(1e-6);
        }
        if next.since_base > DRIFT_STRETCH || anchor.error() < self.base.error() {
            (next.base, next.since_base) = (anchor, 0.0);
        }
        Some(next)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::base::seeded())]

        #[test]
        fn an_hour_on_an_event_is_placed_as_well_as_at_the_start(
            drift in -40e-6..40e-6f64,
            jitter in prop::collection::vec(0..400i64, 16),
            offset in -50e6..50e6f64,
        ) {
            let host = |gpu: f64| (gpu * (1.0 + drift)) as Nanos;
            let sighting = |step: usize| Sighting {
                time: host(step as f64 * 1e9) + jitter[step % 16],
                window: 6 * MICROSECOND,
            };
            let mut mapping = Mapping::new(sighting(0));
            for step in 1..=3600 {
                mapping = mapping.advanced(sighting(step), 1e9).unwrap();
            }
            let miss = mapping.place(offset).time - host(3600e9 + offset);
            prop_assert!(miss.abs() < 500, "{miss} ns");
        }
    }

    #[test]
    fn a_wide_window_does_not_replace_a_good_anchor() {
        let mapping = Mapping::new(Sighting { time: 0, window: 6 * MICROSECOND });
        let late = Sighting { time: 50 * MILLISECOND, window: 300 * MICROSECOND };
        assert!(mapping.advanced(late, 50e6).is_none());
    }
}
