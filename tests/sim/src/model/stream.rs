//! Streams: what a handle stands for, and when queued work runs.

use super::capture::Membership;
use super::graph::{Effect, Work};
use super::hardware::Backlog;
use super::{Sim, Wait};
use crate::clock::{Nanos, now};
use crate::status::{Result, Status, require};
use crate::table::{Handle, Kind};
use crate::thread;

const PER_THREAD: Handle = Handle(2);

/// From queueing work to its earliest start: long enough for the call to have returned.
pub(super) const LATENCY: Nanos = 4_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Ordering {
    /// Waits for the blocking streams of its context, and they for it.
    Legacy,
    Blocking,
    NonBlocking,
}

pub(super) struct Stream {
    pub(super) id: u64,
    pub(super) context: Handle,
    pub(super) ordering: Ordering,
    free_at: Nanos,
    pub(super) backlog: Backlog,
    pub(super) capture: Option<Membership>,
}

impl Kind for Stream {
    const NAME: &str = "stream";
}

impl Sim {
    pub(crate) fn create_stream(&mut self, flags: u32) -> Result<Handle> {
        let context = self.healthy_context()?;
        match flags {
            0 => Ok(self.add_stream(context, Ordering::Blocking)),
            1 => Ok(self.add_stream(context, Ordering::NonBlocking)),
            _ => Err(Status::INVALID_VALUE),
        }
    }

    pub(crate) fn destroy_stream(&mut self, handle: Handle) -> Result {
        require(handle > PER_THREAD, Status::INVALID_HANDLE)?;
        self.abandon_capture(handle);
        let stream = self.streams.recycle(handle);
        self.check_health(stream.context)
    }

    /// The streams that the program created and has not destroyed.
    pub(crate) fn live_streams(&self) -> usize {
        let implicit = self.contexts.iter().map(|(_, context)| context.implicit_streams.len());
        self.streams.len() - implicit.sum::<usize>()
    }

    pub(crate) fn stream_context(&mut self, handle: Handle) -> Result<Handle> {
        let stream = self.resolve_stream(handle)?;
        Ok(self.streams[stream].context)
    }

    pub(crate) fn stream_id(&mut self, handle: Handle) -> Result<u64> {
        let stream = self.usable_stream(handle)?;
        self.forbid_capturing(stream)?;
        Ok(self.streams[stream].id)
    }

    pub(crate) fn synchronize_stream(&mut self, handle: Handle) -> Result<Wait> {
        let stream = self.usable_stream(handle)?;
        self.forbid_capturing(stream)?;
        self.forbid_during_capture()?;
        let Stream { context, ordering, free_at, .. } = self.streams[stream];
        let until = if ordering == Ordering::Legacy { self.ready_at(stream) } else { free_at };
        Ok(self.wait(context, until))
    }

    pub(crate) fn query_stream(&mut self, handle: Handle) -> Result {
        let wait = self.synchronize_stream(handle)?;
        self.poll(&wait)
    }

    /// Reports how a wait would end, if it would end at once.
    pub(super) fn poll(&mut self, wait: &Wait) -> Result {
        require(wait.until <= now(), Status::NOT_READY)?;
        self.check_health(wait.context)
    }

    /// Turns a special handle into the stream that it means for this thread and its context.
    pub(super) fn resolve_stream(&mut self, handle: Handle) -> Result<Handle> {
        let (owner, ordering) = match handle {
            Handle(0 | 1) => (0, Ordering::Legacy),
            PER_THREAD => (thread::id(), Ordering::Blocking),
            created => return self.streams.find(created).map(|_| created),
        };
        let context = self.current_context()?;
        if let Some(&stream) = self.contexts[context].implicit_streams.get(&owner) {
            return Ok(stream);
        }
        let stream = self.add_stream(context, ordering);
        self.contexts[context].implicit_streams.insert(owner, stream);
        Ok(stream)
    }

    /// Resolves a stream that is about to be given work, or asked about it.
    pub(super) fn usable_stream(&mut self, handle: Handle) -> Result<Handle> {
        let stream = self.resolve_stream(handle)?;
        self.check_health(self.streams[stream].context)?;
        self.forbid_implicit_dependency(stream)?;
        Ok(stream)
    }

    /// Queues work and gives the time at which it ends, or `None` if it went into a capture.
    pub(super) fn submit(&mut self, stream: Handle, work: Work) -> Result<Option<Nanos>> {
        if self.streams[stream].capture.is_some() {
            return self.capture_work(stream, work).map(|()| None);
        }
        let context = self.streams[stream].context;
        let mut start = self.enter(stream, now() + LATENCY, work.duration);
        if let Effect::Kernel(kernel) = work.effect {
            start = self.room_on_device(context, start);
            if kernel.shape.waves() > 0 {
                self.fill_device(context, start, work.duration);
            }
        }
        self.hold_until(stream, start.saturating_add(work.duration));
        self.take_effect(context, &work, start);
        self.trace(stream, &work, start);
        Ok(Some(start.saturating_add(work.duration)))
    }

    /// Takes the stream's next free stretch, and gives its start.
    pub(super) fn occupy(&mut self, stream: Handle, duration: Nanos) -> Nanos {
        let start = self.enter(stream, now() + LATENCY, duration);
        self.hold_until(stream, start.saturating_add(duration));
        start
    }

    /// Queues an event or a wait, and gives the time from `time` at which the stream passes it.
    pub(super) fn pass(&mut self, stream: Handle, time: Nanos) -> Nanos {
        let time = self.enter(stream, time, 0);
        self.hold_until(stream, time);
        time
    }

    fn enter(&mut self, stream: Handle, time: Nanos, duration: Nanos) -> Nanos {
        self.enter_queue(stream, time.max(self.ready_at(stream)), duration)
    }

    /// Keeps later work from starting before `time`.
    fn hold_until(&mut self, handle: Handle, time: Nanos) {
        let stream = &mut self.streams[handle];
        let context = &mut self.contexts[stream.context];
        stream.free_at = time;
        context.free_at = context.free_at.max(time);
        match stream.ordering {
            Ordering::Legacy => context.legacy_free_at = time,
            Ordering::Blocking => context.blocking_free_at = context.blocking_free_at.max(time),
            Ordering::NonBlocking => {}
        }
    }

    fn ready_at(&self, handle: Handle) -> Nanos {
        let stream = &self.streams[handle];
        let context = &self.contexts[stream.context];
        stream.free_at.max(match stream.ordering {
            Ordering::Legacy => context.blocking_free_at,
            Ordering::Blocking => context.legacy_free_at,
            Ordering::NonBlocking => 0,
        })
    }

    fn add_stream(&mut self, context: Handle, ordering: Ordering) -> Handle {
        let id = self.next_id();
        let backlog = Backlog::default();
        self.streams.insert(Stream { id, context, ordering, free_at: 0, backlog, capture: None })
    }
}
