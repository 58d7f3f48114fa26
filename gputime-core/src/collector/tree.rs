//! Adds up each call's operations and callees, which arrive in any order.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;

use super::emit::Emitter;
use super::record::CallRecord;
use crate::base::intervals::IntervalSet;
use crate::base::unsigned;
use crate::engine::{Finished, Outcome};
use crate::schema::{Losses, OpKind};

/// What has been reported to one call so far.
#[derive(Default)]
pub(super) struct Sums {
    reports: u64,
    pub(super) by_kind: [Option<u64>; OpKind::ALL.len()],
    pub(super) doubt: u64,
    pub(super) captured: u64,
    pub(super) lost: u64,
    /// When its work ran.
    pub(super) running: IntervalSet,
    /// When it had work enqueued, whether running or not.
    pub(super) outstanding: IntervalSet,
    /// The lowest and highest ordinal.
    pub(super) devices: Option<(u32, u32)>,
    pub(super) own_time: u64,
    pub(super) own_ops: u64,
    pub(super) own_losses: Losses,
}

impl Sums {
    fn add_work(&mut self, outcome: &Outcome) {
        match outcome {
            Ok(ops) => ops.iter().for_each(|op| self.add_op(op)),
            Err(loss) => {
                self.own_losses.add(*loss, 1);
                self.lost += 1;
            }
        }
    }

    fn add_op(&mut self, &Finished { kind, ref reading, .. }: &Finished) {
        let (time, end) = (unsigned(reading.duration), unsigned(reading.end));
        *self.by_kind[kind as usize].get_or_insert(0) += time;
        self.doubt += unsigned(reading.doubt);
        self.running.insert(unsigned(reading.start), end);
        self.outstanding.insert(unsigned(reading.enqueued.min(reading.start)), end);
        self.add_devices((reading.device, reading.device));
        self.own_time += time;
        self.own_ops += 1;
    }

    fn add_callee(&mut self, callee: &Self) {
        for (sum, time) in self.by_kind.iter_mut().zip(callee.by_kind) {
            if let Some(time) = time {
                *sum.get_or_insert(0) += time;
            }
        }
        self.doubt += callee.doubt;
        self.captured += callee.captured;
        self.lost += callee.lost;
        self.running.extend(&callee.running);
        self.outstanding.extend(&callee.outstanding);
        callee.devices.into_iter().for_each(|devices| self.add_devices(devices));
    }

    /// The work done through a handle is the call's own.
    fn add_handle(&mut self, handle: &Self) {
        self.add_callee(handle);
        self.own_time += handle.own_time;
        self.own_ops += handle.own_ops;
        self.own_losses.extend(&handle.own_losses);
    }

    fn add_devices(&mut self, (low, high): (u32, u32)) {
        let (lowest, highest) = self.devices.unwrap_or((low, high));
        self.devices = Some((lowest.min(low), highest.max(high)));
    }
}

/// The calls that are not yet complete.
#[derive(Default)]
pub(super) struct Tree {
    sums: FxHashMap<u64, Sums>,
    /// Those that have returned, and so have said how many reports to expect.
    returned: FxHashMap<u64, CallRecord>,
}

impl Tree {
    pub(super) fn add_work(&mut self, node: u64, outcome: &Outcome, emitter: &mut Emitter) {
        if let Some((call, sums)) = self.report(node, |sums| sums.add_work(outcome)) {
            self.complete(call, sums, emitter);
        }
    }

    pub(super) fn add_call(&mut self, call: CallRecord, emitter: &mut Emitter) {
        if call.tally.children == 0 {
            return self.complete(call, Sums::default(), emitter);
        }
        match self.sums.entry(call.owner.node) {
            Entry::Occupied(sums) if sums.get().reports == call.tally.children => {
                let sums = sums.remove();
                self.complete(call, sums, emitter);
            }
            _ => _ = self.returned.insert(call.owner.node, call),
        }
    }

    /// Adds one report to `node`, and takes the node out if that was its last.
    fn report(&mut self, node: u64, add: impl FnOnce(&mut Sums)) -> Option<(CallRecord, Sums)> {
        let sums = self.sums.entry(node).or_default();
        add(sums);
        sums.reports += 1;
        if self.returned.get(&node)?.tally.children != sums.reports {
            return None;
        }
        self.returned.remove(&node).zip(self.sums.remove(&node))
    }

    /// Emits a call, and then each caller that waited only for it.
    fn complete(&mut self, mut call: CallRecord, mut sums: Sums, emitter: &mut Emitter) {
        loop {
            sums.captured += call.tally.captured;
            sums.lost += call.tally.losses.total() + call.tally.dropped_callees;
            sums.own_losses.extend(&call.tally.losses);
            let add = if call.is_call() { Sums::add_callee } else { Sums::add_handle };
            let parent = call.parent;
            emitter.call(call, &sums);
            match parent.and_then(|(node, _)| self.report(node, |parent| add(parent, &sums))) {
                Some(next) => (call, sums) = next,
                None => return,
            }
        }
    }
}
