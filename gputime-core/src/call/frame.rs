//! One call under way: how it begins, pauses and ends.

use std::cell::Cell;

use smallvec::SmallVec;
use tracing::{Dispatch, Span};

use super::Entry;
use crate::base::{Nanos, settings};
use crate::collector::{CALLS, CallRecord, Lane, OPS, OpRecord, Owner, SUPPRESSED};
use crate::driver::{AsStream, HeldStream, RawStream, os};
use crate::engine::events::{Pair, Shape, Stopwatch};
use crate::engine::{Miss, cupti};
use crate::schema::{Loss, OpKind};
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
    /// It is in a tree that the sample leaves out.
    Skipped,
}

pub(super) struct Frame {
    /// Tells it from every other frame.
    pub(super) id: u64,
    pub(super) span: Span,
    pub(super) state: State,
    regions: SmallVec<[Region; 1]>,
}

impl Frame {
    pub(super) fn new(id: u64, span: Span, state: State) -> Self {
        Self { id, span, state, regions: SmallVec::new() }
    }

    /// Begins a call under the active ones, outermost first.
    #[inline]
    pub(super) fn begin(entry: Entry, active: &mut [Self]) -> Self {
        Lane::with(|lane| {
            let id = lane.new_id();
            let state = entry
                .span
                .with_subscriber(|(_, dispatch)| admit(&entry, id, dispatch, active, lane));
            Self {
                id,
                span: entry.span,
                state: state.unwrap_or(State::Skipped),
                regions: entry.regions,
            }
        })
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
            State::Skipped => None,
        }
    }

    /// The call starts to run on this thread: at entry, and at each poll.
    #[inline]
    pub(super) fn resume(&mut self) {
        self.span.with_subscriber(|(id, dispatch)| dispatch.enter(id));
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
        if !self.regions.is_empty() && !cupti::is_attached() {
            self.regions.iter_mut().for_each(Region::open);
        }
    }

    #[inline]
    pub(super) fn suspend(&mut self) {
        if let State::Timed(record) = &mut self.state {
            self.regions.iter_mut().rev().for_each(|region| region.close(record));
            record.wait += WAITED.get();
            if let Some(cpu) = &mut record.cpu {
                *cpu += os::thread_cpu_time();
            }
            record.end = os::now();
        }
        self.span.with_subscriber(|(id, dispatch)| dispatch.exit(id));
    }

    /// Hands a suspended call to the collector.
    #[inline]
    pub(super) fn end(self) {
        if let State::Timed(mut record) = self.state {
            if record.owner.span.is_some() {
                record.span = self.span;
            }
            Lane::with(|lane| lane.send_call(record));
        }
    }
}

#[inline]
fn admit(entry: &Entry, id: u64, dispatch: &Dispatch, active: &mut [Frame], lane: &Lane) -> State {
    let Some(metadata) = entry.span.metadata().filter(|_| !SUPPRESSED.get()) else {
        return State::Skipped;
    };
    let weight = match active.last_mut().map(Frame::record) {
        Some(parent) => parent.map_or(1, |parent| parent.owner.weight),
        None => match settings::sample() {
            1 => 1,
            one_in => match entry.site.sample(one_in) {
                Some(weight) => weight,
                None => return State::Skipped,
            },
        },
    };
    let (path, recursive) = Path::step(active.last().and_then(Frame::path), entry.site, metadata);
    let in_dropped_call =
        active.last().is_some_and(|parent| matches!(parent.state, State::Dropped(_)));
    if in_dropped_call || !CALLS.has_room() {
        if let Some(caller) = active.iter_mut().rev().find_map(Frame::record) {
            caller.tally.dropped_callees += 1;
        }
        lane.send_dropped(path, dispatch);
        return State::Dropped(path);
    }
    CALLS.spend();

    let recursive = recursive.unwrap_or_else(|| {
        active.iter().filter_map(Frame::path).any(|caller| std::ptr::eq(caller.site, entry.site))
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
        dispatch: dispatch.clone(),
        span: entry.span.id().filter(|_| !settings::detach()),
    };
    State::Timed(CallRecord {
        thread: lane.thread,
        cpu: entry.cpu.then_some(0),
        bytes: entry.bytes,
        flops: entry.flops,
        recursive,
        ..CallRecord::new(owner, parent)
    })
}

/// Gives an operation to `call`, or counts why it has no pair.
#[inline]
pub(super) fn submit(
    call: &mut CallRecord,
    name: &'static str,
    kind: OpKind,
    bytes: Option<u64>,
    pair: Result<Pair, Miss>,
) {
    match pair {
        Ok(pair) => Lane::with(|lane| {
            call.tally.children += 1;
            lane.send_op(
                OpRecord { owner: call.owner.clone(), thread: lane.thread, name, kind, bytes },
                pair,
            );
        }),
        Err(miss) => count_miss(call, miss),
    }
}

pub(super) fn count_miss(call: &mut CallRecord, miss: Miss) {
    match miss {
        Miss::Captured => call.tally.captured += 1,
        Miss::Lost(loss) => call.tally.losses.add(loss, 1),
    }
}

/// Starts to time an operation, if there is room for it.
#[inline]
pub(super) fn start_stopwatch(stream: RawStream<'_>, shape: Shape) -> Result<Stopwatch, Miss> {
    if OPS.has_room() { Stopwatch::start(stream, shape) } else { Err(Miss::Lost(Loss::Backlog)) }
}

/// A stream that is timed as a whole while the call runs.
pub(super) struct Region {
    stream: HeldStream,
    open: Option<Result<Stopwatch, Miss>>,
}

impl Region {
    pub(super) fn new(stream: RawStream<'_>) -> Self {
        Self { stream: HeldStream::new(stream), open: None }
    }

    fn open(&mut self) {
        self.open = Some(start_stopwatch(self.stream.as_stream(), Shape::Region));
    }

    fn close(&mut self, call: &mut CallRecord) {
        let Some(open) = self.open.take() else {
            return;
        };
        // If the capture has ended since, the work that followed it was not timed.
        if matches!(open, Err(Miss::Captured))
            && Stopwatch::start(self.stream.as_stream(), Shape::Region).is_ok()
        {
            count_miss(call, Miss::Lost(Loss::CaptureBoundary));
        }
        submit(
            call,
            call.owner.path.site.name,
            OpKind::Region,
            None,
            open.and_then(Stopwatch::stop),
        );
    }
}
