//! Measures what the engine in use reads for an empty kernel, so that it can be taken off.

use std::fmt;
use std::time::Duration;

use crate::base::{MICROSECOND, Nanos};
use crate::cuda::{
    self, ContextHandle, CudaError, Current, Driver, OwnedEvents, Progress, RawStream, Spin,
};
use crate::model::reading::Miss;

pub(super) const SAMPLES: usize = 101;
/// No kernel takes less. Without it, an empty one could read as zero once the bias is off.
pub(crate) const FLOOR: Nanos = 500;
/// An empty kernel that reads more than this had to share the device.
const MOST_BIAS: Nanos = 50 * MICROSECOND;
/// A kernel for samples to queue behind runs for the first of these, and the second for each of them.
/// Where the host is too slow for that, it grows up to the third.
const BLOCKER: [u64; 3] = [45_000, 15_000, 25_000_000];

/// What `calibrate` now takes off each kernel's time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Calibration {
    /// For a kernel launched into an idle stream.
    pub idle: Duration,
    /// For a kernel that queued behind other work.
    pub busy: Duration,
}

/// Why `calibrate` changed nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CalibrateError {
    /// The program has not loaded a CUDA driver.
    NoDriver,
    /// The stream is being captured into a graph.
    Capturing,
    /// Other work on the device disturbed the measurement.
    DeviceBusy,
    /// The driver returned this `CUresult`.
    Driver(u32),
}

impl fmt::Display for CalibrateError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("cannot calibrate: ")?;
        match self {
            Self::NoDriver => f.write_str("no CUDA driver is loaded"),
            Self::Capturing => f.write_str("the stream is being captured into a graph"),
            Self::DeviceBusy => f.write_str("the device is busy; try again when it is quiet"),
            Self::Driver(code) => CudaError(*code).fmt(f),
        }
    }
}

impl std::error::Error for CalibrateError {}

impl From<CudaError> for CalibrateError {
    fn from(error: CudaError) -> Self {
        Self::Driver(error.0)
    }
}

impl From<Miss> for CalibrateError {
    fn from(miss: Miss) -> Self {
        const UNKNOWN: u32 = 999;
        match miss {
            Miss::Captured => Self::Capturing,
            Miss::Lost(_) => Self::Driver(UNKNOWN),
        }
    }
}

/// A stream that runs what it is given, with a kernel of ours loaded. Its context is current until
/// this is dropped.
pub(crate) struct Probe<'a> {
    pub(crate) driver: &'static Driver,
    pub(crate) stream: RawStream<'a>,
    pub(crate) context: ContextHandle,
    pub(crate) device: u32,
    pub(crate) spin: Spin<'static>,
    _current: Current<'static>,
}

impl<'a> Probe<'a> {
    pub(crate) fn new(stream: RawStream<'a>) -> Result<Self, CalibrateError> {
        let driver = cuda::driver().ok_or(CalibrateError::NoDriver)?;
        let context = stream.context(driver)?;
        let _current = driver.make_current(context)?;
        if driver.is_capturing(stream.handle)? {
            return Err(CalibrateError::Capturing);
        }
        let _relaxed = driver.relax_capture_mode()?;
        let (device, spin) = (driver.current_device()?, Spin::load(driver)?);
        Ok(Self { driver, stream, context, device, spin, _current })
    }

    pub(crate) fn synchronize(&self) -> Result<(), CudaError> {
        let _current = self.driver.make_current(self.context)?;
        let _relaxed = self.driver.relax_capture_mode()?;
        self.driver.synchronize(self.stream.handle)
    }

    /// What a pair of events reads round an empty kernel, when `in_a_row` of them queue behind one
    /// other kernel. The first of a row reads less than the rest: by 0.8 µs on an H100.
    ///
    /// `None` if they will not queue, as when launches block.
    pub(super) fn queued_bias(&self, in_a_row: usize) -> Result<Option<Nanos>, CalibrateError> {
        let Self { driver, stream: RawStream { handle: stream, .. }, ref spin, .. } = *self;
        let relaxed = driver.relax_capture_mode()?;
        let events = OwnedEvents::new(driver, in_a_row)?;
        let (mut raw, mut blocker) = (Vec::new(), BLOCKER[0] + BLOCKER[1] * in_a_row as u64);
        while raw.len() <= SAMPLES / 2 {
            if blocker > BLOCKER[2] {
                return Ok(None);
            }
            spin.launch(stream, blocker)?;
            let mut queued = 0;
            for [start, end] in &events.pairs {
                driver.record(start, stream)?;
                spin.launch(stream, 0)?;
                driver.record(end, stream)?;
                if driver.query(start, &relaxed)? == Progress::Done {
                    blocker *= 2;
                    break;
                }
                queued += 1;
            }
            driver.synchronize(stream)?;
            raw.extend(events.pairs[..queued].iter().map(|pair| driver.duration(pair).ok()?));
        }
        typical(raw.into_iter().flatten().collect()).map(Some)
    }
}

impl Drop for Probe<'_> {
    /// After an error or a panic, our kernel may still be running from the module that goes next.
    fn drop(&mut self) {
        if self.driver.is_capturing(self.stream.handle) == Ok(false) {
            let _ = self.synchronize();
        }
    }
}

pub(super) fn typical(mut samples: Vec<Nanos>) -> Result<Nanos, CalibrateError> {
    samples.sort_unstable();
    let median = samples.get(samples.len() / 2).filter(|median| median.abs() < MOST_BIAS);
    median.copied().ok_or(CalibrateError::DeviceBusy)
}
