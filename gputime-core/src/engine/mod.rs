//! The ways to learn when work ran on the GPU. An engine knows nothing of calls or subscribers.

pub(crate) mod events;
mod names;

pub(crate) use self::names::{Demangler, kernel_name};
use crate::base::Nanos;
use crate::driver::CudaError;
use crate::schema::Loss;

/// The name of the engine in use.
pub(crate) fn name() -> &'static str {
    "events"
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
    pub(crate) device: u32,
    pub(crate) device_name: &'static str,
    pub(crate) stream: u64,
}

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
