//! The regions that the collector has not been handed yet, whose work may be running already.

use std::collections::hash_map::Entry;
use std::sync::Mutex;

use rustc_hash::FxHashMap;

use super::sharing::StreamId;
use crate::base::{Nanos, lock};

#[derive(Default)]
pub(super) struct Regions(Mutex<FxHashMap<StreamId, OnStream>>);

struct OnStream {
    count: usize,
    device: u32,
    since: Nanos,
}

/// Counts one such region until it is dropped.
pub(super) struct Underway(&'static Regions, StreamId);

impl Regions {
    pub(super) fn add(&'static self, stream: StreamId, device: u32, since: Nanos) -> Underway {
        lock(&self.0).entry(stream).or_insert(OnStream { count: 0, device, since }).count += 1;
        Underway(self, stream)
    }

    /// Shows `visit` each stream that has any, its device, and since when it has had them.
    pub(super) fn each(&self, mut visit: impl FnMut(StreamId, u32, Nanos)) {
        for (stream, regions) in lock(&self.0).iter() {
            visit(*stream, regions.device, regions.since);
        }
    }
}

impl Drop for Underway {
    fn drop(&mut self) {
        if let Entry::Occupied(mut regions) = lock(&self.0.0).entry(self.1) {
            regions.get_mut().count -= 1;
            if regions.get().count == 0 {
                regions.remove();
            }
        }
    }
}
