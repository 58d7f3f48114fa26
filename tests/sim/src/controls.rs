//! Call counts, and the misbehaviour that a test has asked for.

use crate::clock::Nanos;
use crate::status::{Result, Status, require};
use crate::thread;

const DEFAULT_VERSION: i32 = 13_000;

/// A value that is handed out a limited number of times.
#[derive(Default)]
pub(crate) struct Repeat<T> {
    pub(crate) value: T,
    pub(crate) times: u64,
}

impl<T: Copy> Repeat<T> {
    pub(crate) fn take(&mut self) -> Option<T> {
        self.times = self.times.checked_sub(1)?;
        Some(self.value)
    }
}

/// The threads whose calls a failure applies to.
pub(crate) enum Threads {
    All,
    Only(u64),
    Except(u64),
}

pub(crate) struct Failure {
    pub(crate) threads: Threads,
    pub(crate) skip: u64,
    pub(crate) status: Repeat<Status>,
}

impl Failure {
    fn strike(&mut self) -> Option<Status> {
        match self.threads {
            Threads::Only(id) if id != thread::id() => None,
            Threads::Except(id) if id == thread::id() => None,
            _ if self.skip > 0 => {
                self.skip -= 1;
                None
            }
            _ => self.status.take(),
        }
    }
}

/// One driver function, under all its versioned names.
pub(crate) struct Entry {
    name: String,
    pub(crate) calls: u64,
    pub(crate) failure: Option<Failure>,
}

#[derive(Default)]
pub(crate) struct Controls {
    pub(crate) entries: Vec<Entry>,
    pub(crate) stall_before_launch: Repeat<Nanos>,
    pub(crate) stall_after_launch: Repeat<Nanos>,
    pub(crate) stall_before_record: Repeat<Nanos>,
    pub(crate) stall_before_query: Repeat<Nanos>,
    pub(crate) stall_before_buffer: Repeat<Nanos>,
    pub(crate) stall_after_destroying_graph: Repeat<Nanos>,
    pub(crate) bad_elapsed: Repeat<f32>,
    pub(crate) version: Option<i32>,
    pub(crate) shows_one_device: bool,
}

impl Controls {
    /// The place of a function in `entries`, which never changes.
    pub(crate) fn index_of(&mut self, function: &str) -> usize {
        let name = function.split_once("_v").map_or(function, |(stem, _)| stem);
        self.entries.iter().position(|entry| entry.name == name).unwrap_or_else(|| {
            self.entries.push(Entry { name: name.to_owned(), calls: 0, failure: None });
            self.entries.len() - 1
        })
    }

    /// Counts a call, and fails it if a test asked for that.
    pub(crate) fn count(&mut self, index: usize) -> Result {
        let entry = &mut self.entries[index];
        entry.calls += 1;
        entry.failure.as_mut().and_then(Failure::strike).map_or(Ok(()), Err)
    }

    pub(crate) fn version(&self) -> i32 {
        self.version.unwrap_or(DEFAULT_VERSION)
    }

    pub(crate) fn require_version(&self, oldest: i32) -> Result {
        require(self.version() >= oldest, Status::NOT_SUPPORTED)
    }

    /// Ends all misbehaviour, and keeps the counts.
    pub(crate) fn clear(&mut self) {
        let mut entries = std::mem::take(&mut self.entries);
        entries.iter_mut().for_each(|entry| entry.failure = None);
        *self = Self { entries, ..Self::default() };
    }
}
