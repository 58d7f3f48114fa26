//! Adds up each call's operations and callees, which arrive in any order.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::emit::Emitter;
use super::sums::Sums;
use crate::base::{Nanos, unsigned};
use crate::queue::{Budget, CallRecord, HeldSpan};

/// How many nodes there is always room for.
const SPARE_NODES: usize = 64;

/// A call that has returned, with the span that it holds open.
struct Returned {
    call: CallRecord,
    span: HeldSpan,
    /// Counts it in its lane's backlog. `None` once it has been taken off the budget.
    backlog: Option<Arc<()>>,
}

#[derive(Default)]
struct Node {
    sums: Sums,
    /// Only a call that has returned knows how many reports to expect.
    returned: Option<Box<Returned>>,
}

/// The calls that are not yet complete, by the ids of their nodes.
pub(super) struct Tree {
    budget: &'static Budget,
    nodes: FxHashMap<u64, Node>,
    /// Calls and handles that are done with their share of the budget, and have not given it back.
    unpaid: usize,
}

impl Tree {
    pub(super) fn new(budget: &'static Budget) -> Self {
        Self { budget, nodes: FxHashMap::default(), unpaid: 0 }
    }

    /// Adds what came of one enqueue.
    pub(super) fn add_work(&mut self, id: u64, add: impl FnOnce(&mut Sums), emitter: &mut Emitter) {
        let complete = self.report(id, add);
        self.emit_waiting(complete, emitter);
    }

    /// Emits the call, and takes its span over, if all its work is in. Returns whether it was.
    pub(super) fn add_if_complete(
        &mut self,
        (call, span): &mut (CallRecord, HeldSpan),
        emitter: &mut Emitter,
    ) -> bool {
        let reports = self.nodes.get(&call.owner.node).map_or(0, |node| node.sums.reports);
        let is_complete = reports == call.tally.children;
        if is_complete {
            self.unpaid += 1;
            let caller = self.emit(call, std::mem::take(span), emitter);
            self.emit_waiting(caller, emitter);
        }
        is_complete
    }

    /// For a call that is not complete. It keeps a clone of `backlog` while it waits.
    pub(super) fn add_waiting(&mut self, (call, span): (CallRecord, HeldSpan), backlog: &Arc<()>) {
        let node = self.nodes.entry(call.owner.node).or_default();
        node.returned = Some(Box::new(Returned { call, span, backlog: Some(Arc::clone(backlog)) }));
    }

    pub(super) fn repay(&mut self) {
        self.budget.repay(std::mem::take(&mut self.unpaid));
    }

    /// Takes the calls that returned before `clear_before` off the budget. All work from before then
    /// is in, so they wait for a future or a handle, which the program may keep for ever.
    pub(super) fn excuse(&mut self, clear_before: Nanos) {
        for returned in self.nodes.values_mut().filter_map(|node| node.returned.as_mut()) {
            if returned.backlog.take_if(|_| returned.call.end < clear_before).is_some() {
                self.unpaid += 1;
            }
        }
        self.repay();
    }

    /// Frees the room that a backlog has left behind.
    pub(super) fn trim(&mut self) {
        self.nodes.shrink_to(SPARE_NODES.max(4 * self.nodes.len()));
    }

    /// Adds a child's figures to a node. Returns the node's call, if it waited only for that child.
    fn report(&mut self, id: u64, add: impl FnOnce(&mut Sums)) -> Option<Box<Returned>> {
        let Node { sums, returned } = self.nodes.entry(id).or_default();
        add(sums);
        sums.reports += 1;
        returned.take_if(|returned| returned.call.tally.children == sums.reports)
    }

    /// Emits a call that has waited, and then each caller that waited only for it.
    fn emit_waiting(&mut self, mut next: Option<Box<Returned>>, emitter: &mut Emitter) {
        while let Some(returned) = next {
            self.unpaid += usize::from(returned.backlog.is_some());
            next = self.emit(&returned.call, returned.span, emitter);
        }
    }

    /// Returns the caller, if that is now complete.
    fn emit(
        &mut self,
        call: &CallRecord,
        span: HeldSpan,
        emitter: &mut Emitter,
    ) -> Option<Box<Returned>> {
        let Node { sums, .. } = &mut self.nodes.remove(&call.owner.node).unwrap_or_default();
        let tally = &call.tally;
        sums.captured += tally.captured;
        sums.lost += tally.dropped_callees + tally.losses.total();
        sums.own_losses.extend(&tally.losses);
        emitter.call(call, span, sums);
        if self.unpaid >= 256 {
            self.repay();
        }
        self.report(call.parent?.0, |parent| {
            if call.is_call() {
                parent.add_callee(sums);
                parent.callees.insert(unsigned(call.start), unsigned(call.end));
            } else {
                parent.add_part(sums);
            }
        })
    }
}
