//! The one thread that reads finished work, adds it up by call and emits the events.

mod batch;
mod budget;
mod control;
mod emit;
mod lane;
mod record;
mod skipped;
mod spans;
mod subscriber;
mod thread;
mod tree;

pub(crate) use self::budget::{CALLS, OPS};
pub use self::control::{Flushed, flush};
pub(crate) use self::control::{SUPPRESSED, start, wake};
pub(crate) use self::lane::{Lane, pending_calls};
pub(crate) use self::record::{CallRecord, OpRecord, Owner, Source, Tally, take_span};
pub(crate) use self::skipped::Skipped;
