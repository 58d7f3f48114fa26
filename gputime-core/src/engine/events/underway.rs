//! The regions that the collector has not been handed yet, whose work may be running already.

use std::collections::hash_map::Entry;
use std::sync::Mutex;

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::sharing::StreamId;
use crate::base::{Nanos, lock};

static STREAMS: Mutex<FxHashMap<StreamId, Regions>> =
    Mutex::new(FxHashMap::with_hasher(FxBuildHasher));

struct Regions {
    count: usize,
    device: u32,
    since: Nanos,
}

/// One such region.
pub(super) struct Underway(StreamId);

impl Underway {
    pub(super) fn new(stream: StreamId, device: u32, since: Nanos) -> Self {
        lock(&STREAMS).entry(stream).or_insert(Regions { count: 0, device, since }).count += 1;
        Self(stream)
    }
}

impl Drop for Underway {
    fn drop(&mut self) {
        if let Entry::Occupied(mut regions) = lock(&STREAMS).entry(self.0) {
            regions.get_mut().count -= 1;
            if regions.get().count == 0 {
                regions.remove();
            }
        }
    }
}

/// Shows `visit` each stream that has any, its device, and since when it has had them.
pub(super) fn each(mut visit: impl FnMut(StreamId, u32, Nanos)) {
    lock(&STREAMS)
        .iter()
        .for_each(|(stream, regions)| visit(*stream, regions.device, regions.since));
}
