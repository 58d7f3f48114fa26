//! The caller's side: records the two events, and notes what the host saw meanwhile.

use super::pair::{Enqueue, Pair, Shape, Work};
use super::seats::Seated;
use super::sharing::Turn;
use crate::cuda::{self, ContextHandle, EventHandle, RawStream, StreamHandle};
use crate::engine::state::{Engines, Local, Pending, Token};
use crate::model::reading::Miss;
use crate::model::schema::Loss;
use crate::sys;

/// A stopwatch has no start event to pair with.
const UNSTARTED: Miss = Miss::Lost(Loss::DriverError);

/// An operation whose start event is recorded. It ends on the thread where it began. That of a
/// region must be stopped or cancelled; any other may just be dropped.
pub(crate) struct Stopwatch {
    /// Its pair, until that is taken.
    pub(super) pending: Option<Pending>,
    context: ContextHandle,
    stream: StreamHandle,
    turn: Turn,
    seat: Option<Seated>,
}

/// Where an operation lies, for the queue to take. It is too large to be passed from hand to hand.
pub(crate) type Stopped<'a> = Result<&'a mut Option<Pending>, Miss>;

pub(super) fn pair_in(pending: &mut Option<Pending>) -> Result<&mut Pair, Miss> {
    if let Some(Pending(Token::Pair(pair))) = pending { Ok(pair) } else { Err(UNSTARTED) }
}

impl Stopwatch {
    /// Starts to time what this thread enqueues on `stream`.
    #[inline(always)]
    pub(crate) fn start(
        engines: &'static Engines,
        local: &Local,
        stream: RawStream<'_>,
        work: Work,
    ) -> Result<Self, Miss> {
        let driver = cuda::driver().ok_or(Miss::Lost(Loss::NoDriver))?;
        let (context, handle) = (stream.context(driver)?, stream.handle);
        let _current = driver.make_current(context)?;
        if driver.is_capturing(handle)? {
            return Err(Miss::Captured);
        }
        let (shared, regions, is_tracked) =
            (&engines.events, &local.events.regions, work.shape == Shape::Tracked);
        let shares = local.events.shares.get_or_init(|| shared.contexts.add_thread());
        let lease =
            shared.contexts.lease(shares, driver, &engines.names, stream, context, !is_tracked)?;
        let id = lease.context.stream_id(driver, handle, std::ptr::from_ref(local).addr())?;
        let seat = lease.context.seats.take(driver, stream, id.stream)?;
        let turn = Turn::begin(&shared.traffic, regions, id, work.shape == Shape::Region);
        let Turn { region, within, .. } = turn;

        let began = sys::now();
        let underway = region.map(|_| shared.underway.add(id, lease.context.device, began));
        let padded = seat.is_some() || is_tracked;
        let mut enqueue = Enqueue { began, called: began, padded, ..Enqueue::default() };
        if let Some([start, end]) = &lease.events {
            if let Err(error) = driver.record(start, handle) {
                turn.end(regions);
                return Err(error.into());
            }
            // It comes during the launch. Fetched with the start event, it would stall the core.
            end.prefetch();
            enqueue.called = sys::now();
        }
        let pair = Pair { work, bytes: None, lease, stream: id, enqueue, region, within, underway };
        Ok(Self { pending: Some(Pending(Token::Pair(pair))), context, stream: handle, turn, seat })
    }

    /// Records the end event. `bytes` is what a copy or a fill moved.
    pub(crate) fn stop(&mut self, local: &Local, bytes: Option<u64>) -> Stopped<'_> {
        self.record_end(bytes).inspect_err(|_| self.cancel(local))?;
        self.finish(local)
    }

    /// Ends a [`Shape::Tracked`] operation with the events that were recorded round it.
    pub(crate) fn stop_with(&mut self, local: &Local, events: [EventHandle; 2]) -> Stopped<'_> {
        let (now, pair) = (sys::now(), pair_in(&mut self.pending)?);
        (pair.enqueue.returned, pair.enqueue.closed, pair.lease.events) = (now, now, Some(events));
        self.finish(local)
    }

    pub(crate) fn cancel(&mut self, local: &Local) {
        self.turn.end(&local.events.regions);
    }

    #[inline(always)]
    fn record_end(&mut self, moved: Option<u64>) -> Result<(), Miss> {
        let Pair { work, bytes, lease, stream: id, enqueue, .. } = pair_in(&mut self.pending)?;
        (enqueue.returned, *bytes) = (sys::now(), moved);
        let driver = cuda::driver().ok_or(Miss::Lost(Loss::NoDriver))?;
        // A launch leaves its context current.
        let may_differ = self.stream.is_implicit() && work.shape != Shape::Launch;
        let _current = if may_differ { Some(driver.make_current(self.context)?) } else { None };
        if work.shape == Shape::Region {
            if driver.context_id(self.context) != Ok(id.context) {
                return Err(Miss::Lost(Loss::ContextReset));
            } else if driver.is_capturing(self.stream)? {
                return Err(Miss::Lost(Loss::CaptureBoundary));
            }
        }
        let [_, end] = lease.events.as_ref().ok_or(UNSTARTED)?;
        driver.record(end, self.stream)?;
        enqueue.closed = sys::now();
        Ok(())
    }

    fn finish(&mut self, local: &Local) -> Stopped<'_> {
        let enqueue = &mut pair_in(&mut self.pending)?.enqueue;
        enqueue.shared = self.turn.end(&local.events.regions);
        if let Some(seat) = self.seat.take() {
            seat.keep(self.stream);
            enqueue.closed = sys::now();
        }
        Ok(&mut self.pending)
    }
}
