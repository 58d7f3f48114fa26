//! Measures what timing costs, as it happens.
//!
//! Our own steps take about as long as a reading of the clock, so each thread times only a random few
//! of them. Such a step is a [`Lap`].

use std::cell::Cell;
use std::ops::RangeInclusive;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::Relaxed};

use crossbeam_utils::CachePadded;

use crate::base::{MICROSECOND, MILLISECOND, Nanos, lock};
use crate::sys;

/// So many of a thread's first steps are all laps.
const FIRST_LAPS: u32 = 32;
/// The mean number of steps from one lap to the next. It rises while laps come sooner than
/// [`OFTEN`], since each takes several times as long as a step.
const STRIDES: RangeInclusive<u32> = 32..=256;
const OFTEN: Nanos = 2 * MILLISECOND;
/// A step that takes longer was interrupted, or did something that is only done once.
const LONGEST_LAP: Nanos = 25 * MICROSECOND;

/// What a cost was for, and so what would be rid of it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Part {
    /// Beginning and ending timed calls.
    Calls,
    /// Timing operations.
    Work,
    /// What sampling leaves: passing over the calls that are not timed, and anchoring the clock.
    LeftOut,
    /// What CUPTI takes for as long as it is attached, however little is timed.
    Attached,
    /// Attaching for a window, and detaching.
    Switches,
    /// Either of `LeftOut` and `Attached`, while timing is off.
    Off,
    /// The part of `Work` and `Attached`, in launching replays, that may have run beside their work.
    Beside,
    /// Events, on streams that had work waiting. It alone is not the host's time.
    Device,
}

const PARTS: usize = Part::Device as usize + 1;

/// The cost of each part so far, or between two readings.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Costs([Nanos; PARTS]);

impl Costs {
    pub(crate) fn of(&self, parts: &[Part]) -> Nanos {
        parts.iter().map(|part| self.0[*part as usize]).sum::<Nanos>().max(0)
    }

    pub(crate) fn since(&self, earlier: &Self) -> Self {
        Self(std::array::from_fn(|part| self.0[part] - earlier.0[part]))
    }
}

/// A moment, and what timing had cost by then.
#[derive(Clone, Copy, Default)]
pub(crate) struct Mark {
    pub(crate) time: Nanos,
    pub(crate) costs: Costs,
}

/// The share of the time that a `budget` leaves for timing, where passing over the rest takes the
/// share `left_out`. The meter misses what timing does to the caches, so a part is held back.
pub(crate) fn spendable(budget: f64, left_out: f64) -> f64 {
    (0.75 * budget - left_out).max(0.2 * budget)
}

#[derive(Default)]
pub(crate) struct Meter {
    sums: CachePadded<[AtomicI64; PARTS]>,
    is_off: AtomicBool,
    /// The time for which timing has been off, less the clock's reading while it is.
    off_for: Mutex<Nanos>,
    /// That of the last replay that was read.
    delay: AtomicI64,
}

impl Meter {
    pub(crate) fn add(&self, part: Part, time: Nanos) {
        let is_idle = matches!(part, Part::LeftOut | Part::Attached);
        let part = match self.is_off.load(Relaxed) {
            true if part == Part::Beside && time > 0 => return,
            true if is_idle => Part::Off,
            _ => part,
        };
        self.sums[part as usize].fetch_add(time, Relaxed);
    }

    /// So much of the cost of a replay's launch has put the end of its work off.
    pub(crate) fn note_delay(&self, delay: Nanos) {
        self.add(Part::Beside, -delay);
        self.delay.store(delay, Relaxed);
    }

    /// The delay of a replay that will not be read, going by the last that was.
    pub(crate) fn likely_delay(&self, cost: Nanos) -> Nanos {
        self.delay.load(Relaxed).min(cost)
    }

    pub(crate) fn read(&self) -> Costs {
        Costs(std::array::from_fn(|part| self.sums[part].load(Relaxed)))
    }

    pub(crate) fn mark(&self) -> Mark {
        Mark { time: sys::now(), costs: self.read() }
    }

