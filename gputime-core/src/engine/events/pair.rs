//! An operation between two events, and what the host saw as it was enqueued.

use super::lease::Lease;
use super::neighbours::Load;
use super::sharing::{RegionId, StreamId};
use super::underway::Underway;
use crate::base::Nanos;
use crate::model::reading::{Finished, Reading};
use crate::model::schema::OpKind;
use crate::model::sight::Sight;

/// What lies between the two events.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Shape {
    /// One kernel launch.
    Launch,
    /// One kernel launch, with events that cudarc records after its waits for other streams.
    Tracked,
    /// One asynchronous copy or fill.
    Transfer,
    /// One operation, but also host work or waits for other streams.
    Loose,
    /// As `Loose`, since it copies to or from pageable memory.
    Staged,
    /// Any amount of work.
    Region,
}

/// What is about to be enqueued.
#[derive(Clone, Copy)]
pub(crate) struct Work {
    pub(crate) name: &'static str,
    pub(crate) kind: OpKind,
    pub(crate) shape: Shape,
    pub(crate) load: Load,
}

/// What the host saw of an enqueue.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Enqueue {
    /// Before the start event was recorded.
    pub(super) began: Nanos,
    /// When the user's call was made.
    pub(super) called: Nanos,
    /// When the user's call returned.
    pub(super) returned: Nanos,
    /// After the end event was recorded.
    pub(super) closed: Nanos,
    /// Other work may lie between the events.
    pub(super) shared: bool,
    /// It put more in the stream than its two events.
    pub(super) padded: bool,
}

/// An operation with its two events.
pub(in crate::engine) struct Pair {
    pub(super) work: Work,
    pub(super) bytes: Option<u64>,
    pub(super) lease: Lease,
    pub(super) stream: StreamId,
    pub(super) enqueue: Enqueue,
    pub(super) region: Option<RegionId>,
    pub(super) within: Option<RegionId>,
    pub(super) underway: Option<Underway>,
}

impl Pair {
    pub(super) fn finished(&self, reading: Reading) -> Finished {
        let Work { name, kind, shape, load } = self.work;
        Finished {
            bytes: self.bytes,
            blocks: if let Load::Blocks(blocks) = load { blocks } else { 0 },
            is_pageable: shape == Shape::Staged,
            ..Finished::new(Sight::OF_PAIRS, name, kind, reading)
        }
    }
}
