//! One call under way: how it begins, pauses and ends.

use std::cell::Cell;

use tracing::Span;

use super::entry::{Arguments, Entry};
use super::region::Regions;
use crate::base::{Nanos, push_with, put, settings};
use crate::collector::{CALLS, CallRecord, Lane, Owner, SUPPRESSED, Skipped, take_span};
use crate::driver::os;
use crate::site::Path;

thread_local! {
    /// All the time that this thread has spent blocked on the GPU.
    pub(super) static WAITED: Cell<Nanos> = const { Cell::new(0) };
}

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
    pub(super) fn new(id: u64, span: Span, state: State) -> Self {
        Self { id, span, state, regions: Regions::default() }
    }

    /// Begins a call on top of the active ones, taking its span and regions over.
    #[inline(always)]
    pub(super) fn begin(entry: &mut Entry, frames: &mut Vec<Self>) {
        let Entry { span, regions, arguments } = entry;
        let lane = Lane::current();
        let id = lane.new_id();
        push_with(
            frames,
            #[inline(always)]
            || {
                let span = take_span(span);
                Some(Self {
                    id,
                    span,
                    state: State::Skipped(None),
                    regions: std::mem::take(regions),
                })
            },
        );
        if let [active @ .., frame] = frames.as_mut_slice() {
            frame.admit(arguments, active, &lane);
        }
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
    #[inline(always)]
    pub(super) fn resume(&mut self) {
        let State::Timed(record) = &mut self.state else {
            return;
        };
        if record.start == 0 {
            record.start = os::now();
        }
        record.wait -= WAITED.get();
        if let Some(cpu) = &mut record.cpu {
            *cpu -= os::thread_cpu_time();
        }
        self.regions.open();
    }

    #[inline(always)]
    pub(super) fn suspend(&mut self) {
        if let State::Timed(record) = &mut self.state {
            self.regions.close(record);
            record.wait += WAITED.get();
            if let Some(cpu) = &mut record.cpu {
                *cpu += os::thread_cpu_time();
            }
            record.end = os::now();
        }
    }

    /// Hands a suspended call to the collector, and with it the span, unless the call is detached.
    #[inline(always)]
    pub(super) fn end(&mut self) {
        if let State::Timed(record) = &mut self.state {
            super::traced::count_if_unseen(record);
            let span = if record.owner.span.is_some() { &mut self.span } else { &mut Span::none() };
            Lane::current().send_call(record, span);
        } else if let State::Skipped(Some(call)) = &self.state {
            let call = call.returned(os::now());
            self.span
                .with_subscriber(|(_, dispatch)| Lane::current().send_skipped(&call, dispatch));
        }
    }

    /// Decides whether the call is timed, dropped or, as it stands, skipped.
    #[inline(always)]
    fn admit(&mut self, arguments: &Arguments, active: &mut [Self], lane: &Lane) -> Option<()> {
        let site = arguments.site;
        let metadata = self.span.metadata().filter(|_| !SUPPRESSED.get())?;
        let weight = match (active.last_mut().map(Self::record), settings::sample()) {
            (Some(parent), _) => parent.map_or(1, |parent| parent.owner.weight),
            (None, 1) => 1,
            (None, one_in) => {
                let Some(weight) = site.sample(one_in) else {
                    let call = Skipped::begin(site, metadata, one_in, os::now());
                    self.state = State::Skipped(Some(call));
                    return None;
                };
                weight
            }
        };
        let (path, recursive) = Path::step(active.last().and_then(Self::path), site, metadata);
        let in_dropped_call =
            active.last().is_some_and(|parent| matches!(parent.state, State::Dropped(_)));
        if in_dropped_call || !CALLS.has_room_after(active.len(), lane) {
            self.drop_call(path, active, lane);
            return None;
        }
        let (span, dispatch) =
            self.span.with_subscriber(|(id, dispatch)| (id.clone(), dispatch.clone()))?;

        let recursive = recursive.unwrap_or_else(|| {
            active.iter().filter_map(Self::path).any(|caller| std::ptr::eq(caller.site, site))
        });
        let parent = active.last_mut().and_then(Self::record).map(|parent| {
            parent.tally.children += 1;
            &parent.owner
        });
        let owner = Owner {
            node: self.id,
            call: self.id,
            path,
            weight,
            group: arguments.group.or_else(|| parent?.group),
            dispatch,
            span: (!settings::detach() && lane.has_room_for_span()).then_some(span),
        };
        let record = CallRecord {
            thread: lane.thread,
            cpu: arguments.cpu.then_some(0),
            bytes: arguments.bytes,
            flops: arguments.flops,
            recursive,
            ..CallRecord::new(owner, parent)
        };
        put(&mut self.state, State::Timed(record));
        Some(())
    }

    #[cold]
    fn drop_call(&mut self, path: &'static Path, active: &mut [Self], lane: &Lane) {
        if let Some(caller) = active.iter_mut().rev().find_map(Self::record) {
            caller.tally.dropped_callees += 1;
        }
        let is_same = |caller: &mut CallRecord| std::ptr::eq(caller.owner.path.site, path.site);
        let recursive = active.iter_mut().filter_map(Self::record).any(is_same);
        self.span
            .with_subscriber(|(_, dispatch)| lane.send_dropped(Some(path), recursive, dispatch));
        self.state = State::Dropped(path);
    }
}
