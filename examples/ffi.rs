//! How do I time work that C code launches on a raw stream handle?
//!
//! Wrap the handle in a `RawStream` and give that to `stream =`. gputime cannot keep the context of
//! a raw handle alive, so flush before destroying it. Ten 2 ms kernels should read about 20 ms.

use std::error::Error;
use std::ptr::null_mut;
use std::time::Duration;

use cudarc::driver::DriverError;
use cudarc::driver::sys::{CUfunction, CUstream, cuLaunchKernel};
use gputime::{RawStream, gpu_timed};
use gputime_testkit::Gpu;

/// Stands in for a C library.
///
/// # Safety
/// `spin` must be that kernel, and `stream` a live stream of its context, which must be current.
unsafe fn c_spin(spin: CUfunction, stream: CUstream, mut ns: u64) -> Result<(), DriverError> {
    let mut arguments = [(&raw mut ns).cast()];
    // SAFETY: the caller vouches for the handles, and `spin` takes one `u64`.
    unsafe { cuLaunchKernel(spin, 1, 1, 1, 1, 1, 1, 0, stream, arguments.as_mut_ptr(), null_mut()) }
        .result()
}

struct Solver {
    spin: CUfunction,
    stream: CUstream,
}

impl Solver {
    fn raw_stream(&self) -> RawStream<'_> {
        // SAFETY: `main` keeps the stream and its context until it has flushed.
        unsafe { RawStream::new(self.stream.cast()) }
    }

    #[gpu_timed(stream = self.raw_stream())]
    fn iterate(&self) -> Result<(), DriverError> {
        // SAFETY: `main` keeps both handles alive, and their context current.
        unsafe { c_spin(self.spin, self.stream, 2_000_000) }
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let gpu = Gpu::new()?;
    println!("{}", gpu.banner());
    let _report = gputime::init();

    let stream = gpu.context.new_stream()?;
    let solver = Solver { spin: gpu.spin.cu_function(), stream: stream.cu_stream() };
    let outcome = (0..10).try_for_each(|_| solver.iterate());

    if !gputime::flush(Duration::from_secs(5)).complete {
        // The context is still in use, so it must not be destroyed.
        std::mem::forget(gpu);
        return Err("the work did not finish in time".into());
    }
    Ok(outcome?)
}
