//! The simulator as a CUPTI: `GPUTIME_CUPTI` may name this library.
//!
//! Each driver call has a correlation id, which wraps early on. A record is reserved in the calling
//! thread's buffer as its work is queued, and is complete when the work has ended. A buffer comes
//! back once all its records, and all in that thread's earlier buffers, are complete: from a worker
//! thread if it is full, and otherwise at a flush. A forced flush returns every buffer, with no
//! times in the records that are not complete, and those are never given again.
//!
//! A replay that is not recorded spoils the records of the last that was, until they are back. Ids
//! begin anew when it is attached again.
//!
//! It aborts where CUPTI's rules are broken: on a driver call or a flush inside a callback, on a
//! buffer that is refused, on a flush in a forked child, on tracing a graph whole that is older than
//! the tracing or whose context is older than the subscriber, on detaching outside a callback or with
//! buffers out, on any use once detached, and on replaying a recorded graph after that.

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
use crate::process::undefined;
use crate::thread;

/// What a test has asked CUPTI to be.
pub(crate) struct Release {
    pub(crate) version: u32,
    pub(crate) clock: SystemClock,
    /// As for a graph that starts with a host node.
    pub(crate) hides_graph_device: bool,
    /// What each record of one operation reads beyond its work.
    pub(crate) padding: u64,
    /// What it adds to a launch once records have been on, and what it adds to that while they are.
    pub(crate) toll: [u64; 2],
}

impl Default for Release {
    fn default() -> Self {
        Self {
            version: 130_001,
            clock: SystemClock::Wall,
            hides_graph_device: false,
            padding: 0,
            toll: [0; 2],
        }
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
    /// Whatever has a lower id is older than the subscriber.
    pub(crate) subscribed_at: u64,
    has_recorded: bool,
    has_recorded_peers: bool,
    is_detached: bool,
    /// How often it has been detached.
    detaches: u64,
    /// By graph, the correlation id of its last replay that was recorded, and `detaches` then.
    replays: BTreeMap<u32, (u32, u64)>,
}

impl Tracer {
    pub(crate) fn records(&self, kind: u32) -> bool {
        self.kinds.contains_key(&kind)
    }

    /// Whatever has a lower id is older than the tracing of that kind.
    pub(crate) fn since(&self, kind: u32) -> u64 {
        self.kinds.get(&kind).copied().unwrap_or(u64::MAX)
    }

    pub(crate) fn note_replay(&mut self, graph: u32) {
        let last = self.replays.get(&graph).copied();
        if last.is_some_and(|(_, detaches)| detaches < self.detaches) {
            undefined("a graph that CUPTI had recorded was replayed after it was detached");
        } else if self.records(GRAPH_TRACE) || self.records(CONCURRENT_KERNEL) {
            self.replays.insert(graph, (thread::CORRELATION.get(), self.detaches));
        } else if let Some((correlation, _)) = last {
            self.buffers.spoil(correlation);
        }
    }

    fn toll(&self) -> u64 {
        let [idle, recording] = self.release.toll;
        idle * u64::from(self.has_recorded) + recording * u64::from(self.records(CONCURRENT_KERNEL))
    }

    fn detach(&mut self) {
        if self.buffers.held_bytes() > 0 {
            undefined("CUPTI was detached while it had buffers");
        }
        self.kinds.clear();
        (self.subscriber, self.calls, self.has_recorded, self.is_detached) = (None, 0, false, true);
        self.detaches += 1;
        callbacks::IN_USE.store(false, Relaxed);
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
