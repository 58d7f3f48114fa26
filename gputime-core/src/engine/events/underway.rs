//! The regions that the collector has not been handed yet, whose work may be running already.

use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;

use super::sharing::StreamId;
use crate::base::{Nanos, lock};

/// Each such region holds a clone of its stream's.
pub(super) type Underway = Arc<()>;

/// By stream: its device, and since when it has had any.
#[derive(Default)]
pub(super) struct Regions(Mutex<FxHashMap<StreamId, (Underway, u32, Nanos)>>);

impl Regions {
    pub(super) fn add(&self, stream: StreamId, device: u32, now: Nanos) -> Underway {
        let mut streams = lock(&self.0);
        let (underway, _, since) =
            streams.entry(stream).or_insert_with(|| (Arc::new(()), device, now));
        *since = if Arc::strong_count(underway) == 1 { now } else { *since };
        Arc::clone(underway)
    }

    /// Shows `visit` each stream that has any, and forgets those that have had none since `time`.
    pub(super) fn each(&self, time: Nanos, mut visit: impl FnMut(StreamId, u32, Nanos)) {
        lock(&self.0).retain(|stream, (underway, device, since)| {
            let has_any = Arc::strong_count(underway) > 1;
            if has_any {
                visit(*stream, *device, *since);
            }
            has_any || *since > time
        });
    }
}
