//! The two callbacks by which CUPTI borrows a buffer, and gives it back.

use std::ffi::{CStr, c_char, c_void};
use std::sync::atomic::Ordering::Relaxed;

use super::buffers::Loan;
use super::passage::LATEST_OF_THREAD;
use super::records::{self, Activity};
use super::session::{Cupti, loaded};
use crate::base::{Nanos, lock};
use crate::sys;

const SPARE_BUFFERS: usize = 16;
const SPARE_BYTES: usize = 4 << 20;

pub(super) extern "C" fn lend(address: &mut *mut u8, size: &mut usize, most_records: &mut usize) {
    // It is loaded before it is registered.
    let Some(cupti) = loaded() else {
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
    let Some(cupti) = loaded().filter(|_| !sys::is_forked_child()) else {
        return;
    };
    let buffers = lock(&cupti.buffers);
    let since = buffers.position_of(address).map_or(0, |position| buffers.lent[position].since);
    drop(buffers);
    // SAFETY: CUPTI has written `used` bytes of records there.
    let mut decoded = unsafe { decode_all(cupti, address, used, since) };
    if decoded.iter().any(|record| record.node != 0) {
        cupti.keep();
    }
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
        buffers.dropped_at = Some(sys::now());
    }
    if let Some(position) = buffers.position_of(address) {
        let Loan { memory, .. } = buffers.lent.remove(position);
        buffers.lent_bytes -= size_of_val(&memory[..]);
        buffers.spare.push_back(memory);
        let bytes = |spare: &Vec<u64>| size_of_val(&spare[..]);
        while buffers.spare.len() > SPARE_BUFFERS
            || buffers.spare.iter().map(bytes).sum::<usize>() > SPARE_BYTES
        {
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
    let name = |node, address| cupti.graphs.nodes.as_ref()?.name(node, lent, || in_record(address));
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
