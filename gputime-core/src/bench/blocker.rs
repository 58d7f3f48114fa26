//! Chooses how long the kernel in front of each sample runs.
//!
//! While it runs, the host enqueues the whole sample, so no host time gets between the events. It
//! ends by itself, so unlike a gate it cannot deadlock with a closure that waits for the GPU.

/// Event pairs are steady only behind a wait of some length.
pub(super) const SHORTEST_NS: u64 = 60_000;
const LONGEST_NS: u64 = 20_000_000;
/// A closure that outlasts this many ever longer blockers is waiting for them.
const MOST_MISSES: u32 = 3;

pub(super) struct Blocker {
    next_ns: u64,
    /// The length that the last hidden sample called for.
    enough_ns: u64,
    misses: u32,
}

impl Blocker {
    pub(super) fn new() -> Self {
        Self { next_ns: SHORTEST_NS, enough_ns: SHORTEST_NS, misses: 0 }
    }

    pub(super) fn ns(&self) -> u64 {
        self.next_ns
    }

    /// Takes in how long the host took to enqueue a sample, and whether the blocker hid that.
    pub(super) fn learn(&mut self, host_ns: u64, hidden: bool) {
        let wanted = host_ns.saturating_mul(2).clamp(SHORTEST_NS, LONGEST_NS);
        if hidden {
            // It shrinks by steps, so that one quick run does not expose the next.
            self.enough_ns = wanted.max(self.next_ns - self.next_ns / 4);
            (self.next_ns, self.misses) = (self.enough_ns, 0);
        } else {
            self.misses = self.misses.saturating_add(1);
            self.next_ns = if self.misses < MOST_MISSES { wanted } else { self.enough_ns };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The length after 50 runs of a closure whose host time may depend on the blocker.
    fn after(mut blocker: Blocker, host_ns: impl Fn(u64) -> u64) -> Blocker {
        for _ in 0..50 {
            let host_ns = host_ns(blocker.ns());
            blocker.learn(host_ns, host_ns < blocker.ns());
        }
        blocker
    }

    #[test]
    fn it_follows_the_host_time_up_and_down() {
        let slow = after(Blocker::new(), |_| 500_000);
        assert_eq!(slow.ns(), 1_000_000);
        assert_eq!(after(slow, |_| 5_000).ns(), SHORTEST_NS);
    }

    #[test]
    fn it_stays_short_where_no_length_would_do() {
        assert_eq!(after(Blocker::new(), |blocker| blocker + 10_000).ns(), SHORTEST_NS);
        assert_eq!(after(Blocker::new(), |_| 2 * LONGEST_NS).ns(), SHORTEST_NS);
    }
}
