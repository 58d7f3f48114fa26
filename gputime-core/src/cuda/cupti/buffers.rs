//! The buffers that CUPTI writes its records into.
//!
//! CUPTI reserves a record as the work is enqueued, and returns a buffer only when all its records
//! are complete. So once the buffers that were out during a driver call have come back, every
//! record of that call is in, however many there were.
//!
//! Each thread has buffers of its own, which CUPTI clears. So they start small, and grow only for a
//! thread that fills them.

use std::collections::VecDeque;
use std::ffi::{CStr, c_char, c_void};
use std::sync::atomic::Ordering::Relaxed;

use super::api::{Cupti, attached};
use super::calls::LATEST_OF_THREAD;
use super::records::{self, Activity};
use crate::base::{Nanos, lock};
use crate::sys;

const LEAST_BYTES: usize = 4 << 10;
const MOST_BYTES: usize = 256 << 10;
/// What CUPTI may hold in all. Past half of this buffers stop growing.
const MOST_LENT_BYTES: usize = 64 << 20;
const SPARE_BUFFERS: usize = 16;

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
    /// The latest buffer that had been handed out when records were last dropped.
    pub(crate) dropped_at: Option<Serial>,
}

struct Loan {
    serial: Serial,
    since: Nanos,
    /// `u64`, because records must be aligned to eight bytes.
    memory: Vec<u64>,
}

#[derive(Default)]
pub(super) struct Buffers {
    /// In order.
    lent: Vec<Loan>,
    lent_bytes: usize,
    spare: VecDeque<Vec<u64>>,
    activities: Vec<Activity>,
    dropped_at: Option<Serial>,
}

impl Delivery {
    /// Takes what has come since the last time. `activities` must be empty.
    pub(crate) fn refresh(&mut self, cupti: &Cupti) {
        let mut buffers = lock(&cupti.buffers);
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

    /// Gives back the memory that is kept for use again.
    pub(crate) fn shrink(&mut self, cupti: &Cupti) {
        self.activities.shrink_to_fit();
        let mut buffers = lock(&cupti.buffers);
        buffers.activities.shrink_to_fit();
        buffers.spare.clear();
    }
}

impl Buffers {
    fn next_size(&self, (last, last_size): (Serial, usize)) -> usize {
        // A thread that asks for a buffer while it has one has filled that.
        let has_filled = self.lent.binary_search_by_key(&last, |loan| loan.serial).is_ok();
        let wanted = if has_filled { 2 * last_size } else { last_size / 2 };
        let most = if self.lent_bytes > MOST_LENT_BYTES / 2 { LEAST_BYTES } else { MOST_BYTES };
        wanted.clamp(LEAST_BYTES, most)
    }

    fn position_of(&self, address: *mut u8) -> Option<usize> {
        self.lent.iter().position(|loan| loan.memory.as_ptr().addr() == address.addr())
    }
}

pub(super) extern "C" fn lend(address: &mut *mut u8, size: &mut usize, most_records: &mut usize) {
    // It is attached before it is registered.
    let Some(cupti) = attached() else {
        return;
    };
    let mut buffers = lock(&cupti.buffers);
    let bytes = buffers.next_size(LATEST_OF_THREAD.get());
    let spare = buffers.spare.iter().rposition(|spare| size_of_val(&spare[..]) == bytes);
    let spare = spare.and_then(|position| buffers.spare.remove(position));
    let mut memory = spare.unwrap_or_else(|| vec![0; bytes / 8]);
    (*address, *size, *most_records) = (memory.as_mut_ptr().cast(), bytes, 0);
    let serial = cupti.latest.fetch_add(1, Relaxed) + 1;
    LATEST_OF_THREAD.set((serial, bytes));
    buffers.lent.push(Loan { serial, since: sys::now(), memory });
    buffers.lent_bytes += bytes;
    drop(buffers);
    // Only a flush brings back a buffer that is not full, whether or not its records are wanted.
    cupti.listener.wake();
}

pub(super) unsafe extern "C" fn take_back(
    _: *mut c_void,
    _: u32,
    address: *mut u8,
    _: usize,
    used: usize,
) {
    let Some(cupti) = attached().filter(|_| !sys::is_forked_child()) else {
        return;
    };
    let buffers = lock(&cupti.buffers);
    let since = buffers.position_of(address).map_or(0, |position| buffers.lent[position].since);
    drop(buffers);
    // SAFETY: CUPTI has written `used` bytes of records there.
    let mut decoded = unsafe { decode_all(cupti, address, used, since) };
    let mut dropped = 0;
    // SAFETY: it writes one integer.
    let _ = unsafe {
        cupti.symbols.cuptiActivityGetNumDroppedRecords(std::ptr::null_mut(), 0, &mut dropped)
    };

    let mut buffers = lock(&cupti.buffers);
    let is_full = buffers.activities.len() > cupti.listener.most_records();
    if !is_full {
        buffers.activities.append(&mut decoded);
    }
    if is_full || dropped > 0 {
        buffers.dropped_at = Some(cupti.latest.load(Relaxed));
    }
    if let Some(position) = buffers.position_of(address) {
        let Loan { memory, .. } = buffers.lent.remove(position);
        buffers.lent_bytes -= size_of_val(&memory[..]);
        buffers.spare.push_back(memory);
        if buffers.spare.len() > SPARE_BUFFERS {
            buffers.spare.pop_front();
        }
    }
    drop(buffers);
    cupti.listener.wake();
}

unsafe fn decode_all(cupti: &Cupti, buffer: *mut u8, used: usize, lent: Nanos) -> Vec<Activity> {
    let in_record = |address: usize| {
        let name = std::ptr::with_exposed_provenance::<c_char>(address);
        // SAFETY: a kernel record's name is null, or a C string that lasts as long as its module.
        cupti.listener.intern((!name.is_null()).then(|| unsafe { CStr::from_ptr(name) })?)
    };
    let name = |node, address| cupti.graphs.node_name(node, lent, || in_record(address));
    let mut activities = Vec::new();
    let mut record = std::ptr::null_mut();
    // SAFETY: the caller vouches for the buffer, and each record that CUPTI finds lies within it.
    unsafe {
        while used > 0
            && cupti.symbols.cuptiActivityGetNextRecord(buffer, used, &mut record).is_ok()
        {
            let rest =
                std::slice::from_raw_parts(record, used - record.offset_from_unsigned(buffer));
            activities.extend(records::decode(rest, name));
        }
    }
    activities
}
