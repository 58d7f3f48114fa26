//! Takes one sample at a time: a blocker, an event, the closure, an event, a sync.

use super::blocker::Blocker;
use super::{Cache, Error, Outcome};
use crate::base::{Nanos, unsigned};
use crate::cuda::{CacheFlusher, CudaError, OwnedEvents, Progress, RawStream};
use crate::engine::{FLOOR, Probe};
use crate::process::runtime;
use crate::{call, sys};

const MOST_BAD_READINGS: usize = 10;

#[derive(Clone, Copy, Debug)]
pub(super) struct Sample {
    /// What the events read, less the bias.
    pub(super) gpu_ns: u64,
    /// From the closure's entry to its return.
    pub(super) host_ns: u64,
    /// From the closure's entry until the stream was idle.
    pub(super) total_ns: u64,
    /// All was enqueued before the start event fired, so the host played no part.
    pub(super) measured: bool,
}

pub(super) struct Rig<'a> {
    pub(super) bias: Nanos,
    blocker: Blocker,
    flusher: Option<CacheFlusher<'static>>,
    events: OwnedEvents,
    /// Last, because it keeps the context current.
    pub(super) probe: Probe<'a>,
}

impl<'a> Rig<'a> {
    /// A calibrated rig on an idle stream.
    pub(super) fn new<E>(stream: RawStream<'a>, cache: Cache) -> Result<Self, Error<E>> {
        let (probe, bias) = call::untimed(runtime(), || {
            let probe = Probe::new(stream)?;
            // A kernel's first launch loads it.
            probe.spin.launch(stream.handle, 0)?;
            probe.synchronize()?;
            runtime().engines.queued_bias(&probe).map(|bias| (probe, bias))
        })
        .map_err(Error::of)?;
        let _relaxed = probe.driver.relax_capture_mode()?;
        let flusher =
            (cache == Cache::Flushed).then(|| CacheFlusher::new(probe.driver, probe.device));
        let (flusher, events) = (flusher.transpose()?, OwnedEvents::new(probe.driver, 1)?);
        Ok(Self { bias, blocker: Blocker::new(), flusher, events, probe })
    }

    /// A run with nothing in front of it, as a program's first call would be.
    pub(super) fn cold<R: Outcome>(
        &self,
        work: &mut impl FnMut() -> R,
    ) -> Result<Sample, Error<R::Error>> {
        self.take(None, &mut || work().into_result().map_err(Error::Work))
    }

    pub(super) fn sample<R: Outcome>(
        &mut self,
        work: &mut impl FnMut() -> R,
    ) -> Result<Sample, Error<R::Error>> {
        let mut work = || work().into_result().map_err(Error::Work);
        let sample = self.take(Some(self.blocker.ns()), &mut work)?;
        self.blocker.learn(sample.host_ns, sample.measured);
        Ok(sample)
    }

    /// Gives a closure that was slow only while it warmed up another chance to be hidden.
    pub(super) fn retry_blocker(&mut self) {
        self.blocker = Blocker::new();
    }

    /// Puts the cache in the chosen state.
    pub(super) fn prepare(&self) -> Result<(), CudaError> {
        self.flusher.as_ref().map_or(Ok(()), |flusher| flusher.flush(self.probe.stream.handle))
    }

    fn take<E>(
        &self,
        blocker_ns: Option<u64>,
        work: &mut dyn FnMut() -> Result<(), Error<E>>,
    ) -> Result<Sample, Error<E>> {
        for _ in 0..MOST_BAD_READINGS {
            // The events of timed functions would add to the reading.
            if let Some(sample) = call::untimed(runtime(), || self.attempt(blocker_ns, work))? {
                return Ok(sample);
            }
        }
        Err(Error::BadReading)
    }

    /// `None` if the driver's reading is impossible.
    fn attempt<E>(
        &self,
        blocker_ns: Option<u64>,
        work: &mut dyn FnMut() -> Result<(), Error<E>>,
    ) -> Result<Option<Sample>, Error<E>> {
        let Probe { driver, stream: RawStream { handle: stream, .. }, context, ref spin, .. } =
            self.probe;
        let events @ [start, end] = &self.events.pairs[0];
        // Here and below, because the closure may leave another context current.
        let current = driver.make_current(context)?;
        if let Some(ns) = blocker_ns {
            self.prepare()?;
            spin.launch(stream, ns)?;
        }
        driver.record(start, stream)?;
        drop(current);

        let entered = sys::now();
        work()?;
        let host_ns = unsigned(sys::now() - entered);

        let _current = driver.make_current(context)?;
        if driver.is_capturing(stream)? {
            return Err(Error::Capturing);
        }
        driver.record(end, stream)?;
        let relaxed = driver.relax_capture_mode()?;
        let measured = driver.query(start, &relaxed)? == Progress::Pending;
        driver.synchronize(stream)?;
        let total_ns = unsigned(sys::now() - entered);

        let gpu_ns = driver.duration(events)?.map(|raw| unsigned((raw - self.bias).max(FLOOR)));
        Ok(gpu_ns.map(|gpu_ns| Sample { gpu_ns, host_ns, total_ns, measured }))
    }
}
