//! What a pair of events cost the program, from the times that were taken to read it.

use super::pair::{Enqueue, Shape};
use crate::base::{MICROSECOND, Nanos};

/// Records that take longer were interrupted.
const LONGEST_RECORDS: Nanos = 100 * MICROSECOND;
/// A longer gap between two pairs holds other work.
const LONGEST_GAP: Nanos = 8 * MICROSECOND;

/// For one thread's pairs on one stream.
#[derive(Default)]
pub(super) struct Toll {
    /// That of the last pair whose records were not held up.
    on_host: Nanos,
    /// From one pair's end to the start of one that was queued behind it: what one event takes.
    gap: Nanos,
}

impl Toll {
    /// `fresh_pair` is what it takes to make two events and record them, which is what cudarc does
    /// out of our sight. A stream that `is_full` holds up whatever is put in it.
    pub(super) fn on_host(
        &mut self,
        shape: Shape,
        enqueue: &Enqueue,
        fresh_pair: Nanos,
        is_full: bool,
    ) -> Nanos {
        let Enqueue { began, called, returned, closed, .. } = *enqueue;
        let records = (called - began) + (closed - returned);
        if !is_full && records < LONGEST_RECORDS {
            self.on_host = records;
        }
        self.on_host + if shape == Shape::Tracked { fresh_pair } else { 0 }
    }

    /// Events delay a stream only if it has work waiting.
    pub(super) fn on_stream(&mut self, enqueue: &Enqueue, last_end: Nanos, start: Nanos) -> Nanos {
        if last_end < enqueue.closed {
            return 0;
        }
        if (0..LONGEST_GAP).contains(&(start - last_end)) {
            self.gap = start - last_end;
        }
        2 * self.gap
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn enqueue(record: Nanos) -> Enqueue {
        Enqueue { called: record, returned: 50_000, closed: 50_000 + record, ..Enqueue::default() }
    }

    #[test]
    fn a_wait_for_room_or_for_the_processor_is_not_the_cost_of_events() {
        let mut toll = Toll::default();
        let pairs = [(1000, false), (20_000, true), (900_000, false), (4000, false)];
        let found = pairs
            .map(|(record, is_full)| toll.on_host(Shape::Launch, &enqueue(record), 7, is_full));
        assert_eq!(found, [2000, 2000, 2000, 8000]);
    }

    #[test]
    fn only_a_stream_with_work_waiting_is_delayed_and_not_by_that_work() {
        let mut toll = Toll::default();
        let pairs = [(0, 1000), (90_000, 91_500), (200_000, 700_000)];
        let found = pairs.map(|(last_end, start)| toll.on_stream(&enqueue(1000), last_end, start));
        assert_eq!(found, [0, 3000, 3000]);
    }
}
