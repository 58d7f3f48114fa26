//! Checks on durations, which a busy machine can spoil. Nothing else is ever tried again.

use std::cell::RefCell;
use std::fmt::Display;
use std::panic::Location;
use std::time::{Duration, Instant};

use gputime::report::{Quality, Row};

use super::US;

const TRIES: u64 = 6;
/// How long a hypervisor may go on spoiling tries before they count all the same.
const PATIENCE: Duration = Duration::from_secs(60);

thread_local! {
    /// The tolerances that the attempt under way has missed.
    static MISSES: RefCell<Option<Vec<String>>> = const { RefCell::new(None) };
}

/// Repeats `attempt` while it misses a tolerance, and fails with the misses of the last try.
///
/// A miss does not end the attempt, so each of its plain assertions must hold on every try.
pub fn undisturbed(mut attempt: impl FnMut()) {
    let (began, mut counted) = (Instant::now(), 0);
    for tried in 1.. {
        let stolen = stolen_ticks();
        MISSES.set(Some(Vec::new()));
        attempt();
        let misses = MISSES.take().expect("attempts are not nested");
        if misses.is_empty() {
            return;
        }
        std::thread::sleep(Duration::from_millis(100 * TRIES.min(tried)));
        // A hypervisor takes cores away in spells that outlast all the tries together.
        if stolen_ticks() == stolen || began.elapsed() > PATIENCE {
            counted += 1;
        }
        assert!(counted < TRIES, "in the last of {tried} tries:\n{}", misses.join("\n"));
    }
}

/// The time that a hypervisor has kept from this machine, where Linux tells it, as under wine too.
fn stolen_ticks() -> Option<u64> {
    std::fs::read_to_string("/proc/stat").ok()?.split_whitespace().nth(8)?.parse().ok()
}

/// Asserts something that depends on how long the host took. Only [`undisturbed`] forgives a miss.
#[track_caller]
pub fn tolerance(holds: bool, miss: impl Display) {
    let miss = (!holds).then_some(Location::caller()).map(|place| format!("{place}: {miss}"));
    MISSES.with_borrow_mut(|misses| match (misses, miss) {
        (Some(misses), miss) => misses.extend(miss),
        (None, Some(miss)) => panic!("{miss}"),
        (None, None) => {}
    });
}

/// 1%, or the bias of uncalibrated events if that is more.
fn margin(expected: u64) -> u64 {
    (expected / 100).max(8 * US)
}

#[track_caller]
pub fn assert_near(found: impl Into<Option<u64>>, expected: u64) {
    assert_within(found, expected, margin(expected));
}

/// That there is a figure is no tolerance.
#[track_caller]
pub fn assert_within(found: impl Into<Option<u64>>, expected: u64, margin: u64) {
    let found = found.into().unwrap_or_else(|| panic!("no figure, expected {expected} ns"));
    let holds = found.abs_diff(expected) <= margin;
    tolerance(holds, format_args!("{found} ns, expected {expected} ± {margin}"));
}

/// However busy the machine is, a figure is never short of the work that was seen.
#[track_caller]
pub fn assert_not_short(found: impl Into<Option<u64>>, truth: u64) {
    let found = found.into().unwrap_or_else(|| panic!("no figure, expected {truth} ns"));
    assert!(found + margin(truth) >= truth, "{found} ns for {truth} ns of work");
}

/// A stall of the host may turn the figure into a bound, but may not shorten it or lose it.
#[track_caller]
pub fn assert_measured(row: &Row, expected: u64) {
    assert!(matches!(row.quality, Some(Quality::Measured | Quality::Bound)), "{row:?}");
    assert_not_short(row.gpu_ns, expected);
    tolerance(row.quality == Some(Quality::Measured), format_args!("a bound: {row:?}"));
    assert_near(row.gpu_ns, expected);
}

/// The first launch of a thread, or after a sleep, is slow enough to give a bound.
#[track_caller]
pub fn assert_cold(found: impl Into<Option<u64>> + Copy, expected: u64) {
    assert_not_short(found, expected);
    assert_within(found, expected, margin(expected) + 200 * US);
}

#[track_caller]
pub fn assert_bound(row: &Row, truth: u64) {
    assert_eq!(row.quality, Some(Quality::Bound), "{row:?}");
    assert_not_short(row.gpu_ns, truth);
}
