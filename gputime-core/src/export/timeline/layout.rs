//! Decides where on the timeline each call and operation goes.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use super::lane::Lane;
use super::record::Arg::{Fields, Number, Text};
use super::record::{Arrow, Records, Slice, Track};
use crate::base::text::printable;
use crate::model::schema::{
    CallEvent, MemoryEvent, OpEvent, OpKind, Quality, SkippedEvent, WindowEvent, function_of,
};

/// Past these limits operations float, and have no arrows.
const MOST_TRACKS: u64 = 512;
const MOST_LANES_A_STREAM: usize = 8;
const MOST_OPEN_CALLS: usize = 131_072;
const MOST_DEVICES: usize = 1024;
/// Each device is shown as a process, with an id above any that Linux gives out.
const FIRST_DEVICE_PID: u64 = 5_000_000;
/// The ids below this are those of streams.
const FIRST_SPARE_TID: u64 = 1_000_000;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Stream {
    device: u64,
    id: u64,
    /// Regions hold other operations, so they have tracks of their own.
    regions: bool,
}

pub(super) struct Layout {
    pub(super) records: Records,
    /// When the trace began. The format's numbers are too coarse for nanoseconds since the epoch.
    pub(super) origin: u64,
    pid: u64,
    devices: BTreeSet<u64>,
    /// The last process that was named for its memory alone.
    unnamed: Option<u64>,
    lanes: FxHashMap<Stream, Vec<(Track, Lane)>>,
    tracks: u64,
    /// For each call whose event is still to come, when the last of its callees returned.
    callees_end: BTreeMap<u64, u64>,
}

impl Layout {
    pub(super) fn new(origin: u64) -> Self {
        let (mut records, pid) = (Records::default(), std::process::id().into());
        records.name_process(pid, "Host");
        Self {
            records,
            origin,
            pid,
            devices: BTreeSet::new(),
            unnamed: None,
            lanes: FxHashMap::default(),
            tracks: 0,
            callees_end: BTreeMap::new(),
        }
    }

    /// `is_cut` says that some of what is under it is missing.
    pub(super) fn add_call(&mut self, call: &CallEvent, is_cut: bool) {
        let callees_end = self.callees_end.remove(&call.id).unwrap_or(0);
        // A replayed call took no time on the host. Its operations name it.
        let Some(start) = call.start_ns.checked_sub(self.origin).filter(|_| !call.replayed) else {
            return;
        };
        let end = start + call.host_ns;
        if let Some(parent) = call.parent_id.filter(|_| !call.future) {
            let latest = self.callees_end.entry(parent).or_default();
            *latest = end.max(callees_end).max(*latest);
            if self.callees_end.len() > MOST_OPEN_CALLS {
                self.callees_end.pop_first();
            }
        }
        let (function, group) = (printable(function_of(&call.path)), printable(&call.group));
        let safe = |(name, value): (String, String)| (printable(&name), printable(&value));
        let fields = call.fields().into_iter().map(safe).collect();
        let args = &[
            ("function", Text(&function)),
            ("gpu_ns", Number(call.gpu_ns)),
            ("doubt_ns", Number(call.doubt_ns)),
            ("weight", Number(Some(call.weight).filter(|weight| *weight > 1))),
            ("total_ns", Number(Some(call.total_ns))),
            ("wait_ns", Number(Some(call.wait_ns))),
            ("quality", Text(call.quality.map_or("", Quality::as_str))),
            ("lost", Number(Some(call.lost).filter(|lost| *lost > 0))),
            ("group", Text(&group)),
            ("fields", Fields(&fields)),
            ("cut", Text(if is_cut { "slices were dropped for want of room" } else { "" })),
        ];
        let slice = Slice { name: &printable(&call.name), category: "call", start, end, args };
        let track = self.host(call.thread);
        // Futures interleave, and a guard that is dropped out of order ends before its callee does.
        if call.future || callees_end > end {
            self.records.floating(track, slice);
        } else {
            self.records.nested(track, slice, Arrow::None);
        }
    }

    /// Shows that a stretch with no slices is not one with no work.
    pub(super) fn add_skipped(&mut self, skipped: &SkippedEvent) {
        let function = printable(&skipped.path);
        let args = &[
            ("function", Text(&function)),
            ("calls", Number(Some(skipped.calls))),
            ("host_ns", Number(Some(skipped.host_ns))),
        ];
        let name = &format!("{} (left out of the sample)", printable(&skipped.name));
        let [start, end] =
            [skipped.start_ns, skipped.end_ns].map(|ns| ns.saturating_sub(self.origin));
        let slice = Slice { name, category: "skipped", start, end: end.max(start), args };
        self.records.floating(self.host(self.pid), slice);
    }

