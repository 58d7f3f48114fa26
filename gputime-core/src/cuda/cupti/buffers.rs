//! The buffers that CUPTI writes its records into.
//!
//! CUPTI reserves a record as the work is enqueued, and returns a buffer only when all its records
//! are complete. So once the buffers that were out during a driver call have come back, every
//! record of that call is in, however many there were.
//!
//! Each thread has buffers of its own, which CUPTI clears. So they start small, and grow only for a
//! thread that fills them.

use std::collections::VecDeque;
use std::sync::Mutex;

use super::records::Activity;
use crate::base::{Nanos, lock};

const LEAST_BYTES: usize = 4 << 10;
/// Each buffer holds the launching thread up for as long as dozens of records do. That thread also
/// clears it, so a larger one would sweep its core's cache.
const MOST_BYTES: usize = 1 << 20;
/// What CUPTI may hold in all. Past half of this buffers stop growing.
const MOST_LENT_BYTES: usize = 64 << 20;

/// Counts the buffers handed out.
pub(crate) type Serial = u64;

/// The buffers that may hold a driver call's records.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct SerialRange {
    pub(crate) first: Serial,
    pub(crate) last: Serial,
}

/// What CUPTI has delivered.
#[derive(Default)]
pub(crate) struct Delivery {
    pub(crate) activities: Vec<Activity>,
    /// The buffers that CUPTI still has, in order.
    pub(crate) outstanding: Vec<Serial>,
    /// They take more memory than they may.
    pub(crate) is_overdrawn: bool,
    /// When records were last dropped. They may be of any call that had begun.
    pub(crate) dropped_at: Option<Nanos>,
}

pub(super) struct Loan {
    pub(super) serial: Serial,
    pub(super) since: Nanos,
    /// `u64`, because records must be aligned to eight bytes.
    pub(super) memory: Vec<u64>,
}

#[derive(Default)]
pub(crate) struct Buffers {
    /// In order.
    pub(super) lent: Vec<Loan>,
    pub(super) lent_bytes: usize,
    /// The latest buffer that a flush may have closed before it was full.
    pub(super) flushed: Serial,
    pub(super) spare: VecDeque<Vec<u64>>,
    pub(super) activities: Vec<Activity>,
    pub(super) dropped_at: Option<Nanos>,
}

impl Delivery {
    /// Takes what has come since the last time. `activities` must be empty.
    pub(crate) fn refresh(&mut self, buffers: &Mutex<Buffers>) {
        let mut buffers = lock(buffers);
        std::mem::swap(&mut self.activities, &mut buffers.activities);
        self.outstanding.clear();
        self.outstanding.extend(buffers.lent.iter().map(|loan| loan.serial));
        self.is_overdrawn = buffers.lent_bytes > MOST_LENT_BYTES;
        self.dropped_at = buffers.dropped_at;
    }

    /// Whether more records may come from these buffers.
    pub(crate) fn awaits(&self, range: SerialRange) -> bool {
        let position = self.outstanding.partition_point(|serial| *serial < range.first);
        self.outstanding.get(position).is_some_and(|serial| *serial <= range.last)
    }

    /// Gives back the memory that a backlog took.
    pub(crate) fn shrink(&mut self, buffers: &Mutex<Buffers>) {
        self.activities.shrink_to_fit();
        lock(buffers).activities.shrink_to_fit();
    }
}

impl Buffers {
    /// For when no records will come for long. A launch would have to fault a new buffer in.
    pub(crate) fn drop_spares(&mut self) {
        self.spare.clear();
    }

    pub(super) fn next_size(&self, (last, last_size): (Serial, usize)) -> usize {
        // A thread asks for a buffer when its last is full, or when a flush has closed that.
        let has_filled = last > self.flushed;
        let wanted = if has_filled { 2 * last_size } else { last_size / 2 };
        let most = if self.lent_bytes > MOST_LENT_BYTES / 2 { LEAST_BYTES } else { MOST_BYTES };
        wanted.clamp(LEAST_BYTES, most)
    }

    pub(super) fn position_of(&self, address: *mut u8) -> Option<usize> {
        self.lent.iter().position(|loan| loan.memory.as_ptr().addr() == address.addr())
    }
}
