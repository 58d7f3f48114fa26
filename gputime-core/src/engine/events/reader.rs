//! The collector's side: finds the pairs that have finished, and reads them.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed as AnyOrder;

use rustc_hash::FxHashMap;

use super::calibrate;
use super::clock::Clock;
use super::context::Context;
use super::correct::Fired;
use super::crowd::WINDOW;
use super::history::{History, stretch};
use super::neighbours::{Load, Neighbours, Stretch, Track};
use super::pool::BATCH;
use super::sharing::StreamId;
use super::stopwatch::Pair;
use super::underway;
use crate::base::{MICROSECOND, MILLISECOND, Nanos, lock};
use crate::driver::{CudaError, Current, Driver, Progress, Relaxed, os};
use crate::engine::Reading;
use crate::schema::Loss;

/// How long a stream's queue and its past work are remembered.
const MEMORY: Nanos = 100 * MILLISECOND;
/// How long a pair usually takes from its launch to its thread's lane.
const IN_TRANSIT: Nanos = 50 * MICROSECOND;
/// How many pairs ahead of the one being read their events are fetched.
const AHEAD: usize = 3;

/// Pending pairs, each with a `T` that says whose it is.
pub(crate) struct Reader<T> {
    /// One thread's pairs on one stream finish in the order that they were added.
    queues: FxHashMap<(StreamId, u32), Queue<T>>,
    neighbours: Neighbours,
    /// What this pass has learnt of the finished pairs, queue after queue.
    fired: Vec<Result<Fired, Loss>>,
}

struct Queue<T> {
    pairs: VecDeque<(Pair, T)>,
    /// How many pairs this pass is to read. An error applies to all of them.
    finished: Result<usize, Loss>,
    history: History,
}

/// The driver, as the collector may use it.
#[derive(Clone, Copy)]
struct Device<'a> {
    driver: &'a Driver,
    relaxed: Result<&'a Relaxed<'a>, Loss>,
}

impl<T> Reader<T> {
    pub(crate) fn new() -> Self {
        Self { queues: FxHashMap::default(), neighbours: Neighbours::default(), fired: Vec::new() }
    }

    #[inline]
    pub(crate) fn add(&mut self, thread: u32, mut pair: Pair, owner: T) {
        pair.underway = None;
        let new = || Queue { pairs: VecDeque::new(), finished: Ok(0), history: History::default() };
        let queue = self.queues.entry((pair.stream, thread)).or_insert_with(new);
        queue.pairs.push_back((pair, owner));
    }

    /// When the oldest pending operation was enqueued.
    pub(crate) fn oldest(&self) -> Option<Nanos> {
        let fronts = self.queues.values().filter_map(|queue| queue.pairs.front());
        fronts.map(|(pair, _)| pair.enqueue.closed).min()
    }

    /// Hands `done` each operation that has finished or never will.
    ///
    /// A reading depends on what ran beside it. The pairs that were sent before `added_until` have
    /// been added, so work that ended later than that waits for the next pass.
    pub(crate) fn read(
        &mut self,
        driver: &Driver,
        added_until: Nanos,
        mut done: impl FnMut(&T, Result<Reading, Loss>),
    ) {
        let Self { queues, neighbours, fired } = self;
        let relaxed = driver.relax_capture_mode();
        let device = Device { driver, relaxed: relaxed.as_ref().map_err(|error| (*error).into()) };
        for queue in queues.values_mut() {
            queue.finished = queue.count_finished(device);
        }
        if queues.values().any(|queue| queue.finished != Ok(0)) {
            let is_alone = queues.len() == 1;
            let cutoff = added_until - IN_TRANSIT;
            for queue in queues.values_mut() {
                queue.finished = queue.look(device, cutoff, is_alone, neighbours, fired);
            }
            underway::each(|stream, device, since| {
                let open =
                    Stretch { enqueued: since, start: since, end: Nanos::MAX, load: Load::Any };
                neighbours.track(stream, device).add(open);
            });
            let mut rest = fired.as_slice();
            queues.values_mut().for_each(|queue| queue.read(&mut rest, neighbours, &mut done));
            fired.clear();
        }
        self.forget_before(added_until - MEMORY);
    }

    /// Gives back the memory of the streams that have had no work since `time`.
    pub(crate) fn forget_before(&mut self, time: Nanos) {
        self.neighbours.forget_before(self.oldest().map_or(time, |oldest| oldest.min(time)));
        self.neighbours.join_idle(time);
        self.queues.retain(|_, Queue { pairs, history, .. }| {
            let is_idle = pairs.is_empty() && history.last_end() < time;
            if is_idle {
                pairs.shrink_to_fit();
            }
            !is_idle || history.awaits_region()
        });
        if self.queues.is_empty() {
            *self = Self::new();
        }
    }
}

