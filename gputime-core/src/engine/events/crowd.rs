//! Notices untimed threads that are launching, by how often they make our own enqueues stall.

/// How many enqueues make up "recent", and how far ahead of the readings they are looked at.
pub(super) const WINDOW: usize = 32;
/// A quiet thread's enqueues stall far less often than this.
const CROWDED: f32 = 0.25;

#[derive(Default)]
pub(super) struct Crowd {
    /// The share of recent enqueues that stalled.
    stalled: f32,
    /// How many enqueues have been noted and not yet asked about.
    ahead: usize,
    /// How many of those had a crowd round them.
    crowded: usize,
}

impl Crowd {
    /// A crowd takes a while to show, so it also counts against the enqueues just before this one.
    pub(super) fn note(&mut self, stalled: bool) {
        self.stalled += (f32::from(stalled) - self.stalled) / WINDOW as f32;
        self.ahead += 1;
        if self.stalled > CROWDED {
            self.crowded = self.ahead;
        }
    }

    /// Whether there was one round the next of the enqueues that have been noted.
    pub(super) fn next(&mut self) -> bool {
        let is_crowded = self.crowded > 0;
        (self.ahead, self.crowded) = (self.ahead.saturating_sub(1), self.crowded.saturating_sub(1));
        is_crowded
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Which of 300 enqueues are taken to be in a crowd.
    fn crowded(stalls: impl Fn(usize) -> bool) -> Vec<usize> {
        let mut crowd = Crowd::default();
        (0..WINDOW).for_each(|index| crowd.note(stalls(index)));
        let is_crowded = |index: &usize| {
            crowd.note(stalls(index + WINDOW));
            crowd.next()
        };
        (0..300).filter(is_crowded).collect()
    }

    #[test]
    fn a_crowd_covers_its_first_enqueue_and_its_last_and_then_passes() {
        let found = crowded(|index| (100..200).contains(&index) && index % 2 == 0);
        assert!((100..200).all(|index| found.contains(&index)), "{found:?}");
        assert!(found.iter().all(|index| (70..240).contains(index)), "{found:?}");
    }

    #[test]
    fn stalls_now_and_then_are_no_crowd() {
        assert_eq!(crowded(|index| index % 10 == 0), [0usize; 0]);
    }
}
