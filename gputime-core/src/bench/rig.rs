//! Takes one sample at a time: a blocker, an event, the closure, an event, a sync.

use std::collections::BTreeMap;
use std::sync::Mutex;

use super::blocker::Blocker;
use super::{Cache, Error, Outcome, stats};
use crate::base::{lock, unsigned};
use crate::collector::SUPPRESSED;
use crate::driver::{
    self, CacheFlusher, ContextHandle, CudaError, Driver, EventHandle, Progress, RawStream, Spin,
    os,
};
use crate::engine::cupti;

/// With the bias off, an empty kernel would read about zero, give or take.
pub(super) const FLOOR_NS: u64 = 500;
const BIAS_SAMPLES: usize = 41;
/// An empty kernel that reads more than this had to share the device.
const MOST_BIAS_NS: u64 = 50_000;
const MOST_BAD_READINGS: usize = 10;

/// By device, and by whether CUPTI is attached, since that adds to every kernel.
static BIASES: Mutex<BTreeMap<(u32, bool), u64>> = Mutex::new(BTreeMap::new());

#[derive(Clone, Copy, Debug)]
pub(super) struct Sample {
    /// What the events read.
    raw_ns: u64,
    /// The same, less the bias.
    pub(super) gpu_ns: u64,
    /// From the closure's entry to its return.
    pub(super) host_ns: u64,
    /// From the closure's entry until the stream was idle.
    pub(super) total_ns: u64,
    /// All was enqueued before the start event fired, so the host played no part.
    pub(super) measured: bool,
}

/// The caller keeps the stream's context current until this is dropped.
pub(super) struct Rig<'a> {
    pub(super) driver: &'static Driver,
    pub(super) stream: RawStream<'a>,
    pub(super) device: u32,
    pub(super) bias_ns: u64,
    context: ContextHandle,
    blocker: Blocker,
    spin: Spin<'static>,
    flusher: Option<CacheFlusher<'static>>,
    events: [Event; 2],
}

struct Event(&'static Driver, Option<EventHandle>);

impl Drop for Event {
    fn drop(&mut self) {
        self.1.take().into_iter().for_each(|event| self.0.destroy_event(event));
    }
}

/// Turns timed functions off on this thread: their own events would add to the reading.
struct Untimed(bool);

impl Drop for Untimed {
    fn drop(&mut self) {
        SUPPRESSED.set(self.0);
    }
}

/// Lends `job` a calibrated rig on an idle stream.
pub(super) fn with_rig<T, E>(
    stream: RawStream<'_>,
    cache: Cache,
    job: impl FnOnce(&mut Rig<'_>) -> Result<T, Error<E>>,
) -> Result<T, Error<E>> {
    let driver = driver::driver().ok_or(Error::NoDriver)?;
    let context = stream.context(driver)?;
    let _current = driver.make_current(context)?;
    if driver.is_capturing(stream.handle)? {
        return Err(Error::Capturing);
    }
    let relaxed = driver.relax_capture_mode()?;
    let event = || driver.create_event().map(|event| Event(driver, Some(event)));
    let mut rig = Rig {
        driver,
        stream,
        device: driver.current_device()?,
        bias_ns: 0,
        context,
        blocker: Blocker::new(),
        spin: Spin::load(driver)?,
        flusher: None,
        events: [event()?, event()?],
    };
    // A kernel's first launch loads it.
    rig.spin.launch(stream.handle, 0)?;
    driver.synchronize(stream.handle)?;
    rig.bias_ns = rig.bias()?;
    if cache == Cache::Flushed {
        rig.flusher = Some(CacheFlusher::new(driver, rig.device)?);
    }
    drop(relaxed);
    job(&mut rig)
}

impl Rig<'_> {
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
        self.flusher.as_ref().map_or(Ok(()), |flusher| flusher.flush(self.stream.handle))
    }

    pub(super) fn synchronize(&self) -> Result<(), CudaError> {
        let _current = self.driver.make_current(self.context)?;
        let _relaxed = self.driver.relax_capture_mode()?;
        self.driver.synchronize(self.stream.handle)
    }

    /// What the events read round an empty kernel.
    fn bias<E>(&self) -> Result<u64, Error<E>> {
        let key = (self.device, cupti::is_attached());
        if let Some(bias) = lock(&BIASES).get(&key) {
            return Ok(*bias);
        }
        let mut empty = || Ok(self.spin.launch(self.stream.handle, 0)?);
        let (mut blocker, mut samples) = (Blocker::new(), Vec::new());
        for _ in 0..BIAS_SAMPLES {
            let sample = self.take(Some(blocker.ns()), &mut empty)?;
            blocker.learn(sample.host_ns, sample.measured);
            samples.push(sample);
        }
        let measured: Vec<_> = samples.iter().filter(|s| s.measured).map(|s| s.raw_ns).collect();
        // Where launches block, nothing is ever measured. Every sample is then a bound, and stays
        // one with nothing taken off.
        if measured.len() < BIAS_SAMPLES / 4 {
            return Ok(0);
        }
        let bias = stats::Sorted::new(&measured).median();
        if bias > MOST_BIAS_NS {
            return Err(Error::Busy);
        }
        lock(&BIASES).insert(key, bias);
        Ok(bias)
    }

    fn take<E>(
        &self,
        blocker_ns: Option<u64>,
        work: &mut dyn FnMut() -> Result<(), Error<E>>,
    ) -> Result<Sample, Error<E>> {
        for _ in 0..MOST_BAD_READINGS {
            if let Some(sample) = self.attempt(blocker_ns, work)? {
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
        let (driver, stream) = (self.driver, self.stream.handle);
        let [Event(_, Some(start)), Event(_, Some(end))] = &self.events else {
            return Ok(None);
        };
        let _untimed = Untimed(SUPPRESSED.replace(true));
        // Here and below, because the closure may leave another context current.
        let current = driver.make_current(self.context)?;
        if let Some(ns) = blocker_ns {
            self.prepare()?;
            self.spin.launch(stream, ns)?;
        }
        driver.record(start, stream)?;
        drop(current);

        let entered = os::now();
        work()?;
        let host_ns = unsigned(os::now() - entered);

        let _current = driver.make_current(self.context)?;
        if driver.is_capturing(stream)? {
            return Err(Error::Capturing);
        }
        driver.record(end, stream)?;
        let relaxed = driver.relax_capture_mode()?;
        let measured = driver.query(start, &relaxed)? == Progress::Pending;
        driver.synchronize(stream)?;
        let total_ns = unsigned(os::now() - entered);

        let raw = driver.elapsed(start, end)?;
        let raw_ns = raw.round() as u64;
        let gpu_ns = raw_ns.saturating_sub(self.bias_ns).max(FLOOR_NS);
        let sample = Sample { raw_ns, gpu_ns, host_ns, total_ns, measured };
        Ok((raw.is_finite() && raw >= 0.0).then_some(sample))
    }
}

impl Drop for Rig<'_> {
    /// After an error or a panic, the blocker may still be running from the module that goes next.
    fn drop(&mut self) {
        if self.driver.is_capturing(self.stream.handle) == Ok(false) {
            let _ = self.synchronize();
        }
    }
}
