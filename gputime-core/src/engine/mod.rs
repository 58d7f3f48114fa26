//! The ways to learn when work ran on the GPU. An engine knows nothing of calls or subscribers.

mod calibration;
pub(crate) mod cupti;
pub(crate) mod events;
mod names;

pub(crate) use self::calibration::calibrate;
pub use self::calibration::{CalibrateError, Calibration};
pub(crate) use self::names::{Demangler, function_name};
use crate::base::Nanos;
use crate::driver::CudaError;
use crate::schema::{Loss, OpKind};

/// The name of the engine in use.
pub(crate) fn name() -> &'static str {
    if cupti::is_attached() { "cupti" } else { "events" }
}

/// When and where an operation ran. Times are on the host's clock.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Reading {
    pub(crate) enqueued: Nanos,
    pub(crate) start: Nanos,
    pub(crate) end: Nanos,
    /// `end - start`, less the operations inside if this is a region.
    pub(crate) duration: Nanos,
    /// How much of `duration` may be something else.
    pub(crate) doubt: Nanos,
    pub(crate) raw: Option<Nanos>,
    pub(crate) calibrated: bool,
    /// How long its enqueue waited for room in the stream.
    pub(crate) blocked: Nanos,
    pub(crate) device: u32,
    pub(crate) device_name: &'static str,
    pub(crate) stream: u64,
}

/// An operation that has run.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Finished {
    pub(crate) name: &'static str,
    pub(crate) kind: OpKind,
    pub(crate) bytes: Option<u64>,
    /// A kernel's grid and block.
    pub(crate) launch: Option<[[u32; 3]; 2]>,
    pub(crate) reading: Reading,
}

/// What came of one enqueue. A graph replay may be many operations, and an empty copy none.
pub(crate) type Outcome = Result<smallvec::SmallVec<[Finished; 1]>, Loss>;

/// Why an operation will have no reading.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Miss {
    /// It went into a graph, and did not run.
    Captured,
    Lost(Loss),
}

impl From<CudaError> for Loss {
    fn from(error: CudaError) -> Self {
        if error.is_fault() { Self::DeviceFault } else { Self::DriverError }
    }
}

impl From<CudaError> for Miss {
    fn from(error: CudaError) -> Self {
        Self::Lost(error.into())
    }
}
