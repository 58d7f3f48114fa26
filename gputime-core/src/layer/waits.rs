//! Finds waits that no timed work explains: the evidence of work that the engine did not see.
//!
//! A call may wait for the work of any other, whose event may come later than its own. So waits are
//! kept for a while, and then set against all the work. Whatever is not known counts as work.

use rustc_hash::FxHashMap;

use crate::base::sum::add;
use crate::model::schema::{CallEvent, OpEvent};

/// A sync takes up to this long with nothing to wait for, as does waking from one.
const SHORTEST_NS: u64 = 200_000;
/// A shorter gap between two operations is the cost of starting the second.
const GAP_NS: u64 = 20_000;
/// By this long after a wait, the work that it waited for has been reported.
const DELAY_NS: u64 = 100_000_000;
/// How many waits, and how many stretches of work, are kept. Up to twice as many gather in between.
const KEPT: usize = 8192;

#[derive(Clone)]
struct Wait {
    path: usize,
    start: u64,
    end: u64,
    wait_ns: u64,
}

#[derive(Clone, Default)]
pub(super) struct Waits {
    /// Starts and ends.
    work: Vec<(u64, u64)>,
    waits: Vec<Wait>,
    /// The work before this time is forgotten.
    horizon: u64,
    latest: u64,
    unexplained: FxHashMap<usize, u64>,
}

impl Waits {
    /// Empty, for the events that come after those of `self`.
    pub(super) fn next(&self) -> Self {
        Self { horizon: self.latest, latest: self.latest, ..Self::default() }
    }

    pub(super) fn add_op(&mut self, op: &OpEvent) {
        self.work.push((op.start_ns, op.end_ns.max(op.start_ns)));
        self.note(op.end_ns);
    }

    pub(super) fn add_call(&mut self, path: usize, call: &CallEvent) {
        if call.wait_ns >= SHORTEST_NS && !call.recursive {
            let end = call.start_ns.saturating_add(call.host_ns);
            self.waits.push(Wait { path, start: call.start_ns, end, wait_ns: call.wait_ns });
            self.note(end);
        }
    }

    /// By the index of a path.
    pub(super) fn unexplained(&self) -> FxHashMap<usize, u64> {
        let mut rest = self.clone();
        rest.settle(u64::MAX);
        rest.unexplained
    }

    fn note(&mut self, time: u64) {
        self.latest = self.latest.max(time);
        if self.work.len().max(self.waits.len()) >= 2 * KEPT {
            self.settle(self.latest.saturating_sub(DELAY_NS));
            self.waits.truncate(KEPT);
            if let Some((_, end)) =
                self.work.drain(..self.work.len().saturating_sub(KEPT)).next_back()
            {
                self.horizon = self.horizon.max(end);
            }
        }
    }

    /// Judges the waits that had ended by `time`.
    fn settle(&mut self, time: u64) {
        self.work.push((0, self.horizon));
        self.work.sort_unstable();
        self.work.dedup_by(|(start, end), (_, last_end)| {
            let joins = start.saturating_sub(*last_end) <= GAP_NS;
            *last_end = if joins { *end.max(last_end) } else { *last_end };
            joins
        });
        let sums = self
            .work
            .iter()
            .scan(0, |sum, (start, end)| Some(std::mem::replace(sum, *sum + (end - start))));
        let earlier: Vec<u64> = sums.collect();
        let work_until = |time: u64| {
            // The first stretch starts at zero.
            let last = self.work.partition_point(|(start, _)| *start <= time) - 1;
            earlier[last] + (time.min(self.work[last].1) - self.work[last].0)
        };
        for wait in self.waits.extract_if(.., |wait| wait.end <= time) {
            let rest = wait.wait_ns.saturating_sub(work_until(wait.end) - work_until(wait.start));
            if rest >= SHORTEST_NS {
                add(self.unexplained.entry(wait.path).or_default(), rest);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: u64 = 1_000_000;

    fn work(waits: &mut Waits, start_ns: u64, length: u64) {
        waits.add_op(&OpEvent { start_ns, end_ns: start_ns + length, ..OpEvent::default() });
    }

    fn wait(waits: &mut Waits, path: usize, start_ns: u64, wait_ns: u64) {
        waits.add_call(
            path,
            &CallEvent { start_ns, host_ns: wait_ns, wait_ns, ..CallEvent::default() },
        );
    }

    #[test]
    fn in_a_long_run_each_wait_is_set_against_work_that_is_reported_after_it() {
        let mut waits = Waits::default();
        for start in (1..=50_000).map(|step| step * 10 * MS) {
            wait(&mut waits, 0, start, 2 * MS);
            wait(&mut waits, 1, start + 4 * MS, 3 * MS);
            work(&mut waits, start, 2 * MS);
            work(&mut waits, start + 4 * MS, MS);
        }
        assert_eq!(Vec::from_iter(waits.unexplained()), [(1, 100_000 * MS)]);
        assert!(waits.work.len().max(waits.waits.len()) <= 2 * KEPT);

        // Neither work that is forgotten nor that of an earlier interval is taken for none.
        wait(&mut waits, 2, 10 * MS, 2 * MS);
        assert!(!waits.unexplained().contains_key(&2));
        let mut next = waits.next();
        wait(&mut next, 0, 500_000 * MS, 2 * MS);
        assert!(next.unexplained().is_empty());
    }
}
