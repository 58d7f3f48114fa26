//! The client's buffers: asking for them, filling them, and giving them back.

use std::collections::{BTreeMap, VecDeque};
use std::ptr::null_mut;
use std::sync::{Mutex, PoisonError};
use std::thread::Thread;
use std::time::Duration;

use super::callbacks::call_client;
use super::records::Record;
use crate::api::lock;
use crate::model::Sim;
use crate::process::undefined;
use crate::{clock, thread};

/// How often the worker looks at full buffers that are not yet complete.
const WORKER_PERIOD: Duration = Duration::from_millis(20);

pub(super) type Request = unsafe extern "C" fn(&mut *mut u8, &mut usize, &mut usize);
pub(super) type Complete = unsafe extern "C" fn(usize, u32, *mut u8, usize, usize);

/// Which buffers to give back.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Flush {
    Full,
    Complete,
    Forced,
}

struct Buffer {
    address: usize,
    size: usize,
    used: usize,
    /// A flush has met it, so it takes no more records though it may not yet be given back.
    is_closed: bool,
    records: Vec<Record>,
}

struct Client {
    request: Request,
    complete: Complete,
    worker: Thread,
    /// The worker does not survive a fork, and without it nothing is ever given back.
    process: u32,
}

#[derive(Default)]
pub(super) struct Buffers {
    client: Option<Client>,
    /// By thread, the records of the driver call that it is in.
    unplaced: BTreeMap<u64, VecDeque<Record>>,
    pub(super) late: Vec<Record>,
    /// By thread, oldest first.
    held: BTreeMap<u64, VecDeque<Buffer>>,
}

impl Buffers {
    pub(super) fn register(&mut self, request: Request, complete: Complete) {
        let worker = match self.client.take() {
            Some(client) => client.worker,
            None => std::thread::spawn(work).thread().clone(),
        };
        self.client = Some(Client { request, complete, worker, process: std::process::id() });
    }

    pub(super) fn is_registered(&self) -> bool {
        self.client.is_some()
    }

    pub(super) fn add_unplaced(&mut self, record: Record) {
        self.unplaced.entry(thread::id()).or_default().push_back(record);
    }

    pub(super) fn start_early(&mut self) {
        let Some(record) = self.unplaced.get_mut(&thread::id()).and_then(VecDeque::back_mut) else {
            return;
        };
        let buffers = self.held.get(&thread::id()).into_iter().flatten();
        let before = buffers.flat_map(|it| &it.records).rfind(|it| it.stream == record.stream);
        if let Some(before) = before {
            record.start = record.start.min(clock::now().max(before.start + 1));
        }
    }

    pub(super) fn spoil(&mut self, correlation: u32) {
        let records = self.held.values_mut().flatten().flat_map(|buffer| &mut buffer.records);
        for record in records.filter(|record| record.correlation == correlation && record.node != 0)
        {
            record.start -= (record.end - record.start).min(record.start);
        }
    }

    /// Forgets every buffer, as CUPTI does when it gives up.
    pub(super) fn abandon(&mut self) {
        self.unplaced.clear();
        self.held.clear();
    }

    pub(super) fn held_bytes(&self) -> usize {
        self.held.values().flatten().map(|buffer| buffer.size).sum()
    }

    /// Puts this thread's records in its buffer. Gives the way to get another if they do not fit.
    fn place(&mut self) -> Option<Request> {
        let mut records = self.unplaced.remove(&thread::id())?;
        let client = self.client.as_ref()?;
        let newest = self.held.get_mut(&thread::id()).and_then(VecDeque::back_mut);
        if let Some(buffer) = newest.filter(|buffer| !buffer.is_closed) {
            while buffer.used + records.front()?.size() <= buffer.size {
                buffer.used += records[0].size();
                buffer.records.extend(records.pop_front());
            }
        }
        self.unplaced.insert(thread::id(), records);
        Some(client.request)
    }
}

