//! Gives the work of a graph's replay to the calls that captured it.
//!
//! Each of those calls is reported once more, below the call that replays. A function that is on the
//! replay's path already is passed over, so one that captures and then replays is not its own callee.

use std::cmp::Reverse;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::emit::Emitter;
use super::sums::Sums;
use crate::base::unsigned;
use crate::model::reading::{Finished, Reading};
use crate::model::site::{Steps, Trail};
use crate::queue::{CallRecord, HeldSpan, Owner, Source};
use crate::runtime::Runtime;

struct Replayed {
    record: CallRecord,
    sums: Sums,
    /// Its index. `None` for the call that replays.
    caller: Option<usize>,
}

pub(super) struct Splitter {
    runtime: &'static Runtime,
    steps: Steps,
    /// Those of the replay in hand, callers first.
    calls: Vec<Replayed>,
    /// By the address of a trail.
    places: FxHashMap<*const Trail, Option<usize>>,
}

impl Splitter {
    pub(super) fn new(runtime: &'static Runtime) -> Self {
        Self { runtime, steps: Steps::default(), calls: Vec::new(), places: FxHashMap::default() }
    }

    /// Emits `ops` and the calls that captured them, and returns what they add to the call that
    /// replays. `None`, with nothing emitted, if they are not the nodes of a replay.
    pub(super) fn emit(
        &mut self,
        source: &Source,
        thread: u32,
        ops: &[Finished],
        emitter: &mut Emitter,
    ) -> Option<Sums> {
        let captors = self.runtime.engines.captors(ops)?;
        let mut whole = Sums { launches: 1, ..Sums::default() };
        for (op, captor) in ops.iter().zip(&captors) {
            match self.place(captor.as_ref(), source, thread, op) {
                Some(index) => {
                    let Replayed { record, sums, .. } = &mut self.calls[index];
                    emitter.op(&Source::Call(record.owner.clone()), thread, op, false);
                    // The call begins with its first operation, so that is when the rest was queued.
                    let reading = Reading { enqueued: record.start, ..op.reading };
                    sums.add_op(&Finished { reading, ..*op });
                }
                None => {
                    emitter.op(source, thread, op, captor.is_none());
                    whole.add_op(op);
                }
            }
        }
        for index in (0..self.calls.len()).rev() {
            let (earlier, rest) = self.calls.split_at_mut(index);
            let Replayed { sums, caller, .. } = &rest[0];
            caller.map_or(&mut whole, |caller| &mut earlier[caller].sums).add_callee(sums);
        }
        // As calls end: a callee before its caller.
        self.calls.sort_by_key(|call| (call.sums.running.end(), Reverse(call.record.owner.call)));
        for Replayed { record, sums, .. } in self.calls.drain(..) {
            emitter.call(&record, HeldSpan::default(), &sums);
        }
        self.places.clear();
        if let Some((op, end)) = ops.first().zip(whole.running.end()) {
            whole.outstanding.insert(unsigned(op.reading.enqueued), end);
        }
        Some(whole)
    }

    /// The index of the call that `op` goes to, which begins with `op` if it is new.
    fn place(
        &mut self,
        trail: Option<&Arc<Trail>>,
        source: &Source,
        thread: u32,
        op: &Finished,
    ) -> Option<usize> {
        let trail = trail?;
        if let Some(known) = self.places.get(&Arc::as_ptr(trail)) {
            return *known;
        }
        let caller = self.place(trail.caller.as_ref(), source, thread, op);
        let is_round_replay =
            source.owner().is_some_and(|owner| owner.path.includes(trail.path.site));
        let place = if is_round_replay { caller } else { Some(self.calls.len()) };
        if !is_round_replay {
            let parent = caller.map(|caller| &self.calls[caller].record.owner).or(source.owner());
            let record = CallRecord { thread, ..self.record(trail, parent, source, op) };
            self.calls.push(Replayed { record, sums: Sums::default(), caller });
        }
        self.places.insert(Arc::as_ptr(trail), place);
        place
    }

    fn record(
        &self,
        trail: &Trail,
        parent: Option<&Owner>,
        source: &Source,
        first: &Finished,
    ) -> CallRecord {
        let Runtime { paths, queue, .. } = self.runtime;
        let (caller, &Trail { path, group, bytes, flops, .. }) = (parent.map(|it| it.path), trail);
        let (path, recursive) = paths.step(&self.steps, caller, path.site, path.span);
        let id = queue.draw_ids(1);
        let owner = Owner {
            node: id,
            call: id,
            path,
            weight: source.weight(),
            one_in: parent.map_or(1, |parent| parent.one_in),
            window: parent.map_or(0, |parent| parent.window),
            sight: first.sight,
            group: group.or_else(|| parent?.group),
            dispatch: source.dispatch().clone(),
            span: parent.and_then(|parent| parent.span.clone()),
            trail: None,
        };
        let (start, recursive) = (first.reading.start, recursive == Some(true));
        let record = CallRecord::new(owner, parent);
        CallRecord { start, end: start, bytes, flops, recursive, replayed: true, ..record }
    }
}
