//! The host's monotonic clock, read from the CPU's counter.
//!
//! A timed launch reads the clock five times, and the system's way takes half as long again. Each
//! thread asks the system a few times a millisecond and counts ticks in between, so unlike a counter
//! that is calibrated once, this cannot drift from the clock that other programs' traces use.

use std::cell::RefCell;
use std::sync::LazyLock;

use super::os::system_now;
use crate::base::{MICROSECOND, Nanos};

/// How long ticks are counted for.
const STRETCH: Nanos = 250 * MICROSECOND;
/// The most that a stretch may begin out by, and the most that it may gain or lose.
const TOLERANCE: Nanos = 100;
/// Rates are nanoseconds for this many ticks.
const SCALE: u64 = 1 << 32;

/// The counter, the time, and the counter again.
type Sample = (u64, Nanos, u64);

#[derive(Default)]
struct Clock {
    /// The counter and the time at the start of the stretch.
    ticks: u64,
    time: Nanos,
    rate: u64,
    /// The ticks in the stretch, or zero if they cannot be trusted.
    span: u64,
    latest: Nanos,
}

thread_local! {
    static CLOCK: RefCell<Clock> =
        const { RefCell::new(Clock { ticks: 0, time: 0, rate: 0, span: 0, latest: 0 }) };
}

/// The host's monotonic clock, to about 0.2 µs. On one thread it never runs backwards.
#[inline(never)]
pub(crate) fn now() -> Nanos {
    let asked = ticks();
    let counted = CLOCK.with(|clock| clock.try_borrow_mut().ok()?.count(asked));
    counted.unwrap_or_else(|| ask_the_system(asked))
}

#[inline(never)]
fn ask_the_system(asked: u64) -> Nanos {
    /// The kernel goes by the counter only if it runs evenly, and alike on every core.
    static USABLE: LazyLock<bool> = LazyLock::new(|| {
        let source = "/sys/devices/system/clocksource/clocksource0/current_clocksource";
        cfg!(target_arch = "x86_64") && std::fs::read(source).is_ok_and(|name| name == b"tsc\n")
    });
    let time = system_now();
    let read = |clock: &RefCell<Clock>| {
        let mut clock = clock.try_borrow_mut().ok().filter(|_| *USABLE)?;
        Some(clock.read(asked, time, || (ticks(), system_now(), ticks())))
    };
    CLOCK.with(read).unwrap_or(time)
}

#[inline(always)]
fn ticks() -> u64 {
    // SAFETY: every x86-64 processor has the instruction, and it touches no memory.
    #[cfg(target_arch = "x86_64")]
    return unsafe { std::arch::x86_64::_rdtsc() };
    #[cfg(not(target_arch = "x86_64"))]
    0
}

impl Clock {
    #[inline(always)]
    fn count(&mut self, ticks: u64) -> Option<Nanos> {
        let passed = ticks.wrapping_sub(self.ticks);
        (passed < self.span).then(|| self.tell(self.time + self.length(passed)))
    }

    #[inline(always)]
    fn length(&self, ticks: u64) -> Nanos {
        (ticks * self.rate / SCALE) as Nanos
    }

    #[inline(always)]
    fn tell(&mut self, time: Nanos) -> Nanos {
        self.latest = self.latest.max(time);
        self.latest
    }

    /// The time when the counter read `asked`, soon after which the system said `time`. `sample`
    /// asks it again, between two readings of the counter, now that the caches are warm.
    fn read(&mut self, asked: u64, time: Nanos, sample: impl FnOnce() -> Sample) -> Nanos {
        if self.span > 0 || time - self.time >= STRETCH {
            self.begin_stretch(sample());
        }
        let since = self.ticks.wrapping_sub(asked);
        self.tell(if since < self.span { self.time - self.length(since) } else { time })
    }

    /// Ticks are trusted if the sample was quick, and the last two stretches ran at the same rate.
    fn begin_stretch(&mut self, (before, time, after): Sample) {
        let ticks = before.midpoint(after);
        let rate = (time - self.time) as f64 / ticks.wrapping_sub(self.ticks) as f64;
        let span = STRETCH as f64 / rate;
        let gain = STRETCH as f64 - span * self.rate as f64 / SCALE as f64;
        let offset = after.wrapping_sub(before) as f64 / 2.0 * rate;
        let trusted = gain.abs() <= TOLERANCE as f64 && offset <= TOLERANCE as f64;
        self.span = if trusted { span as u64 } else { 0 };
        (self.ticks, self.time, self.rate) = (ticks, time, (rate * SCALE as f64) as u64);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Reads `clock` at the true `time`. Returns the reading, and whether ticks gave it.
    fn read(clock: &mut Clock, time: Nanos, ticks: u64, delay: u64) -> (Nanos, bool) {
        match clock.count(ticks) {
            Some(counted) => (counted, true),
            None => (clock.read(ticks, time, || (ticks, time, ticks + 80 + delay)), false),
        }
    }

    proptest! {
        #![proptest_config(crate::base::seeded())]

        #[test]
        fn readings_stay_true_through_pauses_preemptions_and_jumps_of_the_counter(
            gigahertz in 1.0..5.0f64,
            steps in prop::collection::vec((
                prop_oneof![20 => 1..100_000i64, 1 => 1..10_000_000_000i64],
                prop_oneof![9 => Just(0u64), 1 => 0..5_000_000u64],
                prop_oneof![49 => Just(0u64), 1 => 2_000_000..1u64 << 40],
            ), 1..400),
        ) {
            let (mut clock, mut time, mut jumped, mut last) = (Clock::default(), 1 << 40, 0, 0);
            for (pause, delay, jump) in steps {
                (time, jumped) = (time + pause, jumped + jump);
                let ticks = (time as f64 * gigahertz) as u64 + jumped;
                let (reading, _) = read(&mut clock, time, ticks, delay);
                prop_assert!((reading - time).abs() <= 3 * TOLERANCE && reading >= last);
                last = reading;
            }
        }
    }

    #[test]
    fn a_steady_counter_spares_nearly_every_call_to_the_system() {
        let mut clock = Clock::default();
        let times = (0..10_000).map(|step| (1 << 40) + step * MICROSECOND);
        let counted = times.filter(|time| read(&mut clock, *time, *time as u64 * 2, 0).1).count();
        assert!(counted > 9_400, "{counted}");
    }

    #[test]
    fn the_time_that_it_takes_to_ask_the_system_is_taken_off() {
        let mut clock = Clock::default();
        for time in (0..4).map(|step| (1 << 40) + step * STRETCH) {
            read(&mut clock, time, time as u64, 0);
        }
        let (time, ticks) = (1 << 41, 1 << 41);
        let reading = clock.read(ticks, time + 600, || (ticks + 660, time + 700, ticks + 740));
        assert!(reading.abs_diff(time) <= 1, "{}", reading - time);
    }

    #[test]
    fn it_agrees_with_the_system_on_this_machine() {
        for _ in 0..200_000 {
            let (before, reading, after) = (system_now(), now(), system_now());
            assert!((before - MICROSECOND..after + MICROSECOND).contains(&reading));
        }
    }
}