    pub(super) fn add_window(&mut self, window: &WindowEvent) {
        let args = &[
            ("attach_ns", Number(Some(window.attach_ns))),
            ("detach_ns", Number(Some(window.detach_ns))),
        ];
        let [start, end] =
            [window.start_ns, window.end_ns].map(|ns| ns.saturating_sub(self.origin));
        let slice = Slice { name: "window", category: "window", start, end: end.max(start), args };
        self.records.floating(self.host(self.pid), slice);
    }

    pub(super) fn add_memory(&mut self, memory: &MemoryEvent) {
        let pid = FIRST_DEVICE_PID + memory.device;
        // It may have no operation to name it yet.
        if !self.devices.contains(&memory.device) && self.unnamed.replace(pid) != Some(pid) {
            self.records.name_process(pid, &format!("GPU {}", memory.device));
        }
        let high = (memory.high_ns < memory.time_ns).then_some((memory.high_ns, memory.high_bytes));
        for (time, bytes) in high.into_iter().chain([(memory.time_ns, memory.live_bytes)]) {
            let args = &[("bytes", Number(Some(bytes)))];
            self.records.counter(pid, "memory", time.saturating_sub(self.origin), args);
        }
    }

    pub(super) fn add_op(&mut self, op: &OpEvent) {
        let (Some(kind), Some(start)) = (op.kind, op.start_ns.checked_sub(self.origin)) else {
            return;
        };
        let end = start + op.end_ns.saturating_sub(op.start_ns);
        let function = printable(function_of(&op.path));
        let args = &[
            ("function", Text(&function)),
            ("gpu_ns", Number(Some(op.gpu_ns))),
            ("doubt_ns", Number(op.doubt_ns)),
            ("quality", Text(op.quality().as_str())),
            ("stream", Number(Some(op.stream))),
            ("bytes", Number(op.bytes)),
            ("grid", Text(&op.grid)),
            ("block", Text(&op.block)),
        ];
        let slice = Slice { name: &printable(&op.name), category: kind.as_str(), start, end, args };
        let pid = FIRST_DEVICE_PID + op.device;
        if self.devices.len() < MOST_DEVICES && self.devices.insert(op.device) {
            let name = format!("GPU {} ({})", op.device, printable(&op.device_name));
            self.records.name_process(pid, &name);
        }
        let stream = Stream { device: op.device, id: op.stream, regions: kind == OpKind::Region };
        let Some((track, (start, end))) = self.place(stream, start, end) else {
            return self.records.floating(Track { pid, tid: pid }, slice);
        };

        // An arrow needs a slice to leave from, and the call's may come late or never. So each
        // launch has a mark, which has no length and so nests anywhere. It must precede the work.
        let launched = op.enqueue_ns.checked_sub(self.origin).zip(start.checked_sub(1));
        let mut arrow = Arrow::None;
        if let Some((enqueued, latest)) = launched.filter(|_| !stream.regions) {
            let (at, id) = (enqueued.min(latest), self.records.new_id());
            let mark = Slice { category: "launch", start: at, end: at, args: &[], ..slice };
            self.records.nested(self.host(op.thread), mark, Arrow::From(id));
            arrow = Arrow::To(id);
        }
        self.records.nested(track, Slice { start, end, ..slice }, arrow);
    }

    fn host(&self, thread: u64) -> Track {
        Track { pid: self.pid, tid: thread }
    }

    /// The first of the stream's tracks that is free at that time, and the time as it fits there.
    fn place(&mut self, stream: Stream, start: u64, end: u64) -> Option<(Track, (u64, u64))> {
        let mut lanes = self.lanes.get_mut(&stream).into_iter().flatten();
        if let Some(found) = lanes.find_map(|(track, lane)| Some((*track, lane.take(start, end)?)))
        {
            return Some(found);
        }
        let count = self.lanes.get(&stream).map_or(0, Vec::len);
        if self.tracks >= MOST_TRACKS || count >= MOST_LANES_A_STREAM {
            return None;
        }
        self.tracks += 1;
        // Perfetto writes a track's id after its name.
        let (name, tid) = match (stream.id, FIRST_SPARE_TID + self.tracks) {
            (id, spare) if stream.regions => (format!("stream {id} (regions)"), spare),
            (id, spare) if count > 0 => (format!("stream {id} (overlapping)"), spare),
            (id @ 1..FIRST_SPARE_TID, _) => ("stream".to_owned(), id),
            (id, spare) => (format!("stream {id}"), spare),
        };
        let (track, mut lane) =
            (Track { pid: FIRST_DEVICE_PID + stream.device, tid }, Lane::default());
        self.records.name_track(track, &name);
        let fitted = lane.take(start, end)?;
        self.lanes.entry(stream).or_default().push((track, lane));
        Some((track, fitted))
    }
}
