//! Finds the threads that enqueue work and never make a timed call.

use rustc_hash::FxHashMap;

use crate::base::sum::add;
use crate::model::report::UntimedThreads;
use crate::model::schema::{CallEvent, OpEvent};

/// Later threads are not named.
const MOST_THREADS: usize = 4096;

/// `None` for a thread that has made a call.
#[derive(Default)]
pub(super) struct Threads(FxHashMap<u64, Option<UntimedThreads>>);

impl Threads {
    /// Empty sums, for the events that come after those of `self`.
    pub(super) fn next(&self) -> Self {
        let callers = self.0.iter().filter(|(_, work)| work.is_none());
        Self(callers.map(|(thread, _)| (*thread, None)).collect())
    }

    pub(super) fn add_call(&mut self, call: &CallEvent) {
        if self.has_room_for(call.thread) {
            self.0.insert(call.thread, None);
        }
    }

    /// For an operation outside any timed function.
    pub(super) fn add_op(&mut self, op: &OpEvent) {
        let new =
            || Some(UntimedThreads { name: op.thread_name.to_string(), ..Default::default() });
        if self.has_room_for(op.thread)
            && let Some(work) = self.0.entry(op.thread).or_insert_with(new)
        {
            add(&mut work.gpu_ns, op.gpu_ns);
            add(&mut work.doubt_ns, op.doubt_ns.unwrap_or(0));
        }
    }

    pub(super) fn rows(&self) -> Vec<UntimedThreads> {
        UntimedThreads::joined(self.0.values().flatten().cloned())
    }

    fn has_room_for(&self, thread: u64) -> bool {
        self.0.len() < MOST_THREADS || self.0.contains_key(&thread)
    }
}
