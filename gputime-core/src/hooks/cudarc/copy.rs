//! The hook on the result of a copy or a fill.

use cudarc::driver::{CudaSlice, CudaStream, DriverError};

use crate::cuda::AsStream;
use crate::hooks::{Finish, Transfer};

/// What a copy can return.
pub trait Copied {
    /// The stream and size of a device buffer that the copy made.
    fn made(&self) -> Option<(&CudaStream, usize)> {
        None
    }
}

impl Copied for () {}
impl<T> Copied for Vec<T> {}

impl<T> Copied for CudaSlice<T> {
    fn made(&self) -> Option<(&CudaStream, usize)> {
        Some((self.stream(), self.num_bytes()))
    }
}

pub struct Outcome<'a>(pub(super) &'a Transfer);

impl<C: Copied> Finish<Result<C, DriverError>> for Outcome<'_> {
    type Output = Result<C, DriverError>;

    fn finish(self, result: Self::Output) -> Self::Output {
        if let Ok(copied) = &result {
            self.0.enqueued(copied.made().map(|(stream, bytes)| (stream.as_stream(), bytes)));
        }
        result
    }
}
