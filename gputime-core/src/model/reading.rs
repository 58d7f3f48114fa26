//! What an engine learns of an operation.

use super::schema::{Loss, OpKind};
use super::sight::Sight;
use crate::base::Nanos;

/// What a device is. A figure that the driver does not give is zero.
#[derive(Debug)]
pub(crate) struct Card {
    pub(crate) name: String,
    pub(crate) uuid: String,
    pub(crate) multiprocessors: u32,
    /// Of its memory, in bytes a second.
    pub(crate) peak_bandwidth: u64,
}

impl Default for &'static Card {
    fn default() -> Self {
        static UNKNOWN: Card = Card {
            name: String::new(),
            uuid: String::new(),
            multiprocessors: 0,
            peak_bandwidth: 0,
        };
        &UNKNOWN
    }
}

/// When and where an operation ran. Times are on the host's clock.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Reading {
    pub(crate) enqueued: Nanos,
    pub(crate) start: Nanos,
    pub(crate) end: Nanos,
    /// `end - start`, less the operations inside if this is a region.
    pub(crate) duration: Nanos,
    /// How much of `duration` may be something else.
    pub(crate) doubt: Nanos,
    pub(crate) raw: Option<Nanos>,
    pub(crate) calibrated: bool,
    /// How long its enqueue waited for room in the stream.
    pub(crate) blocked: Nanos,
    /// What its events took of the host's time, and of its stream's.
    pub(crate) cost: [u32; 2],
    pub(crate) device: u32,
    pub(crate) card: &'static Card,
    pub(crate) stream: u64,
}

/// What a copy did while its thread was blocked in its call.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Blocking {
    /// All that time, but for the wait for earlier work.
    pub(crate) copying: Nanos,
    /// The part of it in which the device was not yet, or no longer, at work on it.
    pub(crate) staging: Nanos,
}

/// An operation that has run.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Finished {
    /// That of the engine that timed it.
    pub(crate) sight: &'static Sight,
    pub(crate) name: &'static str,
    pub(crate) kind: OpKind,
    pub(crate) bytes: Option<u64>,
    /// A kernel's grid and block.
    pub(crate) launch: Option<[[u32; 3]; 2]>,
    /// How many blocks a kernel has, or 0.
    pub(crate) blocks: u32,
    /// It is a copy to or from pageable memory.
    pub(crate) is_pageable: bool,
    pub(crate) blocking: Blocking,
    /// Its id as a node of a graph that was replayed, or 0.
    pub(crate) node: u64,
    pub(crate) reading: Reading,
}

impl Finished {
    /// With nothing else known of it.
    pub(crate) fn new(
        sight: &'static Sight,
        name: &'static str,
        kind: OpKind,
        reading: Reading,
    ) -> Self {
        let (bytes, launch, blocks, is_pageable, blocking, node) = Default::default();
        Self { sight, name, kind, bytes, launch, blocks, is_pageable, blocking, node, reading }
    }
}

/// What came of one enqueue. A graph replay may be many operations, and an empty copy none.
pub(crate) type Outcome = Result<smallvec::SmallVec<[Finished; 1]>, Loss>;

/// Why an operation will have no reading.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Miss {
    /// It went into a graph, and did not run.
    Captured,
    Lost(Loss),
}
