//! Measures what an event pair reads round an empty kernel, so that it can be taken off.

use std::fmt;
use std::sync::Mutex;
use std::time::Duration;

use super::correct::Bias;
use super::stopwatch::{Pair, Shape, Stopwatch};
use crate::base::{MICROSECOND, Nanos, lock, unsigned};
use crate::driver::{self, CudaError, Driver, RawStream, Spin};
use crate::engine::{Miss, cupti};
use crate::schema::Loss;

const SAMPLES: usize = 101;
/// Long enough to enqueue all the samples behind it.
const BLOCKER_NS: u64 = 3_000_000;
/// An empty kernel that reads more than this had to share the device.
const MOST_BIAS: Nanos = 50 * MICROSECOND;

#[derive(Clone, Copy, Debug)]
pub(super) struct Biases {
    pooled: Bias,
    tracked: Bias,
}

impl Biases {
    pub(super) fn of(self, shape: Shape) -> Option<Bias> {
        match shape {
            Shape::Launch => Some(self.pooled),
            Shape::Tracked => Some(self.tracked),
            _ => None,
        }
    }
}

static BY_DEVICE: Mutex<Vec<(u32, Biases)>> = Mutex::new(Vec::new());

pub(super) fn biases(device: u32) -> Option<Biases> {
    lock(&BY_DEVICE).iter().find(|(known, _)| *known == device).map(|(_, biases)| *biases)
}

/// What `calibrate` now takes off each kernel's time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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

pub(crate) fn calibrate(stream: RawStream<'_>) -> Result<Calibration, CalibrateError> {
    if cupti::is_attached() {
        return Ok(Calibration { idle: Duration::ZERO, busy: Duration::ZERO });
    }
    let driver = driver::driver().ok_or(CalibrateError::NoDriver)?;
    let _current = driver.make_current(stream.context(driver)?)?;
    if driver.is_capturing(stream.handle)? {
        return Err(CalibrateError::Capturing);
    }
    let _relaxed = driver.relax_capture_mode()?;
    let rig = Rig { driver, stream, spin: Spin::load(driver)? };
    let biases = Biases { pooled: rig.bias(Shape::Launch)?, tracked: rig.bias(Shape::Tracked)? };

    let device = driver.current_device()?;
    let mut by_device = lock(&BY_DEVICE);
    by_device.retain(|(known, _)| *known != device);
    by_device.push((device, biases));
    let duration = |bias| Duration::from_nanos(unsigned(bias));
    let Bias { since_return, busy, .. } = biases.pooled;
    Ok(Calibration { idle: duration(since_return), busy: duration(busy) })
}

struct Rig<'a> {
    driver: &'static Driver,
    stream: RawStream<'a>,
    spin: Spin<'static>,
}

impl Rig<'_> {
    fn bias(&self, shape: Shape) -> Result<Bias, CalibrateError> {
        let (driver, stream) = (self.driver, self.stream.handle);
        self.spin.launch(stream, BLOCKER_NS)?;
        let queued = (0..SAMPLES).map(|_| self.empty_launch(shape)).collect::<Result<Vec<_>, _>>();
        driver.synchronize(stream)?;
        let busy = queued?.iter().filter_map(|pair| self.raw(pair)).collect();

        let (mut starved, mut since_return, mut since_call) = (Vec::new(), Vec::new(), Vec::new());
        for _ in 0..SAMPLES {
            let pair = self.empty_launch(shape)?;
            driver.synchronize(stream)?;
            let mut clock = lock(&pair.lease.context.clock);
            let relaxed = driver.relax_capture_mode()?;
            while !clock.maintain(driver, &relaxed) {}
            starved.extend(self.raw(&pair));
            let end = pair.lease.events.as_ref().and_then(|[_, end]| clock.place(driver, end));
            since_return.extend(end.map(|end| end.time - pair.enqueue.returned));
            since_call.extend(end.map(|end| end.time - pair.enqueue.called));
        }
        Ok(Bias {
            busy: typical(busy)?,
            starved: typical(starved)?,
            since_return: typical(since_return)?,
            since_call: since_call.into_iter().min().unwrap_or(0),
        })
    }

    fn raw(&self, pair: &Pair) -> Option<Nanos> {
        let [start, end] = pair.lease.events.as_ref()?;
        Some(self.driver.elapsed(start, end).ok()? as Nanos)
    }

    /// Makes the driver calls of a timed launch, in the same order.
    fn empty_launch(&self, shape: Shape) -> Result<Pair, CalibrateError> {
        let (driver, stream) = (self.driver, self.stream.handle);
        let mut stopwatch = Stopwatch::start(self.stream, shape)?;
        let stopped = if shape == Shape::Launch {
            self.spin.launch(stream, 0)?;
            stopwatch.stop()?
        } else {
            let start = driver.create_event()?;
            driver.record(&start, stream)?;
            self.spin.launch(stream, 0)?;
            let end = driver.create_event()?;
            driver.record(&end, stream)?;
            stopwatch.stop_with([start, end])
        };
        Ok(stopped.into_pair().ok_or(Miss::Lost(Loss::DriverError))?)
    }
}

fn typical(mut samples: Vec<Nanos>) -> Result<Nanos, CalibrateError> {
    samples.sort_unstable();
    let median = samples.get(samples.len() / 2).filter(|median| median.abs() < MOST_BIAS);
    median.copied().ok_or(CalibrateError::DeviceBusy)
}
