//! The caller's side: records the two events, and notes what the host saw meanwhile.

use std::cell::Cell;

use super::lease::Lease;
use super::sharing::{RegionId, StreamId, Turn};
use crate::base::{MICROSECOND, MILLISECOND, Nanos};
use crate::driver::{
    self, ContextHandle, CudaError, Driver, EventHandle, RawStream, StreamHandle, os,
};
use crate::engine::Miss;
use crate::schema::Loss;

/// An enqueue that takes longer than this has stalled, and it is worth a system call to learn how.
const SLOW_ENQUEUE: Nanos = 15 * MICROSECOND;

/// What lies between the two events.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(not(feature = "cudarc"), allow(dead_code))]
pub(crate) enum Shape {
    /// One kernel launch.
    Launch,
    /// One kernel launch, with events that cudarc records after its waits for other streams.
    Tracked,
    /// One asynchronous copy or fill.
    Transfer,
    /// One operation, but also host work or waits for other streams.
    Loose,
    /// Any amount of work.
    Region,
}

/// What the host saw of an enqueue.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Enqueue {
    /// Before the start event was recorded.
    pub(super) began: Nanos,
    /// When the user's call returned.
    pub(super) returned: Nanos,
    /// After the end event was recorded.
    pub(super) closed: Nanos,
    /// The thread lost its core on the way.
    pub(super) preempted: bool,
    /// Other work may lie between the events.
    pub(super) shared: bool,
}

/// An operation whose start event is recorded. It stays where it was made: to move it from one
/// step to the next would cost more than the rest of its work.
pub(crate) struct Stopwatch {
    /// Until it is handed to the [`Pair`].
    lease: Option<Lease>,
    context: ContextHandle,
    stream: StreamHandle,
    turn: Turn,
    shape: Shape,
    enqueue: Enqueue,
}

/// Proof that a stopwatch has been stopped.
pub(crate) struct Stopped<'a>(&'a mut Stopwatch);

/// An operation whose events are both recorded.
pub(crate) struct Pair {
    pub(super) lease: Lease,
    pub(super) stream: StreamId,
    pub(super) shape: Shape,
    pub(super) enqueue: Enqueue,
    pub(super) region: Option<RegionId>,
    pub(super) within: Option<RegionId>,
}

impl Stopwatch {
    #[inline(always)]
    pub(crate) fn start(stream: RawStream<'_>, shape: Shape) -> Result<Self, Miss> {
        let driver = driver::driver().ok_or(Miss::Lost(Loss::NoDriver))?;
        let context = stream.context(driver)?;
        let _current = driver.make_current(context)?;
        if driver.is_capturing(stream.handle)? {
            return Err(Miss::Captured);
        }
        let id = StreamId {
            context: driver.context_id(context)?,
            stream: stream_id(driver, stream.handle)?,
        };
        let shared = shape == Shape::Region && stream.inserts_waits();
        let lease = Lease::take(driver, stream, (context, id.context), shape != Shape::Tracked)?;
        let turn = Turn::begin(id, shape == Shape::Region);
        let began = Preemptions::watch_from_now();
        if let Some([start, _]) = &lease.events {
            driver.record(start, stream.handle)?;
        }
        let enqueue = Enqueue { began, shared, ..Enqueue::default() };
        Ok(Self { lease: Some(lease), context, stream: stream.handle, turn, shape, enqueue })
    }

    #[inline(always)]
    pub(crate) fn stop(&mut self) -> Result<Stopped<'_>, Miss> {
        let returned = os::now();
        let driver = driver::driver().ok_or(Miss::Lost(Loss::NoDriver))?;
        // A launch leaves its context current.
        let may_differ = self.stream.is_implicit() && self.shape != Shape::Launch;
        let _current = if may_differ { Some(driver.make_current(self.context)?) } else { None };
        if self.shape == Shape::Region {
            if driver.context_id(self.context) != Ok(self.turn.stream.context) {
                return Err(Miss::Lost(Loss::ContextReset));
            } else if driver.is_capturing(self.stream)? {
                return Err(Miss::Lost(Loss::CaptureBoundary));
            }
        }
        let Some(Lease { events: Some([_, end]), .. }) = &self.lease else {
            return Err(Miss::Lost(Loss::DriverError));
        };
        driver.record(end, self.stream)?;
        Ok(self.stopped(returned, os::now()))
    }

    /// Ends a [`Shape::Tracked`] operation with the events that were recorded round it.
    #[inline(always)]
    pub(crate) fn stop_with(&mut self, events: [EventHandle; 2]) -> Stopped<'_> {
        let returned = os::now();
        if let Some(lease) = &mut self.lease {
            lease.events = Some(events);
        }
        self.stopped(returned, returned)
    }

    #[inline(always)]
    fn stopped(&mut self, returned: Nanos, closed: Nanos) -> Stopped<'_> {
        let enqueue = &mut self.enqueue;
        let stalled = returned - enqueue.began > SLOW_ENQUEUE
            && !matches!(self.shape, Shape::Loose | Shape::Region);
        (enqueue.returned, enqueue.closed) = (returned, closed);
        enqueue.preempted = stalled && Preemptions::any_since_watch();
        enqueue.shared |= self.turn.was_shared();
        Stopped(self)
    }
}

impl Stopped<'_> {
    /// `None` if the stopwatch has given its pair already.
    #[inline(always)]
    pub(crate) fn into_pair(self) -> Option<Pair> {
        let Stopwatch { ref mut lease, shape, enqueue, .. } = *self.0;
        let Turn { stream, region, within, .. } = self.0.turn;
        Some(Pair { lease: lease.take()?, stream, shape, enqueue, region, within })
    }
}

#[inline]
fn stream_id(driver: &Driver, stream: StreamHandle) -> Result<u64, CudaError> {
    match driver.stream_id(stream) {
        // An old driver has no ids. The address of a thread-local tells the threads apart.
        Err(CudaError::NOT_SUPPORTED) if stream.is_per_thread() => {
            Ok(PREEMPTIONS.with(|cell| std::ptr::from_ref(cell).addr()) as u64)
        }
        Err(CudaError::NOT_SUPPORTED) => Ok(stream.address()),
        result => result,
    }
}

/// The thread's count of preemptions. It costs a system call, so it is read at most once a
/// millisecond, and after a stall.
#[derive(Clone, Copy)]
struct Preemptions {
    count: u64,
    read_at: Nanos,
}

thread_local! {
    static PREEMPTIONS: Cell<Preemptions> = const { Cell::new(Preemptions { count: 0, read_at: 0 }) };
}

impl Preemptions {
    #[inline(always)]
    fn watch_from_now() -> Nanos {
        let now = os::now();
        if now - PREEMPTIONS.get().read_at > MILLISECOND { Self::read().read_at } else { now }
    }

    fn any_since_watch() -> bool {
        PREEMPTIONS.get().count != Self::read().count
    }

    #[cold]
    fn read() -> Self {
        PREEMPTIONS.set(Self { count: os::preemptions(), read_at: os::now() });
        PREEMPTIONS.get()
    }
}
