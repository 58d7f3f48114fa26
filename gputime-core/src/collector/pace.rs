//! How long the collector pauses between two passes.

use crate::base::{MICROSECOND, MILLISECOND, Nanos};

const BUSY_PAUSE: Nanos = 5 * MILLISECOND;
const LONGEST_PAUSE: Nanos = 16 * MILLISECOND;
/// Fewer calls and operations than this in a pass can wait for the longest pause.
const TRICKLE: usize = 64;

/// What a pass found.
#[derive(Clone, Copy)]
pub(super) struct Intake {
    /// A lane had something, or some work finished.
    pub(super) has_news: bool,
    /// The calls and operations that came from the lanes.
    pub(super) count: usize,
}

pub(super) struct Pace {
    /// When a pass last found a reason to come again soon.
    hurried: Nanos,
}

impl Pace {
    pub(super) fn new(now: Nanos) -> Self {
        Self { hurried: now }
    }

    /// The pause after a pass that `began` then. `cap` is that on pending operations.
    ///
    /// A pass that `reads_events` takes the driver's lock, and a launch that meets it goes to sleep. For
    /// a trickle of work, that would cost the program more than its events do.
    pub(super) fn pause(
        &mut self,
        began: Nanos,
        intake: Intake,
        reads_events: bool,
        cap: i64,
    ) -> Nanos {
        // Fewer passes cost less, but a low cap would fill up between them.
        let shortest = (cap * MICROSECOND / 10).clamp(MILLISECOND, BUSY_PAUSE);
        let can_wait = reads_events && intake.count < TRICKLE && shortest == BUSY_PAUSE;
        if intake.has_news && !can_wait {
            self.hurried = began;
        }
        (began - self.hurried).clamp(shortest, LONGEST_PAUSE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The pauses in ms, after passes that took in so much each.
    fn pauses<const N: usize>(counts: [usize; N], reads_events: bool, cap: i64) -> [Nanos; N] {
        let (mut pace, mut time) = (Pace::new(0), 0);
        counts.map(|count| {
            let pause = pace.pause(time, Intake { has_news: count > 0, count }, reads_events, cap);
            time += pause;
            pause / MILLISECOND
        })
    }

    #[test]
    fn a_trickle_of_events_is_read_seldom_until_it_swells() {
        assert_eq!(pauses([2, 2, 2, 2, 63, 64, 64], true, 80_000), [5, 5, 10, 16, 16, 5, 5]);
    }

    #[test]
    fn only_idleness_slows_the_passes_under_a_low_cap_or_where_they_call_no_driver() {
        assert_eq!(pauses([2, 2, 2, 0, 0, 0, 2], true, 100), [1, 1, 1, 1, 2, 4, 1]);
        assert_eq!(pauses([2, 2, 2, 0, 0, 0, 2], false, 80_000), [5, 5, 5, 5, 10, 16, 5]);
    }
}
