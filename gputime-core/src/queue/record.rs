//! What a caller's thread tells the collector.

use std::sync::Arc;

use tracing::{Dispatch, span};

use crate::base::Nanos;
use crate::model::driver_time::DriverTime;
use crate::model::schema::Losses;
use crate::model::sight::Sight;
use crate::model::site::{Path, Trail};

/// The call that work belongs to.
#[derive(Clone)]
pub(crate) struct Owner {
    /// Where the work is added up: the call, or a handle that carries it to other threads.
    pub(crate) node: u64,
    pub(crate) call: u64,
    pub(crate) path: &'static Path,
    pub(crate) weight: u32,
    /// One in how many calls like it is timed.
    pub(crate) one_in: u32,
    /// The serial of the window without which it cannot be timed, or 0.
    pub(crate) window: u32,
    /// That of the engine that times its work.
    pub(crate) sight: &'static Sight,
    pub(crate) group: Option<&'static str>,
    pub(crate) dispatch: Dispatch,
    /// Open until the call's event is sent, which is after all its work. `None` if detached.
    pub(crate) span: Option<span::Id>,
    /// Only where the engine follows captures.
    pub(crate) trail: Option<Arc<Trail>>,
}

/// A call that is under way, as it is to whoever would work for it.
pub(crate) enum Host<'a> {
    Timed(&'a Owner, &'a mut Tally),
    Dropped(&'static Path),
    /// Since this time.
    Skipped(Nanos),
}

/// What a call counts as it runs.
#[derive(Clone, Copy, Default)]
pub(crate) struct Tally {
    /// The operations, callees and handles that will report to it.
    pub(crate) children: u64,
    pub(crate) captured: u64,
    pub(crate) dropped_callees: u64,
    pub(crate) losses: Losses,
}

impl Tally {
    pub(crate) fn is_empty(&self) -> bool {
        self.children + self.captured + self.dropped_callees + self.losses.total() == 0
    }

    pub(crate) fn extend(&mut self, other: &Self) {
        self.children += other.children;
        self.captured += other.captured;
        self.dropped_callees += other.dropped_callees;
        self.losses.extend(&other.losses);
    }
}

/// A call that has returned, or a handle that has been dropped.
#[derive(Clone)]
pub(crate) struct CallRecord {
    pub(crate) owner: Owner,
    /// The node that it reports to, and that node's call.
    pub(crate) parent: Option<(u64, u64)>,
    /// The span of that call, which stays open for longer than this one's.
    pub(crate) parent_span: Option<span::Id>,
    pub(crate) tally: Tally,
    pub(crate) thread: u32,
    pub(crate) start: Nanos,
    pub(crate) end: Nanos,
    pub(crate) wait: Nanos,
    pub(crate) in_driver: DriverTime,
    pub(crate) cpu: Option<Nanos>,
    pub(crate) bytes: Option<u64>,
    pub(crate) flops: Option<u64>,
    pub(crate) recursive: bool,
    pub(crate) future: bool,
    pub(crate) replayed: bool,
}

impl CallRecord {
    pub(crate) fn new(owner: Owner, parent: Option<&Owner>) -> Self {
        Self {
            owner,
            parent: parent.map(|parent| (parent.node, parent.call)),
            parent_span: parent.and_then(|parent| parent.span.clone()),
            tally: Tally::default(),
            thread: 0,
            start: 0,
            end: 0,
            wait: 0,
            in_driver: DriverTime::default(),
            cpu: None,
            bytes: None,
            flops: None,
            recursive: false,
            future: false,
            replayed: false,
        }
    }

    pub(crate) fn is_call(&self) -> bool {
        self.owner.node == self.owner.call
    }
}

/// Whose work an operation is.
pub(crate) enum Source {
    Call(Owner),
    /// No timed call was active. These were the thread's subscriber, its name and the weight.
    Untimed(Dispatch, &'static str, u32),
}

impl Source {
    pub(crate) fn owner(&self) -> Option<&Owner> {
        if let Self::Call(owner) = self { Some(owner) } else { None }
    }

    pub(crate) fn weight(&self) -> u32 {
        match self {
            Self::Call(Owner { weight, .. }) | Self::Untimed(.., weight) => *weight,
        }
    }

    pub(crate) fn dispatch(&self) -> &Dispatch {
        match self {
            Self::Call(Owner { dispatch, .. }) | Self::Untimed(dispatch, ..) => dispatch,
        }
    }
}
