//! The caller's side: records the two events, and notes what the host saw meanwhile.

use super::lease::Lease;
use super::neighbours::Load;
use super::seats::Seated;
use super::sharing::{RegionId, StreamId, Turn};
use super::underway::Underway;
use crate::base::Nanos;
use crate::driver::{
    self, ContextHandle, CudaError, Driver, EventHandle, RawStream, StreamHandle, os,
};
use crate::engine::Miss;
use crate::schema::Loss;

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
    /// When the user's call was made.
    pub(super) called: Nanos,
    /// When the user's call returned.
    pub(super) returned: Nanos,
    /// After the end event was recorded.
    pub(super) closed: Nanos,
    /// Other work may lie between the events.
    pub(super) shared: bool,
    /// It put more in the stream than its two events.
    pub(super) padded: bool,
}

/// An operation whose start event is recorded. It stays where it was made: to move it from one
/// step to the next would cost more than the rest of its work.
pub(crate) struct Stopwatch {
    /// Until it is handed to the [`Pair`].
    lease: Option<Lease>,
    context: ContextHandle,
    stream: StreamHandle,
    turn: Turn,
    seat: Option<Seated>,
    underway: Option<Underway>,
    shape: Shape,
    load: Load,
    enqueue: Enqueue,
}

/// Proof that a stopwatch has been stopped.
pub(crate) struct Stopped<'a>(&'a mut Stopwatch);

/// An operation whose events are both recorded.
pub(crate) struct Pair {
    pub(super) lease: Lease,
    pub(super) stream: StreamId,
    pub(super) shape: Shape,
    pub(super) load: Load,
    pub(super) enqueue: Enqueue,
    pub(super) region: Option<RegionId>,
    pub(super) within: Option<RegionId>,
    pub(super) underway: Option<Underway>,
}

impl Stopwatch {
    #[inline(always)]
    pub(crate) fn start(stream: RawStream<'_>, shape: Shape, load: Load) -> Result<Self, Miss> {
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
        let lease = Lease::take(driver, stream, (context, id.context), shape != Shape::Tracked)?;
        let seat = lease.context.seats.take(driver, stream, id.stream)?;
        let turn = Turn::begin(id, shape == Shape::Region);
        let began = os::now();
        let underway = turn.region.map(|_| Underway::new(id, lease.context.device, began));
        let padded = seat.is_some() || shape == Shape::Tracked;
        let mut enqueue = Enqueue { began, called: began, padded, ..Enqueue::default() };
        if let Some([start, _]) = &lease.events {
            driver.record(start, stream.handle)?;
            enqueue.called = os::now();
        }
        let (lease, stream) = (Some(lease), stream.handle);
        Ok(Self { lease, context, stream, turn, seat, underway, shape, load, enqueue })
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
        (enqueue.returned, enqueue.closed) = (returned, closed);
        enqueue.shared = self.turn.was_shared();
        if let Some(seat) = self.seat.take() {
            seat.keep(self.stream);
            enqueue.closed = os::now();
        }
        Stopped(self)
    }
}

impl Stopped<'_> {
    /// `None` if the stopwatch has given its pair already.
    #[inline(always)]
    pub(crate) fn into_pair(self) -> Option<Pair> {
        let Stopwatch { ref mut lease, shape, load, enqueue, .. } = *self.0;
        let Turn { stream, region, within, .. } = self.0.turn;
        let underway = self.0.underway.take();
        Some(Pair { lease: lease.take()?, stream, shape, load, enqueue, region, within, underway })
    }
}

#[inline]
fn stream_id(driver: &Driver, stream: StreamHandle) -> Result<u64, CudaError> {
    thread_local!(static MARK: u8 = const { 0 });
    match driver.stream_id(stream) {
        // An old driver has no ids. The address of a thread-local tells the threads apart.
        Err(CudaError::NOT_SUPPORTED) if stream.is_per_thread() => {
            Ok(MARK.with(|mark| std::ptr::from_ref(mark).addr()) as u64)
        }
        Err(CudaError::NOT_SUPPORTED) => Ok(stream.address()),
        result => result,
    }
}