    /// `is_off` is asked under a lock, so the last of several threads to come leaves the truth.
    pub(crate) fn set_off(&self, is_off: impl FnOnce() -> bool) {
        let (mut off_for, is_off) = (lock(&self.off_for), is_off());
        if self.is_off.swap(is_off, Relaxed) != is_off {
            *off_for += if is_off { -sys::now() } else { sys::now() };
        }
    }

    pub(crate) fn off_for(&self) -> Nanos {
        let off_for = lock(&self.off_for);
        *off_for + if self.is_off.load(Relaxed) { sys::now() } else { 0 }
    }
}

thread_local! {
    /// How many steps are to pass before the next lap.
    static LEFT: Cell<u32> = const { Cell::new(0) };
    /// How many of the first laps there have been, the stride, and when the last lap was.
    static PAST: Cell<(u32, u32, Nanos)> = const { Cell::new((0, 1, 0)) };
}

/// One step that is being timed.
#[derive(Clone, Copy)]
pub(crate) struct Lap {
    pub(crate) began: Nanos,
    /// How many steps it stands for.
    pub(crate) weight: i64,
}

impl Lap {
    /// `None` if this step is not to be timed.
    #[inline]
    pub(crate) fn begin() -> Option<Self> {
        let Some(left) = LEFT.get().checked_sub(1) else {
            return Some(Self::draw());
        };
        LEFT.replace(left);
        None
    }

    #[cold]
    fn draw() -> Self {
        let ((laps, weight, last), time) = (PAST.get(), sys::now());
        let stride = if time - last < OFTEN { weight + weight / 8 } else { weight / 2 };
        let laps = FIRST_LAPS.min(laps + 1);
        let stride =
            if laps < FIRST_LAPS { 1 } else { stride.clamp(*STRIDES.start(), *STRIDES.end()) };
        PAST.set((laps, stride, time));
        // A fixed stride could fall in step with the program. The thread's own generator may panic as
        // the thread ends.
        LEFT.set(fastrand::Rng::with_seed(time.unsigned_abs()).u32(..2 * stride - 1));
        // The time between these two is what the clock will add to the lap.
        let (before, now) = (sys::now(), sys::now());
        Self { began: now + (now - before).min(MICROSECOND), weight: weight.into() }
    }

    /// The time of all the steps that it stands for.
    pub(crate) fn end(self) -> Nanos {
        let took = sys::now() - self.began;
        if took < LONGEST_LAP { took * self.weight } else { 0 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn laps_stand_for_all_the_steps_whatever_their_period() {
        let weights = |steps: usize, period: usize| {
            let count = move || {
                let laps =
                    (0..steps).filter_map(|step| Lap::begin().filter(|_| step % period == 0));
                laps.map(|lap| lap.weight).sum::<Nanos>()
            };
            std::thread::spawn(count).join().unwrap()
        };
        assert_eq!(weights(20, 1), 20);
        for period in [1, 2, 32] {
            let found = weights(40_000_000, period) * period as Nanos;
            assert!((36_000_000..44_000_000).contains(&found), "{found} in a period of {period}");
        }
    }

    #[test]
    fn laps_thin_out_on_a_busy_thread_until_it_slows_down() {
        let weights = (0..100_000).filter_map(|_| Some(Lap::begin()?.weight));
        assert_eq!(weights.max(), Some(256));
        let next_lap = |_| {
            std::thread::sleep(std::time::Duration::from_millis(3));
            std::iter::repeat_with(Lap::begin).flatten().next().unwrap().weight
        };
        assert_eq!((0..5).map(next_lap).collect::<Vec<_>>()[4], 32);
    }

    #[test]
    fn idle_costs_are_kept_apart_while_timing_is_off() {
        let meter = Meter::default();
        for is_off in [false, true] {
            meter.set_off(|| is_off);
            meter.add(Part::Attached, 3);
            meter.add(Part::Switches, 5);
        }
        let found =
            [Part::Attached, Part::Off, Part::Switches].map(|part| meter.read().of(&[part]));
        assert_eq!(found, [3, 3, 10]);
    }
}
