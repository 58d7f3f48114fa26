//! The buffers that CUPTI writes its records into.
//!
//! CUPTI reserves a record as the work is enqueued, and returns a buffer only when all its records
//! are complete. So once the buffers that were out during a driver call have come back, every
//! record of that call is in, however many there were.

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_void};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::api::{Cupti, attached};
use super::records::{self, Activity};
use crate::base::{Nanos, lock, settings};
use crate::driver::{os, process};

const BUFFER_BYTES: usize = 256 << 10;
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
    /// Each with how far the wall clock was ahead of the host's when it came.
    pub(crate) activities: Vec<(Activity, Nanos)>,
    /// The buffers that CUPTI still has, in order.
    pub(crate) outstanding: Vec<Serial>,
    /// The latest buffer that had been handed out when records were last dropped.
    pub(crate) dropped_at: Option<Serial>,
}

struct Buffers {
    /// `u64`, because records must be aligned to eight bytes.
    lent: Vec<(Serial, Vec<u64>)>,
    spare: Vec<Vec<u64>>,
    activities: Vec<(Activity, Nanos)>,
    dropped_at: Option<Serial>,
}

static BUFFERS: Mutex<Buffers> = Mutex::new(Buffers {
    lent: Vec::new(),
    spare: Vec::new(),
    activities: Vec::new(),
    dropped_at: None,
});
static LATEST: AtomicU64 = AtomicU64::new(0);

thread_local! {
    static LATEST_OF_THREAD: Cell<Serial> = const { Cell::new(0) };
}

impl SerialRange {
    /// The start of the range of a driver call that this thread is about to make.
    #[inline]
    pub(super) fn first() -> Serial {
        LATEST_OF_THREAD.get()
    }

    #[inline]
    pub(super) fn since(first: Serial) -> Self {
        Self { first, last: LATEST.load(Relaxed) }
    }
}

impl Delivery {
    /// Takes what has come since the last time. `activities` must be empty.
    pub(crate) fn refresh(&mut self) {
        let mut buffers = lock(&BUFFERS);
        std::mem::swap(&mut self.activities, &mut buffers.activities);
        self.outstanding.clear();
        self.outstanding.extend(buffers.lent.iter().map(|(serial, _)| *serial));
        self.dropped_at = buffers.dropped_at;
    }

    /// Whether more records may come from these buffers.
    pub(crate) fn awaits(&self, range: SerialRange) -> bool {
        let position = self.outstanding.partition_point(|serial| *serial < range.first);
        self.outstanding.get(position).is_some_and(|serial| *serial <= range.last)
    }
}

pub(super) extern "C" fn lend(address: &mut *mut u8, size: &mut usize, most_records: &mut usize) {
    let mut buffers = lock(&BUFFERS);
    let mut buffer = buffers.spare.pop().unwrap_or_else(|| vec![0; BUFFER_BYTES / 8]);
    (*address, *size, *most_records) = (buffer.as_mut_ptr().cast(), BUFFER_BYTES, 0);
    let serial = LATEST.fetch_add(1, Relaxed) + 1;
    LATEST_OF_THREAD.set(serial);
    buffers.lent.push((serial, buffer));
}

pub(super) unsafe extern "C" fn take_back(
    _: *mut c_void,
    _: u32,
    address: *mut u8,
    _: usize,
    used: usize,
) {
    let Some(cupti) = attached().filter(|_| !process::is_forked_child()) else {
        return;
    };
    // SAFETY: CUPTI has written `used` bytes of records there.
    let decoded = unsafe { decode_all(cupti, address, used) };
    let (dropped, lead) = (cupti.dropped_records(), os::wall_clock_lead());

    let mut buffers = lock(&BUFFERS);
    // One graph replay can give very many records, so the cap is well above that on operations.
    let is_full = buffers.activities.len() > (2 * settings::max_pending()).max(100_000);
    if !is_full {
        buffers.activities.extend(decoded.into_iter().map(|activity| (activity, lead)));
    }
    if is_full || dropped > 0 {
        buffers.dropped_at = Some(LATEST.load(Relaxed));
    }
    if let Some(position) =
        buffers.lent.iter().position(|(_, lent)| lent.as_ptr().addr() == address.addr())
    {
        let (_, buffer) = buffers.lent.remove(position);
        if buffers.spare.len() < SPARE_BUFFERS {
            buffers.spare.push(buffer);
        }
    }
    drop(buffers);
    (cupti.listener.delivered)();
}

unsafe fn decode_all(cupti: &Cupti, buffer: *mut u8, used: usize) -> Vec<Activity> {
    let name = |address: usize| {
        let name = std::ptr::with_exposed_provenance::<c_char>(address);
        // SAFETY: a kernel record's name is null, or a C string that CUPTI keeps.
        let name = (!name.is_null()).then(|| unsafe { CStr::from_ptr(name) })?;
        (cupti.listener.intern)(name.to_str().ok()?)
    };
    let mut activities = Vec::new();
    let mut record = std::ptr::null_mut();
    // SAFETY: the caller vouches for the buffer, and each record that CUPTI finds lies within it.
    unsafe {
        while used > 0 && (cupti.next_record)(buffer, used, &mut record) == 0 {
            let rest =
                std::slice::from_raw_parts(record, used - record.offset_from_unsigned(buffer));
            activities.extend(records::decode(rest, name));
        }
    }
    activities
}
