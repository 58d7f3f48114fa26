//! The collector's side: finds the pairs that have finished, and reads them.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed as AnyOrder;
use std::sync::{Arc, LazyLock};

use rustc_hash::FxHashMap;

use super::calibrate;
use super::clock::Clock;
use super::context::Context;
use super::correct::correct;
use super::pool::BATCH;
use super::sharing::{RegionId, StreamId};
use super::stopwatch::{Pair, Shape};
use crate::base::{Nanos, lock};
use crate::driver::{CudaError, Driver, Progress, Relaxed, os};
use crate::engine::Reading;
use crate::schema::Loss;

/// Beyond this many, queues with nothing in them are forgotten.
const IDLE_QUEUES: usize = 256;
const OPEN_REGIONS: usize = 1024;
/// How many pairs ahead of the one being read their events are fetched.
const AHEAD: usize = 3;

static LAUNCHES_BLOCK: LazyLock<bool> =
    LazyLock::new(|| std::env::var_os("CUDA_LAUNCH_BLOCKING").is_some_and(|value| value == "1"));

/// Pending pairs, each with a `T` that says whose it is.
pub(crate) struct Reader<T> {
    /// One thread's pairs on one stream finish in the order that they were added.
    queues: FxHashMap<(StreamId, u32), Queue<T>>,
}

struct Queue<T> {
    pairs: VecDeque<(Pair, T)>,
    history: History,
}

/// What a reading needs to know of those before it.
#[derive(Default)]
struct History {
    /// For each region still to come, the time of the operations inside it so far.
    inside: Vec<(RegionId, Nanos)>,
    last_end: Nanos,
}

impl<T> Reader<T> {
    pub(crate) fn new() -> Self {
        Self { queues: FxHashMap::default() }
    }

    #[inline]
    pub(crate) fn add(&mut self, thread: u32, pair: Pair, owner: T) {
        let new = || Queue { pairs: VecDeque::new(), history: History::default() };
        let queue = self.queues.entry((pair.stream, thread)).or_insert_with(new);
        queue.pairs.push_back((pair, owner));
    }

    /// When the oldest pending operation was enqueued.
    pub(crate) fn oldest(&self) -> Option<Nanos> {
        let fronts = self.queues.values().filter_map(|queue| queue.pairs.front());
        fronts.map(|(pair, _)| pair.enqueue.closed).min()
    }

    /// Hands `done` each operation that has finished or never will.
    pub(crate) fn read(
        &mut self,
        driver: &Driver,
        mut done: impl FnMut(&T, Result<Reading, Loss>),
    ) {
        let relaxed = driver.relax_capture_mode();
        for queue in self.queues.values_mut() {
            let Some((front, _)) = queue.pairs.front() else {
                continue;
            };
            let context = Arc::clone(&front.lease.context);
            context.last_used.store(os::now(), AnyOrder);
            let relaxed = relaxed.as_ref().map_err(|error| Loss::from(*error));
            if let Err(loss) =
                relaxed.and_then(|relaxed| queue.read(driver, relaxed, &context, &mut done))
            {
                queue.pairs.drain(..).for_each(|(_, owner)| done(&owner, Err(loss)));
            }
        }
        if self.queues.len() > IDLE_QUEUES {
            self.queues
                .retain(|_, queue| !queue.pairs.is_empty() || !queue.history.inside.is_empty());
        }
    }
}

impl<T> Queue<T> {
    /// An error applies to all that is left in the queue.
    fn read(
        &mut self,
        driver: &Driver,
        relaxed: &Relaxed<'_>,
        context: &Context,
        done: &mut impl FnMut(&T, Result<Reading, Loss>),
    ) -> Result<(), Loss> {
        match driver.context_id(context.handle) {
            Ok(id) if id == context.id => {}
            Err(error) if error.is_fault() => return Err(Loss::DeviceFault),
            _ => return Err(Loss::ContextReset),
        }
        let _current = driver.make_current(context.handle)?;
        let progress = |(pair, _): &(Pair, T)| match &pair.lease.events {
            Some([_, end]) => driver.query(end, relaxed),
            None => Err(CudaError::NOT_SUPPORTED),
        };
        let finished = match self.pairs.back().map_or(Ok(Progress::Done), progress)? {
            Progress::Done => self.pairs.len(),
            Progress::Pending => {
                self.pairs.partition_point(|item| progress(item) == Ok(Progress::Done))
            }
        };
        if finished == 0 {
            return Ok(());
        }
        let mut clock = lock(&context.clock);
        if !clock.maintain(driver, relaxed) {
            return Ok(());
        }
        let biases = calibrate::biases(context.device);
        for (index, (pair, owner)) in self.pairs.range(..finished).enumerate() {
            self.pairs.get(index + AHEAD).into_iter().for_each(|(next, _)| next.lease.prefetch());
            done(owner, self.history.read(driver, &clock, biases, pair));
        }
        drop(clock);
        for first in (0..finished).step_by(BATCH) {
            let (mut pool, last) = (context.pool.lock(), finished.min(first + BATCH));
            self.pairs.range_mut(first..last).for_each(|(pair, _)| pair.lease.return_to(&mut pool));
        }
        self.pairs.drain(..finished);
        Ok(())
    }
}

impl History {
    fn read(
        &mut self,
        driver: &Driver,
        clock: &Clock,
        biases: Option<calibrate::Biases>,
        pair: &Pair,
    ) -> Result<Reading, Loss> {
        let inside = pair.region.map_or(0, |region| self.take_inside(region));
        let [start, end] = pair.lease.events.as_ref().ok_or(Loss::DriverError)?;
        let raw = driver.elapsed(start, end)?;
        if !(raw.is_finite() && raw >= 0.0) {
            return Err(Loss::BadReading);
        }
        let raw = raw.round() as Nanos;
        let placed = clock.place(driver, end);
        let bias = biases.and_then(|biases| biases.of(pair.shape));
        // The work has then finished by the time that the call returns.
        let shape = if *LAUNCHES_BLOCK { Shape::Loose } else { pair.shape };
        let corrected = correct(raw, placed, shape, &pair.enqueue, bias);

        // Whatever the clock says, the work followed its enqueue.
        let began = pair.enqueue.began;
        let end = placed.map_or(began.max(self.last_end) + raw, |placed| placed.time);
        let end = end.max(began + corrected.duration);
        self.last_end = end;
        if let Some(region) = pair.within {
            self.add_inside(region, corrected.duration.max(inside));
        }
        let duration = (corrected.duration - inside).max(0);
        let context = &pair.lease.context;
        Ok(Reading {
            enqueued: began,
            start: end - corrected.duration,
            end,
            duration,
            doubt: corrected.doubt.min(duration),
            raw: Some(raw),
            calibrated: corrected.calibrated,
            device: context.device,
            device_name: context.device_name,
            stream: pair.stream.stream,
        })
    }

    fn add_inside(&mut self, region: RegionId, time: Nanos) {
        match self.inside.iter_mut().rfind(|(id, _)| *id == region) {
            Some((_, sum)) => *sum += time,
            None => {
                // Regions that were lost never come to take their sums away.
                if self.inside.len() == OPEN_REGIONS {
                    self.inside.remove(0);
                }
                self.inside.push((region, time));
            }
        }
    }

    fn take_inside(&mut self, region: RegionId) -> Nanos {
        let position = self.inside.iter().rposition(|(id, _)| *id == region);
        position.map_or(0, |position| self.inside.remove(position).1)
    }
}
