//! Charges each idle gap of a device to the timed function that the host was in.
//!
//! "The host" is the thread that ended the gap by enqueueing work. Operations come in no strict
//! order, so they wait in a window and are then read by start time, which gives the gaps. Calls wait
//! until the gaps round them are known. A callee's event precedes its caller's, so if each call
//! claims whatever is left of the gaps that it spans, the innermost gets them.

mod gaps;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, VecDeque};

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use self::gaps::Gaps;
use crate::schema::{CallEvent, OpEvent};

/// How many operations, and how many calls, may wait.
const WINDOW: usize = 32_768;
const MOST_DEVICES: usize = 64;
/// Pairs of a thread and a device.
const MOST_FEEDS: usize = 256;
const MOST_OPEN_CALLS: usize = 131_072;
const MOST_THREADS_A_CALL: usize = 16;

type Threads = SmallVec<[u64; 2]>;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Op {
    start: u64,
    end: u64,
    device: u64,
    thread: u64,
}

#[derive(Clone)]
struct Call {
    start: u64,
    end: u64,
    function: usize,
    threads: Threads,
}

#[derive(Clone)]
struct Device {
    /// Its gaps are known up to here.
    known_until: u64,
    last_thread: u64,
    waiting_ops: usize,
}

/// Idle time by the index of a function, or under `None` where the host was in no timed call.
pub(super) type Charges = FxHashMap<Option<usize>, u64>;

#[derive(Clone, Default)]
pub(super) struct IdleSums {
    /// Work before this time went to an earlier report, so its absence means nothing.
    since: u64,
    last_end: u64,
    ops: BinaryHeap<Reverse<Op>>,
    calls: VecDeque<Call>,
    /// The threads that have worked for each call whose event is still to come.
    workers: FxHashMap<u64, Threads>,
    devices: BTreeMap<u64, Device>,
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
    pub(super) fn add_op(&mut self, op: &OpEvent, began: u64) {
        if self.devices.len() >= MOST_DEVICES && !self.devices.contains_key(&op.device) {
            return;
        }
        let new = Device { known_until: self.since, last_thread: op.thread, waiting_ops: 0 };
        self.devices.entry(op.device).or_insert(new).waiting_ops += 1;
        self.last_end = self.last_end.max(op.end_ns);
        let (start, end) = (op.start_ns, op.end_ns.max(op.start_ns));
        self.ops.push(Reverse(Op { start, end, device: op.device, thread: op.thread }));
        self.note_workers(op.call_id, &[op.thread]);
        if self.ops.len() > WINDOW {
            self.read_op(began);
            while self.calls.front().is_some_and(|call| self.is_known(call.end)) {
                self.charge_call();
            }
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
        self.calls.push_back(Call { start: call.start_ns, end, function, threads });
        if self.calls.len() > WINDOW {
            // A gap that is still open goes to this call's caller: the device may yet prove busy.
            let end = self.calls[0].end;
            while !self.ops.is_empty() && !self.is_known(end) {
                self.read_op(began);
            }
            self.charge_call();
        }
    }

    /// The charges so far, for the time from `began` to `ended`.
    pub(super) fn charges(&self, (began, ended): (u64, u64)) -> Charges {
        let mut rest = self.clone();
        while !rest.ops.is_empty() {
            rest.read_op(began);
        }
        for (index, device) in &rest.devices {
            let gaps = rest.gaps.entry((device.last_thread, *index)).or_default();
            gaps.push(device.known_until, ended);
        }
        while !rest.calls.is_empty() {
            rest.charge_call();
        }
        for gaps in rest.gaps.values_mut() {
            charge(&mut rest.charges, None, gaps.claim(began, ended));
        }
        rest.charges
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

    /// Whether no waiting operation can show a gap before `time`.
    fn is_known(&self, time: u64) -> bool {
        let mut devices = self.devices.values();
        devices.all(|device| device.known_until >= time || device.waiting_ops == 0)
    }

    /// Takes the earliest operation, and keeps the gap before it.
    fn read_op(&mut self, began: u64) {
        let Some(Reverse(op)) = self.ops.pop() else {
            return;
        };
        let Some(device) = self.devices.get_mut(&op.device) else {
            return;
        };
        self.gaps.entry((op.thread, op.device)).or_default().push(device.known_until, op.start);
        device.waiting_ops -= 1;
        if op.end >= device.known_until {
            (device.known_until, device.last_thread) = (op.end, op.thread);
        }
        if self.gaps.len() > MOST_FEEDS {
            let stalest = self.gaps.iter().min_by_key(|(_, gaps)| gaps.end()).map(|(key, _)| *key);
            if let Some(mut gaps) = stalest.and_then(|key| self.gaps.remove(&key)) {
                charge(&mut self.charges, None, gaps.claim(began, u64::MAX));
            }
        }
    }

    fn charge_call(&mut self) {
        let Some(call) = self.calls.pop_front() else {
            return;
        };
        for thread in call.threads {
            for (_, gaps) in self.gaps.range_mut((thread, 0)..=(thread, u64::MAX)) {
                charge(&mut self.charges, Some(call.function), gaps.claim(call.start, call.end));
            }
        }
    }
}

fn charge(charges: &mut Charges, function: Option<usize>, idle_ns: u64) {
    if idle_ns > 0 {
        super::sums::add(charges.entry(function).or_default(), idle_ns, 1);
    }
}
