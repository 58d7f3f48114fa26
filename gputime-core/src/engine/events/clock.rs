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
/// A record that vies with a launch for the driver's lock takes less. One that takes longer was
/// interrupted, or waited for a thread that was itself waiting.
const LONGEST_RECORD: Nanos = 100 * MICROSECOND;
/// The anchor, the next one, and one for trials.
const EVENTS: usize = 3;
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
    /// They are used again, since to make or destroy an event waits for any thread's blocking copy, and
    /// then holds that thread up.
    spares: Vec<EventHandle>,
    next_renewal: Nanos,
    pause: Nanos,
    /// Tries since the last precise anchor.
    failures: u32,
    /// The least that it has taken to make two events and record them.
    pub(super) fresh_pair: Option<Nanos>,
    may_time_pair: bool,
    /// The time spent on anchors that is yet to be charged. Their records take the lock that the
    /// program's launches need.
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
            (self.next_renewal, self.may_time_pair) = (sys::now() + pause, true);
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

    /// Takes a sample for `fresh_pair`, at most one for each anchor. The context must be current.
    pub(super) fn time_fresh_pair(&mut self, driver: &Driver) {
        let Some(stream) = self.stream.filter(|_| std::mem::take(&mut self.may_time_pair)) else {
            return;
        };
        let began = sys::now();
        let Ok(events) = driver.create_events() else {
            return;
        };
        let is_recorded = events.iter().all(|event| driver.record(event, stream).is_ok());
        let took = Some(sys::now() - began).filter(|took| is_recorded && *took < LONGEST_RECORD);
        self.fresh_pair = self.fresh_pair.into_iter().chain(took).min();
        self.toll += took.unwrap_or(0);
        events.into_iter().for_each(|event| driver.destroy_event(event));
    }

    pub(super) fn destroy(&mut self, driver: &Driver) {
        let anchor = self.anchor.take().map(|(event, _)| event);
        self.spares.drain(..).chain(anchor).for_each(|event| driver.destroy_event(event));
        if let Some(stream) = self.stream.take() {
            driver.destroy_stream(stream);
        }
    }

    fn renew(&mut self, driver: &Driver, relaxed: &Relaxed<'_>) -> Result<bool, CudaError> {
        let stream = match self.stream {
            Some(stream) => stream,
            None => *self.stream.insert(driver.create_stream()?),
        };
        while self.spares.len() + usize::from(self.anchor.is_some()) < EVENTS {
            self.spares.push(driver.create_event()?);
        }
        let [anchor, trial, ..] = &self.spares[..] else {
            return Ok(false);
        };
        let sighting = sight_repeatedly(driver, relaxed, [anchor, trial], stream, &mut self.toll);
        let mapping = sighting.and_then(|sighting| match &self.anchor {
            None => Some(Mapping::new(sighting)),
            Some((old, mapping)) => mapping.advanced(sighting, driver.elapsed(old, anchor).ok()?),
        });
        let Some(mapping) = mapping else {
            return Ok(false);
        };
        let old = self.anchor.replace((self.spares.swap_remove(0), mapping));
        self.spares.extend(old.map(|(event, _)| event));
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
/// Whatever disturbs a trial makes it late, so the earliest is the truest.
fn sight_repeatedly(
    driver: &Driver,
    relaxed: &Relaxed<'_>,
    [anchor, trial]: [&EventHandle; 2],
    stream: StreamHandle,
    toll: &mut Nanos,
) -> Option<Sighting> {
    let mut best = sight(driver, relaxed, anchor, stream, toll)?;
    for _ in 0..TRIALS {
        let sighting = sight(driver, relaxed, trial, stream, toll)?;
        let distance =
            driver.elapsed(anchor, trial).ok().filter(|distance| (0.0..1e9).contains(distance))?;
        best.time = best.time.min(sighting.time - distance as Nanos);
        best.window = best.window.min(sighting.window);
    }
    Some(best)
}

/// Adds its work to `toll`, and not its waits.
fn sight(
    driver: &Driver,
    relaxed: &Relaxed<'_>,
    event: &EventHandle,
    stream: StreamHandle,
    toll: &mut Nanos,
) -> Option<Sighting> {
    let began = sys::now();
    driver.record(event, stream).ok()?;
    let recorded = sys::now();
    *toll += Some(recorded - began).filter(|took| *took < LONGEST_RECORD).unwrap_or(0);
    loop {
        let progress = driver.query(event, relaxed).ok()?;
        let time = sys::now();
        let window = time - recorded;
        if progress == Progress::Done {
            *toll += window.min(USUAL_WINDOW);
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
