//! What a closure may return, and why a benchmark may fail.

use std::convert::Infallible;
use std::fmt;

use crate::cuda::CudaError;
use crate::engine::CalibrateError;

/// What a benchmark's closure may return: `()` or any `Result`.
#[diagnostic::on_unimplemented(
    message = "a benchmark's closure returns `()` or a `Result`, not `{Self}`",
    note = "end its last line with `;`"
)]
pub trait Outcome {
    /// What [`Error::Work`] holds.
    type Error;

    /// Drops the value, and keeps the error.
    #[doc(hidden)]
    fn into_result(self) -> Result<(), Self::Error>;
}

impl Outcome for () {
    type Error = Infallible;

    fn into_result(self) -> Result<(), Infallible> {
        Ok(())
    }
}

impl<T, E> Outcome for Result<T, E> {
    type Error = E;

    fn into_result(self) -> Result<(), E> {
        // A value that nobody reads would let the compiler skip the work behind it.
        std::hint::black_box(self).map(drop)
    }
}

/// Why a benchmark has no result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Error<E = Infallible> {
    /// The closure returned this error.
    Work(E),
    /// The program has not loaded a CUDA driver.
    NoDriver,
    /// The stream is being captured into a graph, so nothing on it runs.
    Capturing,
    /// An empty kernel could not be timed, because the device or the host was too busy.
    Busy,
    /// The driver kept giving impossible times.
    BadReading,
    /// The driver returned this `CUresult`. A kernel that faults shows here.
    Driver(u32),
}

impl<E: fmt::Display> fmt::Display for Error<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("cannot benchmark: ")?;
        match self {
            Self::Work(error) => write!(f, "the closure failed: {error}"),
            Self::NoDriver => f.write_str("no CUDA driver is loaded"),
            Self::Capturing => f.write_str("the stream is being captured into a graph"),
            Self::Busy => f.write_str("the machine is busy; try again when it is quiet"),
            Self::BadReading => f.write_str("the driver gives impossible times"),
            Self::Driver(code) => CudaError(*code).fmt(f),
        }
    }
}

// Not `E: Error`, which would shut out `Box<dyn Error>` and its like.
impl<E: fmt::Debug + fmt::Display> std::error::Error for Error<E> {}

impl<E> From<CudaError> for Error<E> {
    fn from(error: CudaError) -> Self {
        Self::Driver(error.0)
    }
}

impl<E> Error<E> {
    pub(super) fn of(error: CalibrateError) -> Self {
        match error {
            CalibrateError::NoDriver => Self::NoDriver,
            CalibrateError::Capturing => Self::Capturing,
            CalibrateError::DeviceBusy => Self::Busy,
            CalibrateError::Driver(code) => Self::Driver(code),
        }
    }
}
