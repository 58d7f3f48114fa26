//! The simulator as a CUPTI: `GPUTIME_CUPTI` may name this library.
//!
//! Each driver call has a correlation id, which wraps early on. A record is reserved in the calling
//! thread's buffer as its work is queued, and is complete when the work has ended. A buffer comes
//! back once all its records, and all in that thread's earlier buffers, are complete: from a worker
//! thread if it is full, and otherwise at a flush. A forced flush returns every buffer, with no
//! times in the records that are not complete, and those are never given again.
//!
//! It aborts where CUPTI's rules are broken: on a driver call or a flush inside a callback, on a
//! buffer that is refused, on a flush in a forked child, and
//! on tracing whole graphs in a context that is older than the tracing.

mod api;
mod buffers;
mod callbacks;
mod functions;
mod records;

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;

pub(crate) use self::callbacks::{News, around};
pub(crate) use self::functions::callback_id;
pub(crate) use self::records::{CONCURRENT_KERNEL, GRAPH_TRACE, Record, Subject};
use crate::clock::SystemClock;
use crate::thread;

/// What a test has asked CUPTI to be.
pub(crate) struct Release {
    pub(crate) version: u32,
    pub(crate) clock: SystemClock,
    /// As for a graph that starts with a host node.
    pub(crate) hides_graph_device: bool,
    /// What each record of one operation reads beyond its work.
    pub(crate) padding: u64,
}

impl Default for Release {
    fn default() -> Self {
        Self { version: 130_001, clock: SystemClock::Wall, hides_graph_device: false, padding: 0 }
    }
}

/// CUPTI's state, under the driver's lock.
#[derive(Default)]
pub(crate) struct Tracer {
    pub(crate) release: Release,
    subscriber: Option<callbacks::Subscriber>,
    /// The kinds of record that are on, each with an id that was given out as it was turned on.
    kinds: BTreeMap<u32, u64>,
    /// By thread, what its driver call has done to graphs.
    news: BTreeMap<u64, Vec<News>>,
    buffers: buffers::Buffers,
    calls: u32,
}

impl Tracer {
    pub(crate) fn records(&self, kind: u32) -> bool {
        self.kinds.contains_key(&kind)
    }

    /// Whatever has a lower id is older than the tracing of that kind.
    pub(crate) fn since(&self, kind: u32) -> u64 {
        self.kinds.get(&kind).copied().unwrap_or(u64::MAX)
    }

    pub(crate) fn announce(&mut self, news: News) {
        if callbacks::IN_USE.load(Relaxed) {
            self.news.entry(thread::id()).or_default().push(news);
        }
    }

    /// Keeps a record that has no place in a buffer until a flush finds that its work has ended.
    pub(crate) fn note_late(&mut self, record: Record) {
        self.buffers.late.push(record);
    }

    /// Makes the kernel that this thread has just queued start early, as a programmatic dependent
    /// does. It still ends when it would have.
    pub(crate) fn start_with_the_kernel_before(&mut self) {
        self.buffers.start_early();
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
