//! The simulator as a CUPTI: `GPUTIME_CUPTI` may name this library.
//!
//! Each driver call has a correlation id, which wraps early on. A record is reserved in the calling
//! thread's buffer as its work is queued, and is complete when the work has ended. A buffer comes
//! back once all its records, and all in that thread's earlier buffers, are complete: from a worker
//! thread if it is full, and otherwise at a flush. A forced flush returns every buffer, with no
//! times in the records that are not complete, and those are never given again.
//!
//! It aborts where CUPTI's rules are broken: on a driver call or a flush inside a callback, on a
//! buffer that is refused, and on tracing whole graphs in a context that is older than the tracing.

mod api;
mod buffers;
mod callbacks;
mod functions;
mod records;

use std::collections::BTreeSet;

pub(crate) use self::callbacks::around;
pub(crate) use self::functions::callback_id;
pub(crate) use self::records::{CONCURRENT_KERNEL, GRAPH_TRACE, Record, Subject};

/// What a test has asked CUPTI to be.
pub(crate) struct Release {
    pub(crate) version: u32,
    /// `CLOCK_MONOTONIC_RAW` under WSL.
    pub(crate) clock: libc::clockid_t,
}

impl Default for Release {
    fn default() -> Self {
        Self { version: 130_001, clock: libc::CLOCK_REALTIME }
    }
}

/// CUPTI's state, under the driver's lock.
#[derive(Default)]
pub(crate) struct Tracer {
    pub(crate) release: Release,
    subscriber: Option<callbacks::Subscriber>,
    /// The kinds of record that are on.
    kinds: BTreeSet<u32>,
    /// The last id that had been given out when whole graphs were turned on.
    pub(crate) whole_graphs_since: u64,
    buffers: buffers::Buffers,
    calls: u32,
}

impl Tracer {
    pub(crate) fn records(&self, kind: u32) -> bool {
        self.kinds.contains(&kind)
    }

    /// Keeps a record of work that this thread's driver call has just queued, if its kind is on.
    pub(crate) fn note(&mut self, record: Record) {
        if self.records(record.kind()) {
            self.buffers.add_unplaced(record);
        }
    }

    fn next_correlation(&mut self) -> u32 {
        const FIRST: u32 = u32::MAX - 500;
        self.calls = self.calls.wrapping_add(1);
        match FIRST.wrapping_add(self.calls) {
            0 => self.next_correlation(),
            id => id,
        }
    }
}
