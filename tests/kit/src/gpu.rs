//! A context with the project's kernels loaded.

use std::sync::Arc;
use std::time::Duration;

use cudarc::driver::sys::{CUcontext, CUdevice, CUresult};
use cudarc::driver::{
    CudaContext, CudaFunction, CudaStream, DriverError, LaunchConfig, PushKernelArg, result,
};
use cudarc::nvrtc::Ptx;

use crate::driver::{Driver, load_driver, symbol};

const TIMING_PTX: &str = include_str!("../../../kernels/timing.ptx");
const COMPUTE_PTX: &str = include_str!("../../../kernels/compute.ptx");

/// The shape for `spin`, `spin_on` and `fault`.
pub const ONE_THREAD: LaunchConfig =
    LaunchConfig { grid_dim: (1, 1, 1), block_dim: (1, 1, 1), shared_mem_bytes: 0 };

/// A context, its default stream, and the kernels. The simulator computes nothing with them.
pub struct Gpu {
    /// The context that owns everything here.
    pub context: Arc<CudaContext>,
    /// The default stream. No other is made, since that would turn on cudarc's buffer tracking.
    pub stream: Arc<CudaStream>,
    /// `spin(ns: u64)` runs for that long.
    pub spin: CudaFunction,
    /// `spin_on(ns: u64, buffer)` does the same, and leaves the `f32` buffer untouched.
    pub spin_on: CudaFunction,
    /// `fault()` leaves the context with the sticky error 700.
    pub fault: CudaFunction,
    /// `saxpy(a: f32, x, y, n: u32)`, one thread an element.
    pub saxpy: CudaFunction,
    /// `reduce_sum(x, out, n: u32)` adds to `out[0]`, in blocks of 256 threads.
    pub reduce_sum: CudaFunction,
    /// `matmul(a, b, c, n: u32)`, in blocks of 32 by 32 threads.
    pub matmul: CudaFunction,
    /// `convolve(image, filter, out, width: u32, height: u32, radius: u32)`, in blocks of 16 by 16.
    pub convolve: CudaFunction,
    /// The driver behind the context.
    pub driver: Driver,
}

impl Gpu {
    /// Loads the driver, and takes the primary context of device 0.
    pub fn new() -> Result<Self, DriverError> {
        load_driver();
        Self::in_context(CudaContext::new(0)?)
    }

    /// Makes a context of its own on device 0, and leaves it current.
    pub fn second_context() -> Result<Self, DriverError> {
        type Create = unsafe extern "C" fn(*mut CUcontext, u32, CUdevice) -> CUresult;
        load_driver();
        result::init()?;
        let device = result::device::get(0)?;
        let mut raw = std::ptr::null_mut();
        // SAFETY: every driver keeps this version of the call, with this signature, though cudarc
        // binds it only for some. The context is new, so cudarc becomes its only owner.
        let context = unsafe {
            symbol::<Create>("cuCtxCreate_v2")(&mut raw, 0, device).result()?;
            CudaContext::from_raw_context(0, device, raw)?
        };
        Self::in_context(context)
    }

    /// Loads the kernels into a context, which must have been made after [`load_driver`].
    pub fn in_context(context: Arc<CudaContext>) -> Result<Self, DriverError> {
        let timing = context.load_module(Ptx::from_src(TIMING_PTX))?;
        let compute = context.load_module(Ptx::from_src(COMPUTE_PTX))?;
        let gpu = Self {
            stream: context.default_stream(),
            context,
            spin: timing.load_function("spin")?,
            spin_on: timing.load_function("spin_on")?,
            fault: timing.load_function("fault")?,
            saxpy: compute.load_function("saxpy")?,
            reduce_sum: compute.load_function("reduce_sum")?,
            matmul: compute.load_function("matmul")?,
            convolve: compute.load_function("convolve")?,
            driver: load_driver(),
        };
        gpu.warm_up()?;
        Ok(gpu)
    }

    /// Whether the driver is the simulator.
    pub fn is_simulated(&self) -> bool {
        self.driver == Driver::Simulated
    }

    /// The first line for an example to print.
    pub fn banner(&self) -> String {
        if self.is_simulated() {
            return "Running on a simulated GPU: the figures mean nothing.".to_owned();
        }
        let name = self.context.name();
        format!("Running on {}.", name.as_deref().unwrap_or("a GPU"))
    }

    /// A kernel's first launch loads it, which would otherwise stall the first call that is timed.
    fn warm_up(&self) -> Result<(), DriverError> {
        enqueue_spin(&self.stream, &self.spin, Duration::ZERO)?;
        let (ns, no_buffer) = (0u64, 0u64);
        let mut launch = self.stream.launch_builder(&self.spin_on);
        // SAFETY: `spin_on` takes a `u64` and a pointer, which it never follows.
        unsafe { launch.arg(&ns).arg(&no_buffer).launch(ONE_THREAD) }?;
        self.stream.synchronize()
    }
}

/// Queues [`Gpu::spin`] for `duration`, where no `#[gpu_timed]` can see the launch.
pub fn enqueue_spin(
    stream: &CudaStream,
    spin: &CudaFunction,
    duration: Duration,
) -> Result<(), DriverError> {
    let ns = nanoseconds(duration);
    // SAFETY: `spin` takes one `u64`, and touches no memory.
    unsafe { stream.launch_builder(spin).arg(&ns).launch(ONE_THREAD) }.map(drop)
}

pub(crate) fn nanoseconds(duration: Duration) -> u64 {
    duration.as_nanos().try_into().unwrap_or(u64::MAX)
}
