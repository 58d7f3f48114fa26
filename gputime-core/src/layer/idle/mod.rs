//! Charges each idle gap of a device to the timed function that the host was in.
//!
//! "The host" is the thread that ended the gap by enqueueing work. Operations come in no strict
//! order, and calls later still, so both wait in a window and are then read in order of time.
//! Operations leave gaps. A callee returns before its caller, so if each call claims whatever is left
//! of the gaps that it spans, the innermost gets them.

mod gaps;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use self::gaps::Gaps;
use crate::base::sum::add;
use crate::model::schema::{CallEvent, OpEvent};

/// How many operations, and how many calls, may wait.
const WINDOW: usize = 32_768;
const MOST_DEVICES: usize = 64;
/// Pairs of a thread and a device.
const MOST_FEEDS: usize = 256;
const MOST_OPEN_CALLS: usize = 131_072;
const MOST_THREADS_A_CALL: usize = 16;

type Threads = SmallVec<[u64; 2]>;

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Op {
    start: u64,
    end: u64,
    thread: u64,
}

/// Ordered by return. Of two that return together, the callee began later.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Call {
    end: u64,
    start: Reverse<u64>,
    function: usize,
    threads: Threads,
}

#[derive(Clone, Default)]
struct Device {
    waiting: BinaryHeap<Reverse<Op>>,
    /// Its gaps are known up to here.
    known_until: u64,
    /// The operation that ends last.
    last: Op,
}

/// Idle time by the index of a function, or under `None` where the host was in no timed call.
pub(super) type Charges = FxHashMap<Option<usize>, u64>;

#[derive(Clone, Default)]
pub(super) struct IdleSums {
    /// Work before this time went to an earlier report, so its absence means nothing.
    since: u64,
    last_end: u64,
    devices: BTreeMap<u64, Device>,
    calls: BinaryHeap<Reverse<Call>>,
    /// The threads that have worked for each call whose event is still to come.
    workers: FxHashMap<u64, Threads>,
    /// By thread, then device.
    gaps: BTreeMap<(u64, u64), Gaps>,
    charges: Charges,
}

impl IdleSums {
    /// Empty sums, for the events that come after those of `self`.
    pub(super) fn next(&self) -> Self {
        Self { since: self.last_end, last_end: self.last_end, ..Self::default() }
    }

    /// `began` is the earliest time in any event so far.
    pub(super) fn add_op(&mut self, event: &OpEvent, began: u64) {
        if self.devices.len() >= MOST_DEVICES && !self.devices.contains_key(&event.device) {
            return;
        }
        let op = Op {
            start: event.start_ns,
            end: event.end_ns.max(event.start_ns),
            thread: event.thread,
        };
        let new = Device { known_until: self.since, ..Device::default() };
        let device = self.devices.entry(event.device).or_insert(new);
        device.waiting.push(Reverse(op));
        if op.end >= device.last.end {
            device.last = op;
        }
        self.last_end = self.last_end.max(op.end);
        self.note_workers(event.call_id, &[op.thread]);
        if self.waiting_ops() > WINDOW {
            let heads = self.devices.values().filter_map(|device| device.waiting.peek());
            let earliest = heads.map(|Reverse(op)| op.start).min().unwrap_or(0);
            self.settle(earliest, began);
        }
    }

    pub(super) fn add_call(&mut self, call: &CallEvent, function: usize, began: u64) {
        let mut threads = self.workers.remove(&call.id).unwrap_or_default();
        if !threads.contains(&call.thread) {
            threads.push(call.thread);
        }
        self.note_workers(call.parent_id, &threads);
        let end = call.start_ns.saturating_add(call.host_ns);
        self.last_end = self.last_end.max(end);
        self.calls.push(Reverse(Call { end, start: Reverse(call.start_ns), function, threads }));
        if self.calls.len() > WINDOW {
            let earliest = self.calls.peek().map_or(0, |Reverse(call)| call.end);
            self.settle(earliest, began);
        }
    }

    /// The charges so far, for the time from `began` to `ended`. Each `open` call comes with its id,
    /// its function and the time that its work spans.
    pub(super) fn charges(
        &self,
        (began, ended): (u64, u64),
        open: impl IntoIterator<Item = (u64, usize, (u64, u64))>,
    ) -> Charges {
        let mut rest = self.clone();
        for (id, function, (start, end)) in open {
            let threads = rest.workers.remove(&id).unwrap_or_default();
            rest.calls.push(Reverse(Call { end, start: Reverse(start), function, threads }));
        }
        // No operation ends the last gap, so it stays with the thread that fed the device last.
        for device in rest.devices.values_mut() {
            device.waiting.push(Reverse(Op { start: ended, end: ended, ..device.last }));
        }
        rest.settle(u64::MAX, began);
        for gaps in rest.gaps.values_mut() {
            charge(&mut rest.charges, None, gaps.claim(began, ended));
        }
        rest.charges
    }

    fn waiting_ops(&self) -> usize {
        self.devices.values().map(|device| device.waiting.len()).sum()
    }

    fn note_workers(&mut self, call: Option<u64>, threads: &[u64]) {
        let Some(call) = call else {
            return;
        };
        // Entries pile up only if a filter hides call events. A call still claims on its own thread.
        if self.workers.len() >= MOST_OPEN_CALLS {
            self.workers.clear();
        }
        let known = self.workers.entry(call).or_default();
        for thread in threads {
            if known.len() < MOST_THREADS_A_CALL && !known.contains(thread) {
                known.push(*thread);
            }
        }
    }

    /// Charges the calls that had returned by `time`, each before later gaps can crowd out its own.
    fn settle(&mut self, time: u64, began: u64) {
        while self.calls.peek().is_some_and(|Reverse(call)| call.end <= time)
            && let Some(Reverse(Call { end, start: Reverse(start), function, threads })) =
                self.calls.pop()
        {
            self.find_gaps(end, began);
            for thread in threads {
                for (_, gaps) in self.gaps.range_mut((thread, 0)..=(thread, u64::MAX)) {
                    charge(&mut self.charges, Some(function), gaps.claim(start, end));
                }
            }
        }
        self.find_gaps(time, began);
    }

    /// Reads the operations that had begun by `time`. A device with none waiting has no gap yet: it
    /// may be running something long.
    fn find_gaps(&mut self, time: u64, began: u64) {
        for (index, device) in &mut self.devices {
            while let Some(&Reverse(op)) = device.waiting.peek() {
                let gap_end = op.start.min(time);
                if device.known_until < gap_end {
                    let gaps = self.gaps.entry((op.thread, *index)).or_default();
                    gaps.push(std::mem::replace(&mut device.known_until, gap_end), gap_end);
                }
                if op.start > time {
                    break;
                }
                device.known_until = device.known_until.max(op.end);
                device.waiting.pop();
            }
        }
        let excess = self.gaps.len().saturating_sub(MOST_FEEDS);
        if excess > 0 {
            let mut feeds: Vec<_> =
                self.gaps.iter().map(|(key, gaps)| (gaps.end(), *key)).collect();
            let (stalest, ..) = feeds.select_nth_unstable(excess);
            for mut gaps in stalest.iter().filter_map(|(_, key)| self.gaps.remove(key)) {
                charge(&mut self.charges, None, gaps.claim(began, u64::MAX));
            }
        }
    }
}

fn charge(charges: &mut Charges, function: Option<usize>, idle_ns: u64) {
    if idle_ns > 0 {
        add(charges.entry(function).or_default(), idle_ns);
    }
}