impl<'a> Device<'a> {
    fn enter(self, context: &Context) -> Result<Current<'a>, Loss> {
        match self.driver.context_id(context.handle) {
            Ok(id) if id == context.id => Ok(self.driver.make_current(context.handle)?),
            Err(error) if error.is_fault() => Err(Loss::DeviceFault),
            _ => Err(Loss::ContextReset),
        }
    }

    fn has_ended(self, pair: &Pair) -> Result<bool, Loss> {
        let [_, end] = pair.lease.events.as_ref().ok_or(CudaError::NOT_SUPPORTED)?;
        Ok(self.driver.query(end, self.relaxed?)? == Progress::Done)
    }

    fn fired(self, clock: &Clock, pair: &Pair) -> Result<Fired, Loss> {
        let [start, end] = pair.lease.events.as_ref().ok_or(Loss::DriverError)?;
        let raw = self.driver.elapsed(start, end)?;
        if !(raw.is_finite() && raw >= 0.0) {
            return Err(Loss::BadReading);
        }
        Ok(Fired { raw: raw.round() as Nanos, end: clock.place(self.driver, end) })
    }

    /// When the start event fired, if it has.
    fn started(self, clock: &Clock, pair: &Pair) -> Option<Nanos> {
        let [start, _] = pair.lease.events.as_ref()?;
        (self.driver.query(start, self.relaxed.ok()?) == Ok(Progress::Done))
            .then(|| clock.place(self.driver, start).map_or(pair.enqueue.began, |at| at.time))
    }

    /// Tells `track` of the pairs that are not yet to be read.
    fn note_pending<'p>(
        self,
        clock: &Clock,
        pairs: impl Iterator<Item = &'p Pair>,
        cutoff: Nanos,
        track: &mut Track,
    ) {
        for pair in pairs {
            let start = self.started(clock, pair).unwrap_or(Nanos::MAX);
            let enqueued = pair.enqueue.began;
            track.add(Stretch { enqueued, start, end: Nanos::MAX, load: pair.load });
            if start > cutoff {
                break;
            }
        }
    }
}

impl<T> Queue<T> {
    fn context(&self) -> Option<Arc<Context>> {
        self.pairs.front().map(|(pair, _)| Arc::clone(&pair.lease.context))
    }

    fn count_finished(&self, device: Device<'_>) -> Result<usize, Loss> {
        let (Some(context), Some((last, _))) = (self.context(), self.pairs.back()) else {
            return Ok(0);
        };
        context.last_used.store(os::now(), AnyOrder);
        let _current = device.enter(&context)?;
        let finished = match device.has_ended(last)? {
            true => self.pairs.len(),
            false => self.pairs.partition_point(|(pair, _)| device.has_ended(pair) == Ok(true)),
        };
        let relaxed = device.relaxed?;
        let can_read = finished > 0 && lock(&context.clock).maintain(device.driver, relaxed);
        Ok(if can_read { finished } else { 0 })
    }

    /// Adds to `fired` the finished pairs that ended before `cutoff`, and returns how many.
    fn look(
        &self,
        device: Device<'_>,
        cutoff: Nanos,
        is_alone: bool,
        neighbours: &mut Neighbours,
        fired: &mut Vec<Result<Fired, Loss>>,
    ) -> Result<usize, Loss> {
        let (finished, Some(context)) = (self.finished?, self.context()) else {
            return Ok(0);
        };
        let _current = device.enter(&context)?;
        let clock = lock(&context.clock);
        let track = neighbours.track(self.pairs[0].0.stream, context.device);
        // A time in the future is no reason to wait: it is wrong.
        let too_recent = cutoff..os::now() + MILLISECOND;
        let (mut count, mut last_end) = (0, self.history.last_end());
        for (pair, _) in self.pairs.range(..finished) {
            self.pairs.get(count + AHEAD).into_iter().for_each(|(next, _)| next.lease.prefetch());
            let found = device.fired(&clock, pair);
            if let Ok(found) = found {
                if found.end.is_some_and(|end| too_recent.contains(&end.time)) {
                    break;
                }
                let stretch = stretch(pair, found, last_end);
                last_end = stretch.end;
                track.add(stretch);
            }
            fired.push(found);
            count += 1;
        }
        if !is_alone {
            let pending = self.pairs.range(count..).map(|(pair, _)| pair);
            device.note_pending(&clock, pending, cutoff, track);
        }
        Ok(count)
    }

    fn read(
        &mut self,
        rest: &mut &[Result<Fired, Loss>],
        neighbours: &Neighbours,
        done: &mut impl FnMut(&T, Result<Reading, Loss>),
    ) {
        let (finished, context) = match (self.finished, self.context()) {
            (Ok(finished @ 1..), Some(context)) => (finished, context),
            (Ok(_), _) => return,
            (Err(loss), _) => {
                return self.pairs.drain(..).for_each(|(_, owner)| done(&owner, Err(loss)));
            }
        };
        let biases = calibrate::biases(context.device);
        let pairs = self.pairs.iter().zip(rest.split_off(..finished).unwrap_or_default());
        let mut ahead = pairs.clone().filter_map(|((pair, _), fired)| Some((pair, fired.ok()?)));
        for (index, ((pair, owner), fired)) in pairs.enumerate() {
            for (pair, fired) in ahead.by_ref().take(if index == 0 { WINDOW + 1 } else { 1 }) {
                self.history.foresee(pair, fired, biases);
            }
            done(owner, fired.map(|fired| self.history.read(pair, fired, biases, neighbours)));
        }
        for first in (0..finished).step_by(BATCH) {
            let (mut pool, last) = (context.pool.lock(), finished.min(first + BATCH));
            self.pairs.range_mut(first..last).for_each(|(pair, _)| pair.lease.return_to(&mut pool));
        }
        self.pairs.drain(..finished);
    }
}
