//! Adds up each call's operations and callees, which arrive in any order.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use tracing::Span;

use super::emit::Emitter;
use crate::base::intervals::IntervalSet;
use crate::base::sum::add_some;
use crate::base::{Nanos, unsigned};
use crate::model::reading::{Finished, Outcome};
use crate::model::schema::{Losses, OpKind};
use crate::queue::{Budget, CallRecord};
use crate::sys;

/// How many nodes are kept for use again, however few are needed.
const SPARE_NODES: usize = 1024;

/// What has been reported to one call so far.
#[derive(Default)]
pub(super) struct Sums {
    reports: u64,
    pub(super) gpu: Option<u64>,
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
        add_some(&mut self.gpu, Some(time));
        if let Some(sum) = kind.among(&mut self.by_kind) {
            add_some(sum, Some(time));
        }
        self.doubt += unsigned(reading.doubt);
        self.running.insert(unsigned(reading.start), end);
        self.outstanding.insert(unsigned(reading.enqueued.min(reading.start)), end);
        self.add_devices((reading.device, reading.device));
        self.own_time += time;
        self.own_ops += 1;
    }

    fn add_callee(&mut self, callee: &Self) {
        add_some(&mut self.gpu, callee.gpu);
        for (sum, time) in self.by_kind.iter_mut().zip(&callee.by_kind) {
            add_some(sum, *time);
        }
        self.doubt += callee.doubt;
        self.captured += callee.captured;
        self.lost += callee.lost;
        self.running.extend(&callee.running);
        self.outstanding.extend(&callee.outstanding);
        if let Some(devices) = callee.devices {
            self.add_devices(devices);
        }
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

/// A call that has returned, with the span that it holds open.
struct Returned {
    call: CallRecord,
    span: Span,
    /// Counts it in its lane's backlog. `None` once it has been taken off the budget.
    backlog: Option<Arc<()>>,
}

#[derive(Default)]
struct Node {
    sums: Sums,
    /// Only a call that has returned knows how many reports to expect.
    returned: Option<Box<Returned>>,
}

/// The calls that are not yet complete.
pub(super) struct Tree {
    budget: &'static Budget,
    /// Nodes are large, so they stay in place and are used again.
    nodes: Vec<Node>,
    free: Vec<usize>,
    by_id: FxHashMap<u64, usize>,
    /// Calls and handles that are done with their share of the budget, and have not given it back.
    unpaid: usize,
}

impl Tree {
    pub(super) fn new(budget: &'static Budget) -> Self {
        Self { budget, nodes: Vec::new(), free: Vec::new(), by_id: FxHashMap::default(), unpaid: 0 }
    }

    pub(super) fn add_work(&mut self, id: u64, outcome: &Outcome, emitter: &mut Emitter) {
        let index = self.node(id);
        self.nodes[index].sums.add_work(outcome);
        if let Some(returned) = self.nodes[index].count_report() {
            self.complete(Some((index, returned)), emitter);
        }
    }

    /// If the call has to wait for its work, it keeps a clone of `backlog` meanwhile.
    pub(super) fn add_call(
        &mut self,
        call: CallRecord,
        span: Span,
        backlog: &Arc<()>,
        emitter: &mut Emitter,
    ) {
        let index = self.node(call.owner.node);
        if self.nodes[index].sums.reports == call.tally.children {
            self.unpaid += 1;
            let caller = self.emit(index, &call, span, emitter);
            self.complete(caller, emitter);
        } else {
            let backlog = Some(Arc::clone(backlog));
            self.nodes[index].returned = Some(Box::new(Returned { call, span, backlog }));
        }
    }

    pub(super) fn repay(&mut self) {
        self.budget.repay(std::mem::take(&mut self.unpaid));
    }

    /// Takes the calls that returned before `clear_before` off the budget. All work from before then
    /// is in, so they wait for a future or a handle, which the program may keep for ever.
    pub(super) fn excuse(&mut self, clear_before: Nanos) {
        for index in self.by_id.values() {
            if let Some(returned) = &mut self.nodes[*index].returned
                && returned.backlog.take_if(|_| returned.call.end < clear_before).is_some()
            {
                self.unpaid += 1;
            }
        }
        self.repay();
    }

    /// Frees the nodes that a backlog has left behind.
    pub(super) fn trim(&mut self) {
        if self.nodes.len() <= SPARE_NODES.max(4 * self.by_id.len()) {
            return;
        }
        let mut old = std::mem::take(&mut self.nodes);
        for index in self.by_id.values_mut() {
            self.nodes.push(std::mem::take(&mut old[*index]));
            *index = self.nodes.len() - 1;
        }
        old.clear();
        sys::shrink(&mut old, 1);
        self.free = Vec::new();
        self.by_id.shrink_to_fit();
    }

    fn node(&mut self, id: u64) -> usize {
        *self.by_id.entry(id).or_insert_with(|| {
            self.free.pop().unwrap_or_else(|| {
                self.nodes.push(Node::default());
                self.nodes.len() - 1
            })
        })
    }

    /// Emits a call that has waited, and then each caller that waited only for it.
    fn complete(&mut self, mut next: Option<(usize, Box<Returned>)>, emitter: &mut Emitter) {
        while let Some((index, returned)) = next {
            self.unpaid += usize::from(returned.backlog.is_some());
            next = self.emit(index, &returned.call, returned.span, emitter);
        }
    }

    /// Returns the caller, if that is now complete.
    fn emit(
        &mut self,
        index: usize,
        call: &CallRecord,
        span: Span,
        emitter: &mut Emitter,
    ) -> Option<(usize, Box<Returned>)> {
        let sums = &mut self.nodes[index].sums;
        sums.captured += call.tally.captured;
        sums.lost += call.tally.dropped_callees;
        if call.tally.losses != Losses::default() {
            sums.lost += call.tally.losses.total();
            sums.own_losses.extend(&call.tally.losses);
        }
        emitter.call(call, span, sums);
        if self.unpaid >= 256 {
            self.repay();
        }

        let caller = call.parent.and_then(|(id, _)| {
            let parent_index = self.node(id);
            let [parent, child] = self.nodes.get_disjoint_mut([parent_index, index]).ok()?;
            let add = if call.is_call() { Sums::add_callee } else { Sums::add_handle };
            add(&mut parent.sums, &child.sums);
            Some((parent_index, parent.count_report()?))
        });
        self.nodes[index].sums = Sums::default();
        self.by_id.remove(&call.owner.node);
        self.free.push(index);
        caller
    }
}

impl Node {
    /// Returns the call, if that was the last report that it expected.
    fn count_report(&mut self) -> Option<Box<Returned>> {
        self.sums.reports += 1;
        self.returned.take_if(|returned| returned.call.tally.children == self.sums.reports)
    }
}
