//! Measures what the engine in use reads for an empty kernel, so that it can be taken off.

use std::fmt;
use std::time::Duration;

use super::{Miss, cupti, events};
use crate::base::{MICROSECOND, Nanos, unsigned};
use crate::driver::{self, CudaError, RawStream, Spin};

pub(super) const SAMPLES: usize = 101;
/// No kernel takes less. Without it, an empty one could read as zero once the bias is off.
pub(super) const FLOOR: Nanos = 500;
/// An empty kernel that reads more than this had to share the device.
const MOST_BIAS: Nanos = 50 * MICROSECOND;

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
    let driver = driver::driver().ok_or(CalibrateError::NoDriver)?;
    let _current = driver.make_current(stream.context(driver)?)?;
    if driver.is_capturing(stream.handle)? {
        return Err(CalibrateError::Capturing);
    }
    let _relaxed = driver.relax_capture_mode()?;
    let spin = Spin::load(driver)?;
    let [idle, busy] = match cupti::is_attached() {
        true => [cupti::calibrate(driver, stream, &spin)?; 2],
        false => events::calibrate(driver, stream, &spin)?,
    }
    .map(|bias| Duration::from_nanos(unsigned(bias)));
    Ok(Calibration { idle, busy })
}

pub(super) fn typical(mut samples: Vec<Nanos>) -> Result<Nanos, CalibrateError> {
    samples.sort_unstable();
    let median = samples.get(samples.len() / 2).filter(|median| median.abs() < MOST_BIAS);
    median.copied().ok_or(CalibrateError::DeviceBusy)
}
