//! One call under way: how it begins, pauses and ends.

use std::sync::atomic::Ordering::Relaxed;

use tracing::Span;

use super::entry::Entry;
use super::local::Local;
use super::region::Regions;
use crate::model::schema::Loss;
use crate::model::site::Path;
use crate::queue::{CallRecord, Owner, Skipped};
use crate::sys;

#[allow(clippy::large_enum_variant, reason = "a box would allocate on every call")]
pub(super) enum State {
    Timed(CallRecord),
    /// Too many calls were pending. It is counted as lost, and so are its callees.
    Dropped(&'static Path),
    /// It is in a tree that the sample leaves out. Only the outermost call is counted.
    Skipped(Option<Skipped>),
}

pub(super) struct Frame {
    /// Tells it from every other frame.
    pub(super) id: u64,
    pub(super) span: Span,
    pub(super) state: State,
    regions: Regions,
}

impl Frame {
    pub(super) fn new(id: u64, span: Span, state: State, regions: Regions) -> Self {
        Self { id, span, state, regions }
    }

    pub(super) fn record(&mut self) -> Option<&mut CallRecord> {
        match &mut self.state {
            State::Timed(record) => Some(record),
            _ => None,
        }
    }

    fn path(&self) -> Option<&'static Path> {
        match &self.state {
            State::Timed(record) => Some(record.owner.path),
            State::Dropped(path) => Some(path),
            State::Skipped(_) => None,
        }
    }

    /// The call starts to run on this thread: at entry, and at each poll.
    pub(super) fn resume(&mut self, local: &Local) {
        if let State::Timed(record) = &mut self.state {
            if record.start == 0 {
                record.start = sys::now();
            }
            record.wait -= local.waited.get();
            if let Some(cpu) = &mut record.cpu {
                *cpu -= sys::thread_cpu_time();
            }
            self.regions.open(record, local);
        }
    }

    pub(super) fn suspend(&mut self, local: &Local) {
        if let State::Timed(record) = &mut self.state {
            self.regions.close(record, local);
            record.wait += local.waited.get();
            if let Some(cpu) = &mut record.cpu {
                *cpu += sys::thread_cpu_time();
            }
            record.end = sys::now();
        }
    }

    /// Hands a suspended call to the collector.
    pub(super) fn end(self, local: &Local) {
        match self.state {
            State::Timed(mut record) => {
                // There is no telling what work it had.
                if local.runtime.engines.has_stopped() {
                    record.tally.losses.add(Loss::EngineFailed, 1);
                }
                local.lane.send_call(record, self.span);
            }
            State::Skipped(Some(call)) => {
                let call = call.returned(sys::now());
                self.span.with_subscriber(|(_, dispatch)| local.lane.send_skipped(&call, dispatch));
            }
            State::Skipped(None) | State::Dropped(_) => {}
        }
    }
}

impl State {
    /// What becomes of a call that begins on top of the `active` ones. `None` if its span is off.
    pub(super) fn decide(
        entry: &Entry,
        id: u64,
        active: &mut [Frame],
        local: &Local,
    ) -> Option<Self> {
        let (Local { runtime, lane, .. }, site) = (local, entry.site);
        let metadata = entry.span.metadata()?;
        let weight = match (active.last_mut().map(Frame::record), runtime.sample.load(Relaxed)) {
            (Some(parent), _) => parent.map_or(1, |parent| parent.owner.weight),
            (None, 1) => 1,
            (None, one_in) => match site.sample(one_in) {
                Some(weight) => weight,
                None => {
                    return Some(Self::Skipped(Some(Skipped::begin(
                        site,
                        metadata,
                        one_in,
                        sys::now(),
                    ))));
                }
            },
        };
        let caller = active.last().and_then(Frame::path);
        let (path, recursive) = runtime.paths.step(&local.steps, caller, site, metadata);
        let in_dropped_call =
            active.last().is_some_and(|parent| matches!(parent.state, Self::Dropped(_)));
        if in_dropped_call || !lane.has_room_for_call(active.len()) {
            return Some(Self::dropped(&entry.span, path, active, local));
        }
        let (span, dispatch) =
            entry.span.with_subscriber(|(id, dispatch)| (id.clone(), dispatch.clone()))?;

        let recursive = recursive.unwrap_or_else(|| {
            active.iter().filter_map(Frame::path).any(|caller| std::ptr::eq(caller.site, site))
        });
        let parent = active.last_mut().and_then(Frame::record).map(|parent| {
            parent.tally.children += 1;
            &parent.owner
        });
        let owner = Owner {
            node: id,
            call: id,
            path,
            weight,
            group: entry.group.or_else(|| parent?.group),
            dispatch,
            span: (!runtime.detach.load(Relaxed) && lane.has_room_for_span()).then_some(span),
        };
        Some(Self::Timed(CallRecord {
            thread: lane.thread,
            cpu: entry.cpu.then_some(0),
            bytes: entry.bytes,
            flops: entry.flops,
            recursive,
            ..CallRecord::new(owner, parent, runtime.engines.sight())
        }))
    }

    #[cold]
    fn dropped(span: &Span, path: &'static Path, active: &mut [Frame], local: &Local) -> Self {
        if let Some(caller) = active.iter_mut().rev().find_map(Frame::record) {
            caller.tally.dropped_callees += 1;
        }
        let is_same = |caller: &mut CallRecord| std::ptr::eq(caller.owner.path.site, path.site);
        let recursive = active.iter_mut().filter_map(Frame::record).any(is_same);
        span.with_subscriber(|(_, dispatch)| {
            local.lane.send_dropped(Some(path), recursive, dispatch)
        });
        Self::Dropped(path)
    }
}
