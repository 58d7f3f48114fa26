//! The `tracing` events: all that passes from the runtime to a layer or a log.

mod callsite;
mod column;
mod events;
mod messages;
mod unknown;
mod words;

pub(crate) use self::callsite::EventSite;
pub use self::column::{FieldRule, Scalar, Schema};
pub use self::events::{
    CallEvent, CostEvent, DroppedEvent, Event, HeldEvent, MemoryEvent, OpEvent, SkippedEvent,
    WindowEvent,
};
pub(crate) use self::words::Losses;
pub use self::words::{Blind, DriverStatus, Loss, OpKind, Quality};

/// The field that marks a span or an event as gputime's.
pub const MARKER: &str = "gputime";

/// Separates the function ids in a call path.
pub const PATH_SEPARATOR: char = ';';

/// The id of the function at the end of a call path.
pub fn function_of(path: &str) -> &str {
    path.rsplit(PATH_SEPARATOR).next().unwrap_or(path)
}

/// Whether it is a timed call's span, or one of the events.
pub(crate) fn is_ours(metadata: &tracing::Metadata<'_>) -> bool {
    metadata.fields().field(MARKER).is_some()
}
