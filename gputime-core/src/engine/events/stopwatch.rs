//! The caller's side: records the two events, and notes what the host saw meanwhile.

use std::cell::Cell;

use super::context::Lease;
use super::sharing::{RegionId, StreamId, Turn};
use crate::base::{MICROSECOND, MILLISECOND, Nanos};
use crate::driver::{self, CudaError, Driver, EventHandle, RawStream, StreamHandle, os};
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
    /// The work had finished by the time that the call returned.
    pub(super) blocked: bool,
    /// Other work may lie between the events.
    pub(super) shared: bool,
}

/// An operation whose start event is recorded.
pub(crate) struct Stopwatch {
    lease: Lease,
    stream: StreamHandle,
    turn: Turn,
    shape: Shape,
    began: Nanos,
    inserts_waits: bool,
}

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
    #[inline]
    pub(crate) fn start(stream: RawStream<'_>, shape: Shape) -> Result<Self, Miss> {
        let driver = driver::driver().ok_or(Miss::Lost(Loss::NoDriver))?;
        let context = stream.context(driver)?;
        let _current = driver.make_current(context)?;
        if driver.is_capturing(stream.handle)? {
            return Err(Miss::Captured);
        }
        let lease = Lease::take(driver, stream, context, shape != Shape::Tracked)?;
        let id = StreamId { context: lease.context.id, stream: stream_id(driver, stream.handle)? };
        let turn = Turn::begin(id, shape == Shape::Region);
        let began = Preemptions::watch_from_now();
        if let Some([start, _]) = &lease.events {
            driver.record(start, stream.handle)?;
        }
        let inserts_waits = shape == Shape::Region && stream.inserts_waits();
        Ok(Self { lease, stream: stream.handle, turn, shape, began, inserts_waits })
    }

    #[inline]
    pub(crate) fn stop(self) -> Result<Pair, Miss> {
        let returned = os::now();
        let driver = driver::driver().ok_or(Miss::Lost(Loss::NoDriver))?;
        let context = self.lease.context.handle;
        let _current =
            self.stream.is_implicit().then(|| driver.make_current(context)).transpose()?;
        if self.shape == Shape::Region {
            if driver.context_id(context) != Ok(self.lease.context.id) {
                return Err(Miss::Lost(Loss::ContextReset));
            } else if driver.is_capturing(self.stream)? {
                return Err(Miss::Lost(Loss::CaptureBoundary));
            }
        }
        let [_, end] = self.lease.events.as_ref().ok_or(Miss::Lost(Loss::DriverError))?;
        driver.record(end, self.stream)?;
        Ok(self.into_pair(returned, os::now()))
    }

    /// Ends a [`Shape::Tracked`] operation with the events that were recorded round it.
    pub(crate) fn stop_with(mut self, events: [EventHandle; 2]) -> Pair {
        let returned = os::now();
        self.lease.events = Some(events);
        self.into_pair(returned, returned)
    }

    fn stalled(&self, returned: Nanos) -> bool {
        returned - self.began > SLOW_ENQUEUE && !matches!(self.shape, Shape::Loose | Shape::Region)
    }

    #[inline]
    fn into_pair(self, returned: Nanos, closed: Nanos) -> Pair {
        let enqueue = Enqueue {
            began: self.began,
            returned,
            closed,
            preempted: self.stalled(returned) && Preemptions::any_since_watch(),
            blocked: false,
            shared: self.inserts_waits || self.turn.was_shared(),
        };
        let Turn { stream, region, within, .. } = self.turn;
        Pair { lease: self.lease, stream, shape: self.shape, enqueue, region, within }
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
    #[inline]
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
