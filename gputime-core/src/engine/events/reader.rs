//! The collector's side: finds the pairs that have finished, and reads them.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed as AnyOrder;

use rustc_hash::FxHashMap;

use super::Shared;
use super::clock::Clock;
use super::context::Context;
use super::correct::Fired;
use super::crowd::WINDOW;
use super::history::{History, stretch};
use super::neighbours::{Load, Neighbours, Stretch, Track};
use super::pair::{Pair, Shape};
use super::sharing::StreamId;
use crate::base::{MICROSECOND, MILLISECOND, Nanos, lock};
use crate::cuda::{CudaError, Driver, EventHandle, Progress, Relaxed};
use crate::model::cost::{Meter, Part};
use crate::model::reading::Outcome;
use crate::model::schema::Loss;
use crate::sys;

/// How long a stream's queue and its past work are remembered.
const MEMORY: Nanos = 100 * MILLISECOND;
/// How long a pair usually takes from its launch to its thread's lane.
const IN_TRANSIT: Nanos = 50 * MICROSECOND;

/// Pending pairs, each with a `T` that says whose it is.
pub(in crate::engine) struct Reader<T> {
    shared: &'static Shared,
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
    meter: &'a Meter,
}

impl<T> Reader<T> {
    pub(in crate::engine) fn new(shared: &'static Shared) -> Self {
        Self {
            shared,
            queues: FxHashMap::default(),
            neighbours: Neighbours::default(),
            fired: Vec::new(),
        }
    }

    pub(in crate::engine) fn add(&mut self, thread: u32, mut pair: Pair, owner: T) {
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
        meter: &Meter,
        added_until: Nanos,
        done: &mut impl FnMut(T, Outcome),
    ) {
        let Self { shared, queues, neighbours, fired } = self;
        let relaxed = driver.relax_capture_mode();
        let device =
            Device { driver, relaxed: relaxed.as_ref().map_err(|error| (*error).into()), meter };
        for queue in queues.values_mut() {
            queue.finished = queue.count_finished(device);
        }
        if queues.values().any(|queue| queue.finished != Ok(0)) {
            let is_alone = queues.len() == 1;
            let cutoff = added_until - IN_TRANSIT;
            for queue in queues.values_mut() {
                queue.finished = queue.look(device, cutoff, is_alone, neighbours, fired);
            }
            shared.underway.each(cutoff - MEMORY, |stream, device, since| {
                let open =
                    Stretch { enqueued: since, start: since, end: Nanos::MAX, load: Load::Any };
                neighbours.track(stream, device).add(open);
            });
            let mut rest = fired.as_slice();
            queues.values_mut().for_each(|queue| queue.read(shared, &mut rest, neighbours, done));
            fired.clear();
        }
        self.forget_before(added_until - MEMORY);
    }

    /// Gives back the memory of the streams that have had no work since `time`.
    pub(crate) fn forget_before(&mut self, time: Nanos) {
        self.neighbours.forget_before(self.oldest().map_or(time, |oldest| oldest.min(time)));
        self.neighbours.join_idle(time);
        self.queues.retain(|_, Queue { pairs, history, .. }| {
            let is_idle = pairs.is_empty() && history.last_end < time;
            if is_idle {
                pairs.shrink_to_fit();
            }
            !is_idle || history.awaits_region()
        });
        if self.queues.is_empty() {
            *self = Self::new(self.shared);
        }
    }
}

impl Device<'_> {
    fn has_ended(self, pair: &Pair) -> Result<bool, Loss> {
        let [_, end] = pair.lease.events.as_ref().ok_or(CudaError::NOT_SUPPORTED)?;
        Ok(self.driver.query(end, self.relaxed?)? == Progress::Done)
    }

    fn fired(self, clock: &Clock, pair: &Pair) -> Result<Fired, Loss> {
        let events @ [_, end] = pair.lease.events.as_ref().ok_or(Loss::DriverError)?;
        let raw = self.driver.duration(events)?.ok_or(Loss::BadReading)?;
        Ok(Fired { raw, end: clock.place(self.driver, end) })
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
            track.add(Stretch { enqueued, start, end: Nanos::MAX, load: pair.work.load });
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
        context.last_used.store(sys::now(), AnyOrder);
        let _current = context.enter(device.driver)?;
        let finished = match device.has_ended(last)? {
            true => self.pairs.len(),
            false => self.pairs.partition_point(|(pair, _)| device.has_ended(pair) == Ok(true)),
        };
        let relaxed = device.relaxed?;
        let mut clock = lock(&context.clock);
        let can_read = finished > 0 && clock.maintain(device.driver, relaxed);
        // Only tracked launches make events of their own, so no other program pays for the samples.
        if self.pairs.range(..finished).any(|(pair, _)| pair.work.shape == Shape::Tracked) {
            clock.time_fresh_pair(device.driver);
        }
        device.meter.add(Part::LeftOut, std::mem::take(&mut clock.toll));
        context.fresh_pair.store(clock.fresh_pair.unwrap_or(0), AnyOrder);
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
        let _current = context.enter(device.driver)?;
        let clock = lock(&context.clock);
        let track = neighbours.track(self.pairs[0].0.stream, context.device);
        // A time in the future is no reason to wait: it is wrong.
        let too_recent = cutoff..sys::now() + MILLISECOND;
        let (mut count, mut last_end) = (0, self.history.last_end);
        for (pair, _) in self.pairs.range(..finished) {
            let next = self.pairs.get(count + 1).and_then(|(next, _)| next.lease.events.as_ref());
            next.into_iter().flatten().for_each(EventHandle::prefetch);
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

    /// Reads the pairs that [`Self::look`] counted. What it learnt of them is at the front of `rest`.
    fn read(
        &mut self,
        shared: &Shared,
        rest: &mut &[Result<Fired, Loss>],
        neighbours: &Neighbours,
        done: &mut impl FnMut(T, Outcome),
    ) {
        let (fired, device) = match (self.finished, self.context()) {
            (Ok(count), Some(context)) => {
                (rest.split_off(..count).unwrap_or_default(), context.device)
            }
            (Ok(_), None) => return,
            (Err(loss), _) => {
                return self.pairs.drain(..).for_each(|(_, owner)| done(owner, Err(loss)));
            }
        };
        let biases = lock(&shared.biases).get(&device).copied();
        let mut ahead = fired
            .iter()
            .enumerate()
            .filter_map(|(index, fired)| Some((index, fired.ok()?)))
            .peekable();
        for (index, fired) in fired.iter().enumerate() {
            while let Some((later, fired)) = ahead.next_if(|(later, _)| *later <= index + WINDOW) {
                self.history.foresee(&self.pairs[later - index].0, fired, biases);
            }
            let Some((pair, owner)) = self.pairs.pop_front() else {
                return;
            };
            let reading = fired.map(|fired| self.history.read(&pair, fired, biases, neighbours));
            done(owner, reading.map(|reading| [pair.finished(reading)].into()));
        }
    }
}
