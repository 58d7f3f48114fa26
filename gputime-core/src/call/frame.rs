//! What is kept of one call while it is under way.

use std::sync::Arc;

use crate::base::Nanos;
use crate::cuda::HeldStream;
use crate::engine::Stopwatch;
use crate::model::reading::Miss;
use crate::model::site::{Path, Site};
use crate::model::span_fields::SpanFields;
use crate::queue::{CallRecord, DoorKey, Doors, HeldSpan, Host, Skipped};
use crate::runtime::Runtime;
use crate::window::Window;

#[allow(clippy::large_enum_variant, reason = "a box would allocate on every call")]
#[derive(Clone)]
pub(super) enum State {
    /// It has not begun.
    New,
    Timed(CallRecord),
    /// Too many calls were pending. It is counted as lost, and so are its callees.
    Dropped(&'static Path),
    /// It is in a tree that the sample leaves out, and that began at this time. Only the outermost
    /// call is counted.
    Skipped(Nanos, Option<Skipped>),
    /// It is no call, and hides those below it. One with a site becomes a call if work comes.
    Apart,
    /// It is not timed, and its callees are outermost calls. It began at this time.
    Passed(Nanos),
}

/// A frame is large, so it stays in one box from its entry to its end, and the box is used again.
pub(super) struct Frame {
    pub(super) runtime: &'static Runtime,
    /// Tells it from every other frame.
    pub(super) id: u64,
    pub(super) span: HeldSpan,
    /// It was the program that entered the span.
    pub(super) entered: Option<Entered>,
    /// The table is kept from call to call, since it is nearly always the same.
    pub(super) door: (Option<Arc<Doors>>, Option<DoorKey>),
    pub(super) arguments: Arguments,
    pub(super) fields: SpanFields,
    pub(super) regions: Vec<Region>,
    /// The statements that have given jobs to a pool while it was innermost.
    pub(super) jobs: Vec<&'static Site>,
    pub(super) state: State,
    /// Only the outermost of a window's calls has one.
    pub(super) hold: Option<Arc<Window>>,
    /// Between the polls of a future: the next frame in, which is open across an `.await`.
    pub(super) inner: Option<Box<Self>>,
}

#[derive(Clone, Copy)]
pub(super) struct Entered {
    /// The layer that told of it.
    pub(super) watcher: usize,
    /// The span is a timed call's own.
    pub(super) is_visit: bool,
    /// How many later entries of the span have no frame, and are yet to be left.
    pub(super) unframed: usize,
}

/// Which of a thread's frames a new call is inside.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Lineage {
    /// All of them.
    #[default]
    Nested,
    /// Not those that only entered a call's span, as a task does that was spawned in it. The task
    /// may never end.
    Future,
    /// None: the argument `parent = None`.
    Root,
}

impl Lineage {
    pub(super) fn callers(self, frames: &mut [Box<Frame>]) -> &mut [Box<Frame>] {
        let is_passed = |frame: &Frame| match self {
            Self::Nested => false,
            Self::Future => frame.entered.is_some_and(|entered| entered.is_visit),
            Self::Root => true,
        };
        match frames.iter().rposition(|frame| !is_passed(frame)) {
            Some(top) if !matches!(frames[top].state, State::Apart | State::Passed(_)) => {
                &mut frames[..=top]
            }
            _ => &mut [],
        }
    }
}

/// A stream that is timed as a whole while the call runs.
pub(super) struct Region {
    /// `None` if it might be destroyed before the call ends.
    pub(super) stream: Option<HeldStream>,
    pub(super) open: Option<Result<Stopwatch, Miss>>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Arguments {
    /// A visit to another thread's call has none.
    pub(super) site: Option<&'static Site>,
    pub(super) group: Option<&'static str>,
    pub(super) lineage: Lineage,
    pub(super) cpu: bool,
    pub(super) bytes: Option<u64>,
    pub(super) flops: Option<u64>,
}

impl Frame {
    pub(super) fn record(&mut self) -> Option<&mut CallRecord> {
        match &mut self.state {
            State::Timed(record) => Some(record),
            _ => None,
        }
    }

    pub(super) fn path(&self) -> Option<&'static Path> {
        match &self.state {
            State::Timed(record) => Some(record.owner.path),
            State::Dropped(path) => Some(path),
            State::New | State::Skipped(..) | State::Apart | State::Passed(_) => None,
        }
    }

    pub(super) fn host(&mut self) -> Option<Host<'_>> {
        match &mut self.state {
            State::Timed(record) => Some(Host::Timed(&record.owner, &mut record.tally)),
            State::Dropped(path) => Some(Host::Dropped(path)),
            State::Skipped(since, _) => Some(Host::Skipped(*since)),
            State::New | State::Apart | State::Passed(_) => None,
        }
    }

    /// Its site, if it is an entry of one of the program's own spans.
    pub(super) fn span_site(&self) -> Option<&'static Site> {
        self.entered.and(self.arguments.site)
    }

    /// Takes in what visitors have counted, and lets no more in.
    pub(super) fn close_door(&mut self) {
        let (doors, key) = &mut self.door;
        let visitors = key.take().and_then(|key| doors.as_ref()?.close(key));
        if let Some(visitors) = visitors
            && let Some(record) = self.record()
        {
            record.tally.extend(&visitors);
        }
    }
}
