//! Holds each tree of calls back until its root has ended, and shows whether that was slow.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use crate::base::warn_once;
use crate::model::schema::{CallEvent, OpEvent};

/// About 170 MiB, if each is a call with one field.
const MOST_SLICES: usize = 250_000;

pub(super) enum Held {
    Op(Box<OpEvent>),
    Call(Box<CallEvent>),
}

/// In the order of the events, so callees come before their callers.
#[derive(Default)]
pub(super) struct Tree {
    pub(super) slices: Vec<Held>,
    /// Some slices may have been dropped for want of room.
    pub(super) is_cut: bool,
}

pub(super) struct Trees {
    threshold_ns: u64,
    /// What has come so far for each call whose own event has not.
    open: FxHashMap<u64, Tree>,
    slices: usize,
    most_slices: usize,
    /// A call that began by then may have lost its entry, and its mark with that.
    forgotten_ns: u64,
}

impl Trees {
    pub(super) fn new(threshold_ns: u64) -> Self {
        let (open, slices, forgotten_ns) = Default::default();
        Self { threshold_ns, open, slices, most_slices: MOST_SLICES, forgotten_ns }
    }

    pub(super) fn add_op(&mut self, op: &OpEvent) {
        if let Some(call) = op.call_id {
            self.open.entry(call).or_default().slices.push(Held::Op(Box::new(op.clone())));
            self.count(op.end_ns);
        }
    }

    /// For a slow outermost call, returns what is under it.
    pub(super) fn add_call(&mut self, call: &CallEvent) -> Option<Tree> {
        let mut tree = self.open.remove(&call.id).unwrap_or_default();
        let Some(parent) = call.parent_id else {
            self.slices -= tree.slices.len();
            tree.is_cut |= call.start_ns <= self.forgotten_ns;
            return (call.total_ns > self.threshold_ns).then_some(tree);
        };
        let caller = self.open.entry(parent).or_default();
        caller.is_cut |= tree.is_cut;
        caller.slices.append(&mut tree.slices);
        caller.slices.push(Held::Call(Box::new(call.clone())));
        self.count(call.start_ns.saturating_add(call.total_ns));
        None
    }

    /// Makes room, if need be, at the expense of the largest trees.
    fn count(&mut self, time_ns: u64) {
        self.slices += 1;
        if self.slices <= self.most_slices {
            return;
        }
        warn_once!(
            "GPUTIME_SLOW can hold {MOST_SLICES} slices of calls that have not ended, so the largest \
             trees are cut. If a timed loop makes the requests, give them `parent = None`"
        );
        let mut trees = Vec::from_iter(self.open.values_mut());
        trees.sort_unstable_by_key(|tree| Reverse(tree.slices.len()));
        for tree in trees {
            if self.slices > self.most_slices / 2 {
                self.slices -= tree.slices.len();
                *tree = Tree { slices: Vec::new(), is_cut: true };
            }
        }
        if self.open.len() > self.most_slices {
            self.open.retain(|_, tree| !tree.slices.is_empty());
            self.forgotten_ns = time_ns.max(self.forgotten_ns);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn op(call: u64) -> OpEvent {
        OpEvent { call_id: Some(call), end_ns: 2, ..OpEvent::default() }
    }

    fn call(id: u64, parent_id: Option<u64>) -> CallEvent {
        CallEvent { id, parent_id, start_ns: 1, total_ns: 11, ..CallEvent::default() }
    }

    #[test]
    fn a_loop_gives_way_to_a_request_and_is_marked() {
        let mut trees = Trees { most_slices: 100, ..Trees::new(10) };
        (0..9).for_each(|_| trees.add_op(&op(1)));
        (0..1000).for_each(|_| trees.add_op(&op(3)));
        assert!(trees.slices <= 100 && trees.add_call(&call(3, Some(2))).is_none());
        let [request, looped] = [1, 2].map(|id| trees.add_call(&call(id, None)).unwrap());
        assert_eq!((request.slices.len(), request.is_cut, looped.is_cut), (9, false, true));
        assert_eq!((trees.slices, trees.open.len()), (0, 0));
    }

    #[test]
    fn calls_that_never_end_take_bounded_room_and_none_passes_for_whole() {
        let mut trees = Trees { most_slices: 100, ..Trees::new(10) };
        (0..1000).for_each(|id| trees.add_op(&op(id)));
        assert!(trees.open.len() <= 200);
        for id in 0..1000 {
            let tree = trees.add_call(&call(id, None)).unwrap();
            assert!(tree.is_cut || tree.slices.len() == 1);
        }
    }
}
