//! The driver's state and rules. Everything here runs under one lock and never blocks: what takes
//! time is handed back as [`Deferred`].

mod capture;
mod conditional;
mod context;
mod event;
mod graph;
mod hardware;
mod kernel;
mod memory;
mod stream;
mod trace;
mod transfer;

use std::ops::Range;

use crate::clock::{EventClock, Nanos};
use crate::controls::Controls;
use crate::cupti::Tracer;
use crate::table::{Handle, Table};

pub(crate) use context::{DEVICES, check_device};
pub(crate) use kernel::Shape;
pub(crate) use memory::{Address, DEVICE_MEMORY, Place};
pub(crate) use transfer::{Route, Transfer};

#[derive(Default)]
pub(crate) struct Sim {
    pub(crate) initialised: bool,
    pub(crate) launches_block: bool,
    pub(crate) controls: Controls,
    pub(crate) event_clock: EventClock,
    pub(crate) tracer: Tracer,
    pub(crate) limits: hardware::Limits,
    /// When the stream that the call under way has overfilled has room again, or 0.
    pub(crate) room_at: Nanos,
    /// When each device has no room for another kernel, in order.
    full: [Vec<Range<Nanos>>; DEVICES],
    last_id: u64,
    primaries: [context::Primary; DEVICES],
    contexts: Table<context::Context>,
    streams: Table<stream::Stream>,
    events: Table<event::Event>,
    captures: Table<capture::Capture>,
    graphs: Table<graph::Graph>,
    modules: Table<kernel::Module>,
    functions: Table<kernel::Function>,
    record_names: kernel::RecordNames,
    memory: memory::Memory,
}

impl Sim {
    pub(crate) fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }
}

/// What is left of a call once the lock is released, in the order in which it is done.
#[derive(Default)]
pub(crate) struct Deferred {
    pub(crate) transfers: Vec<Transfer>,
    pub(crate) stall: Nanos,
    pub(crate) wait: Option<Wait>,
}

/// The caller blocks until a time, and then learns whether the context has faulted.
pub(crate) struct Wait {
    pub(crate) context: Handle,
    pub(crate) until: Nanos,
}

impl From<()> for Deferred {
    fn from((): ()) -> Self {
        Self::default()
    }
}

impl From<Wait> for Deferred {
    fn from(wait: Wait) -> Self {
        Self { wait: Some(wait), ..Self::default() }
    }
}
