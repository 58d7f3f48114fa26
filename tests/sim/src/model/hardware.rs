//! What streams compete for: hardware queues, room in a stream, and room on the device.

use std::collections::VecDeque;

use super::Sim;
use super::stream::LATENCY;
use crate::clock::{Nanos, now};
use crate::table::Handle;

/// The threads that the device can run at once.
pub(super) const RESIDENT_THREADS: u64 = 64 * 2048;
/// The launches, copies and events that a stream can hold.
const STREAM_ENTRIES: usize = 1021;

/// The sizes that the driver takes from its variables.
pub(crate) struct Limits {
    queues: usize,
    pub(crate) stream_entries: usize,
}

impl Default for Limits {
    fn default() -> Self {
        let number = |name| std::env::var(name).ok()?.trim_end_matches('x').parse::<usize>().ok();
        Self {
            queues: number("CUDA_DEVICE_MAX_CONNECTIONS").unwrap_or(8).clamp(1, 32),
            stream_entries: number("CUDA_SCALE_LAUNCH_QUEUES").unwrap_or(1) * STREAM_ENTRIES,
        }
    }
}

/// Hands its entries to the device in order, so one that waits holds up those of other streams.
#[derive(Clone, Copy, Default)]
pub(super) struct Queue {
    /// When its last entry is handed over.
    opens_at: Nanos,
    /// When the work of all its entries is over.
    idle_at: Nanos,
}

/// A stream's entries that are not yet over.
#[derive(Default)]
pub(super) struct Backlog {
    ends: VecDeque<Nanos>,
    queue: usize,
}

impl Sim {
    /// Adds an entry that is ready at `time`, and gives the time at which it starts.
    pub(super) fn enter_queue(&mut self, handle: Handle, time: Nanos, duration: Nanos) -> Nanos {
        let (now, stream) = (now(), &mut self.streams[handle]);
        let (backlog, queues) = (&mut stream.backlog, &mut self.contexts[stream.context].queues);
        queues.resize(self.limits.queues, Queue::default());
        backlog.ends.drain(..backlog.ends.partition_point(|&end| end <= now));
        if backlog.ends.is_empty() {
            let wait = |queue: &Queue| (queue.opens_at.max(now + LATENCY), queue.idle_at);
            let soonest = queues.iter().enumerate().min_by_key(|(_, queue)| wait(queue));
            backlog.queue = soonest.map_or(0, |(index, _)| index);
        }
        if let Some(oldest) = backlog.ends.len().checked_sub(self.limits.stream_entries) {
            self.room_at = backlog.ends[oldest];
        }
        let queue = &mut queues[backlog.queue];
        queue.opens_at = queue.opens_at.max(time);
        let end = queue.opens_at.saturating_add(duration);
        queue.idle_at = queue.idle_at.max(end);
        backlog.ends.push_back(end);
        queue.opens_at
    }

    /// The first time from `start` at which the device has room for a kernel.
    pub(super) fn room_on_device(&mut self, context: Handle, start: Nanos) -> Nanos {
        let (now, full) = (now(), &mut self.full[self.contexts[context].device]);
        full.retain(|stretch| stretch.end > now);
        full.iter().fold(start, |start, full| if full.contains(&start) { full.end } else { start })
    }

    pub(super) fn fill_device(&mut self, context: Handle, start: Nanos, duration: Nanos) {
        let full = &mut self.full[self.contexts[context].device];
        let place = full.partition_point(|stretch| stretch.start < start);
        full.insert(place, start..start.saturating_add(duration));
    }
}
