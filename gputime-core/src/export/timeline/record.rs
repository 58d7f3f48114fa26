//! The records of the Chrome trace format.

use std::collections::BTreeMap;

use serde::{Serialize, Serializer};

/// A row of the timeline.
#[derive(Clone, Copy)]
pub(super) struct Track {
    pub(super) pid: u64,
    pub(super) tid: u64,
}

/// What a record shows when it is selected.
#[derive(Clone, Copy)]
pub(super) enum Arg<'a> {
    Number(Option<u64>),
    Text(&'a str),
    Fields(&'a BTreeMap<String, String>),
}

pub(super) type Args<'a> = &'a [(&'a str, Arg<'a>)];

/// The end of an arrow that a slice is.
#[derive(Clone, Copy)]
pub(super) enum Arrow {
    None,
    From(u64),
    To(u64),
}

/// Something that took time, in nanoseconds since the trace began.
#[derive(Clone, Copy)]
pub(super) struct Slice<'a> {
    pub(super) name: &'a str,
    pub(super) category: &'a str,
    pub(super) start: u64,
    pub(super) end: u64,
    pub(super) args: Args<'a>,
}

#[derive(Clone, Copy, Serialize)]
struct LocalId {
    local: u64,
}

#[derive(Clone, Copy, Default, Serialize)]
struct Record<'a> {
    ph: &'a str,
    name: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    cat: &'a str,
    pid: u64,
    tid: u64,
    ts: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    dur: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    id2: Option<LocalId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    bind_id: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    flow_out: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    flow_in: Option<bool>,
    #[serde(skip_serializing_if = "<[_]>::is_empty", serialize_with = "present")]
    args: Args<'a>,
}

fn present<S: Serializer>(args: &Args<'_>, serializer: S) -> Result<S::Ok, S::Error> {
    use serde::ser::SerializeMap;
    let mut map = serializer.serialize_map(None)?;
    for (key, arg) in *args {
        match arg {
            Arg::Number(None) | Arg::Text("") => {}
            Arg::Fields(fields) if fields.is_empty() => {}
            Arg::Fields(fields) => map.serialize_entry(key, fields)?,
            Arg::Number(number) => map.serialize_entry(key, number)?,
            Arg::Text(text) => map.serialize_entry(key, text)?,
        }
    }
    map.end()
}

fn microseconds(ns: u64) -> f64 {
    ns as f64 / 1e3
}

/// The text of the records that are not yet in the file.
#[derive(Default)]
pub(super) struct Records {
    pub(super) text: Vec<u8>,
    begun: bool,
    last_id: u64,
}

impl Records {
    pub(super) fn new_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    pub(super) fn name_process(&mut self, pid: u64, name: &str) {
        let args = &[("name", Arg::Text(name))];
        self.add(Record { ph: "M", name: "process_name", pid, args, ..Record::default() });
    }

    pub(super) fn name_track(&mut self, Track { pid, tid }: Track, name: &str) {
        let args = &[("name", Arg::Text(name))];
        self.add(Record { ph: "M", name: "thread_name", pid, tid, args, ..Record::default() });
    }

    /// A slice that nests with all the others on its track.
    pub(super) fn nested(&mut self, track: Track, slice: Slice<'_>, arrow: Arrow) {
        let (bind_id, flow_out, flow_in) = match arrow {
            Arrow::None => (None, None, None),
            Arrow::From(id) => (Some(id), Some(true), None),
            Arrow::To(id) => (Some(id), None, Some(true)),
        };
        let dur = Some(microseconds(slice.end - slice.start));
        self.add(Record { ph: "X", dur, bind_id, flow_out, flow_in, ..start_of(track, slice) });
    }

    /// A slice that may overlap any other. The viewer finds it a row in the track's process.
    pub(super) fn floating(&mut self, track: Track, slice: Slice<'_>) {
        let start =
            Record { id2: Some(LocalId { local: self.new_id() }), ..start_of(track, slice) };
        self.add(Record { ph: "b", ..start });
        self.add(Record { ph: "e", ts: microseconds(slice.end), args: &[], ..start });
    }

    /// A point on the graph that has this name in the process.
    pub(super) fn counter(&mut self, pid: u64, name: &str, time: u64, args: Args<'_>) {
        self.add(Record { ph: "C", name, pid, ts: microseconds(time), args, ..Record::default() });
    }

    fn add(&mut self, record: Record<'_>) {
        let begun = std::mem::replace(&mut self.begun, true);
        self.text.extend_from_slice(if begun { b",\n" } else { b"[\n" });
        // Neither writing to memory nor any of these types can fail.
        let _ = serde_json::to_writer(&mut self.text, &record);
    }
}

fn start_of(Track { pid, tid }: Track, slice: Slice<'_>) -> Record<'_> {
    let Slice { name, category: cat, start, args, .. } = slice;
    Record { name, cat, pid, tid, ts: microseconds(start), args, ..Record::default() }
}