/// Finds room for the records of the driver call that this thread is in.
pub(super) fn place_records() {
    loop {
        let Some(request) = lock().tracer.buffers.place() else { return };
        let stall = lock().controls.stall_before_buffer.take();
        clock::pause(stall.unwrap_or(0));
        let (mut address, mut size, mut most_records) = (null_mut(), 0, 0);
        // SAFETY: the client registered it as a request callback.
        call_client(|| unsafe { request(&mut address, &mut size, &mut most_records) });
        if address.is_null() || address.addr() % 8 != 0 || size < 1024 {
            undefined("CUPTI was refused a buffer, or given one that is tiny or not aligned");
        }
        // SAFETY: the client has lent these bytes.
        unsafe { address.write_bytes(0, size) };
        let address = address.expose_provenance();
        let buffer = Buffer { address, size, used: 0, is_closed: false, records: Vec::new() };
        let buffers = &mut lock().tracer.buffers;
        let held = buffers.held.entry(thread::id()).or_default();
        held.push_back(buffer);
        if let Some(client) = buffers.client.as_ref().filter(|_| held.len() > 1) {
            client.worker.unpark();
        }
    }
}

fn place_late_records() {
    let (mut sim, now) = (lock(), clock::now());
    for record in std::mem::take(&mut sim.tracer.buffers.late) {
        match sim.has_ended(&record, now) {
            true => sim.tracer.buffers.add_unplaced(record),
            false => sim.tracer.buffers.late.push(record),
        }
    }
    drop(sim);
    place_records();
}

fn work() {
    loop {
        std::thread::park();
        deliver(Flush::Full);
        while lock().tracer.buffers.held.values().any(|buffers| buffers.len() > 1) {
            std::thread::sleep(WORKER_PERIOD);
            deliver(Flush::Full);
        }
    }
}

/// Gives buffers back. It returns only when any that the worker has in hand are back too.
pub(super) fn deliver(flush: Flush) {
    static DELIVERING: Mutex<()> = Mutex::new(());
    let complete = match &lock().tracer.buffers.client {
        Some(client) if client.process == std::process::id() => client.complete,
        Some(_) => undefined("CUPTI was flushed in a forked child, where that never returns"),
        None => return,
    };
    if flush != Flush::Full {
        place_late_records();
    }
    let _alone = DELIVERING.lock().unwrap_or_else(PoisonError::into_inner);
    let ready = take_ready(&mut lock(), flush);
    // CUPTI promises no order, among buffers or within one.
    for (buffer, times) in ready.into_iter().rev() {
        let address = std::ptr::with_exposed_provenance_mut(buffer.address);
        // SAFETY: the client has lent these bytes, and not yet had them back.
        let mut rest = unsafe { std::slice::from_raw_parts_mut(address, buffer.used) };
        for (record, times) in buffer.records.iter().zip(times).rev() {
            record.write(rest, times);
            rest = &mut rest[record.size()..];
        }
        // SAFETY: the client registered it as a completion callback.
        call_client(|| unsafe { complete(0, 0, address, buffer.size, buffer.used) });
    }
}

/// Each buffer with the times of its records.
fn take_ready(sim: &mut Sim, flush: Flush) -> Vec<(Buffer, Vec<[u64; 2]>)> {
    let (now, lead) = (clock::now(), clock::lead_of(sim.tracer.release.clock));
    let mut held = std::mem::take(&mut sim.tracer.buffers.held);
    let times = |record: &Record| match sim.has_ended(record, now) {
        true => [record.start, record.end].map(|time| time.wrapping_add(lead)),
        false => [0, 0],
    };
    let is_ready = |buffer: &Buffer| {
        flush == Flush::Forced || buffer.records.iter().all(|record| sim.has_ended(record, now))
    };
    let mut ready = Vec::new();
    held.retain(|_, buffers| {
        buffers.iter_mut().for_each(|buffer| buffer.is_closed |= flush != Flush::Full);
        let filling = usize::from(flush == Flush::Full);
        while buffers.len() > filling && is_ready(&buffers[0]) {
            let times = buffers[0].records.iter().map(times).collect();
            ready.extend(buffers.pop_front().map(|buffer| (buffer, times)));
        }
        !buffers.is_empty()
    });
    sim.tracer.buffers.held = held;
    ready
}
