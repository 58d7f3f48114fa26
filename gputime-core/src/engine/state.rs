//! What the engines keep: for the process, for a thread, and for an operation.

use std::collections::BTreeMap;
use std::sync::Mutex;

use super::{Choice, cupti, events, names};
use crate::base::Nanos;
use crate::model::cost::Meter;

/// What the engines keep for the whole process.
#[derive(Default)]
pub(crate) struct Engines {
    pub(crate) choice: Choice,
    pub(crate) meter: Meter,
    pub(super) names: names::Names,
    pub(super) events: events::Shared,
    pub(super) cupti: cupti::Shared,
    /// For benchmarks. By device, and by the engine in use, which may add to every kernel.
    pub(super) queued_biases: Mutex<BTreeMap<(u32, &'static str), Nanos>>,
}

/// What they keep for one thread.
#[derive(Default)]
pub(crate) struct Local {
    pub(super) names: names::Recent,
    pub(super) events: events::Local,
}

/// How soon finished work should be read.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Urgency {
    Low,
    Usual,
    /// Somebody is waiting for it.
    Awaited,
}

/// An operation that has been enqueued. It goes back to the engine that timed it, whichever is in
/// use by then.
pub(crate) struct Pending(pub(super) Token);

#[allow(clippy::large_enum_variant, reason = "a box would allocate on every launch")]
pub(super) enum Token {
    Pair(events::Pair),
    Ticket(cupti::Ticket),
}
