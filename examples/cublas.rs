//! How do I time a call into cuBLAS?
//!
//! Its launches are hidden, so `stream =` times the whole call. That is an upper bound whenever the
//! stream runs dry, as it does while the first call loads its kernels: compare `first` with `p50`.
//! `GPUTIME_ENGINE=cupti` sees the kernels themselves.
//!
//! This needs a real GPU and libcublas. Without them it says so and does nothing.

use std::error::Error;
use std::ffi::{CStr, c_void};
use std::ptr;

use cudarc::driver::sys::{CUdeviceptr, CUstream};
use cudarc::driver::{CudaSlice, CudaStream, DevicePtr, DevicePtrMut};
use gputime::gpu_timed;
use gputime_testkit::Gpu;

const N: usize = 2048;

/// Sets `c` to `a * a`, both N by N.
#[gpu_timed(stream = stream, flops = 2 * N * N * N)]
fn square(
    blas: &Blas,
    stream: &CudaStream,
    a: &CudaSlice<f32>,
    c: &mut CudaSlice<f32>,
) -> Result<(), String> {
    let ((a, _reading), (c, _writing)) = (a.device_ptr(stream), c.device_ptr_mut(stream));
    let (n, as_is) = (N as i32, 0);
    // SAFETY: the handle is alive, and both buffers hold N by N floats.
    check(unsafe { (blas.sgemm)(blas.handle, as_is, as_is, n, n, n, &1.0, a, n, a, n, &0.0, c, n) })
}

fn main() -> Result<(), Box<dyn Error>> {
    let gpu = Gpu::new()?;
    println!("{}", gpu.banner());
    let library = if gpu.is_simulated() { None } else { Library::open() };
    let Some(library) = library else {
        println!("Skipped: this needs a real GPU, and cuBLAS 12 or 13 on the library path.");
        return Ok(());
    };
    let blas = Blas::new(&library, &gpu.stream)?;
    let _report = gputime::init();

    let a = gpu.stream.clone_htod(&vec![0.5; N * N])?;
    let mut c = gpu.stream.alloc_zeros(N * N)?;
    for _ in 0..20 {
        square(&blas, &gpu.stream, &a, &mut c)?;
    }
    if gpu.stream.clone_dtoh(&c)?.iter().any(|&element| element != N as f32 / 4.0) {
        return Err("the product is wrong".into());
    }
    println!("The product is right.");
    Ok(())
}

// The rest binds cuBLAS at run time. A program would use cudarc's `cublas` feature instead.

type Handle = *mut c_void;
type Status = u32;
type Sgemm = unsafe extern "C" fn(
    handle: Handle,
    transpose_a: u32,
    transpose_b: u32,
    m: i32,
    n: i32,
    k: i32,
    alpha: *const f32,
    a: CUdeviceptr,
    a_stride: i32,
    b: CUdeviceptr,
    b_stride: i32,
    beta: *const f32,
    c: CUdeviceptr,
    c_stride: i32,
) -> Status;

/// Never closed.
struct Library(&'static libloading::Library);

impl Library {
    fn open() -> Option<Self> {
        let names = ["libcublas.so.13", "libcublas.so.12", "cublas64_13.dll", "cublas64_12.dll"];
        // SAFETY: cuBLAS is safe to initialise.
        let library =
            names.into_iter().find_map(|name| unsafe { libloading::Library::new(name) }.ok())?;
        Some(Self(Box::leak(Box::new(library))))
    }

    /// # Safety
    /// `F` must be the function's pointer type.
    unsafe fn function<F: Copy>(&self, name: &CStr) -> Result<F, String> {
        // SAFETY: the caller vouches for the type.
        let found = unsafe { self.0.get::<F>(name) };
        found.map(|function| *function).map_err(|_| format!("cuBLAS has no {name:?}"))
    }
}

/// A handle that lasts as long as the process.
struct Blas {
    handle: Handle,
    sgemm: Sgemm,
}

impl Blas {
    fn new(library: &Library, stream: &CudaStream) -> Result<Self, String> {
        type Create = unsafe extern "C" fn(*mut Handle) -> Status;
        type SetStream = unsafe extern "C" fn(Handle, CUstream) -> Status;
        let mut handle = ptr::null_mut();
        // SAFETY: the types are those in `cublas_api.h`, and the stream's context is current.
        unsafe {
            check(library.function::<Create>(c"cublasCreate_v2")?(&mut handle))?;
            let set_stream = library.function::<SetStream>(c"cublasSetStream_v2")?;
            check(set_stream(handle, stream.cu_stream()))?;
            Ok(Self { handle, sgemm: library.function(c"cublasSgemm_v2")? })
        }
    }
}

fn check(status: Status) -> Result<(), String> {
    if status == 0 { Ok(()) } else { Err(format!("cuBLAS failed with status {status}")) }
}
