//! The driver calls that timing needs.
//!
//! Each is safe because of what the handle types promise, and because a `Driver` is handed out
//! only while the process may call it.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::ptr::null_mut;

use super::symbols::symbols;
use super::{ContextHandle, CudaError, FunctionHandle, StreamHandle};

pub(super) type Pointer = *mut c_void;

symbols! {
    CudaError = |_, status| CudaError(status);
    cuInit(flags: c_uint);
    cuGetErrorString(code: u32, text: &mut *const c_char);
    cuDriverGetVersion(version: &mut c_int);
    cuDeviceGetCount(count: &mut c_int);
    cuDeviceTotalMem_v2(bytes: &mut usize, device: c_int);
    cuDeviceGetName(name: *mut c_char, length: c_int, device: c_int);
    cuDeviceGetAttribute(value: &mut c_int, attribute: c_uint, device: c_int);
    cuDeviceGetUuid_v2 | cuDeviceGetUuid(uuid: *mut [u8; 16], device: c_int);
    cuDeviceGetPCIBusId(id: *mut c_char, length: c_int, device: c_int);
    cuCtxGetCurrent(context: &mut Pointer);
    cuCtxGetCacheConfig(config: &mut u32);
    cuCtxPushCurrent_v2(context: ContextHandle);
    cuCtxPopCurrent_v2(context: &mut Pointer);
    cuCtxGetId(context: ContextHandle, id: &mut u64);
    cuCtxGetDevice(device: &mut c_int);
    cuThreadExchangeStreamCaptureMode(mode: &mut c_int);
    cuStreamCreate(stream: &mut Pointer, flags: c_uint);
    cuStreamDestroy_v2(stream: StreamHandle);
    cuStreamGetCtx(stream: StreamHandle, context: &mut Pointer);
    cuStreamGetId(stream: StreamHandle, id: &mut u64);
    cuStreamIsCapturing(stream: StreamHandle, status: &mut c_int);
    cuStreamSynchronize(stream: StreamHandle);
    cuEventCreate(event: &mut Pointer, flags: c_uint);
    cuEventDestroy_v2(event: Pointer);
    cuEventRecord(event: Pointer, stream: StreamHandle);
    cuEventQuery(event: Pointer);
    cuEventElapsedTime_v2 | cuEventElapsedTime(milliseconds: &mut f32, start: Pointer, end: Pointer);
    cuMemAlloc_v2(address: &mut u64, bytes: usize);
    cuMemFree_v2(address: u64);
    cuMemsetD8Async(address: u64, byte: u8, count: usize, stream: StreamHandle);
    cuFuncGetName(name: &mut *const c_char, function: FunctionHandle);
    cuModuleLoadData(module: &mut Pointer, image: *const c_char);
    cuModuleUnload(module: Pointer);
    cuModuleGetFunction(function: &mut Pointer, module: Pointer, name: *const c_char);
    cuLaunchKernel(
        function: FunctionHandle,
        grid_x: c_uint, grid_y: c_uint, grid_z: c_uint,
        block_x: c_uint, block_y: c_uint, block_z: c_uint,
        shared_bytes: c_uint, stream: StreamHandle, parameters: *mut Pointer, extra: *mut Pointer
    );
}

pub(crate) struct Driver {
    pub(super) symbols: Symbols,
}

/// Gives the thread its own current context back when dropped.
pub(crate) struct Current<'a> {
    pushed: Option<&'a Driver>,
}

impl Drop for Current<'_> {
    fn drop(&mut self) {
        if let Some(driver) = self.pushed {
            // SAFETY: this undoes the push in `make_current`, on the same thread.
            let _ = unsafe { driver.symbols.cuCtxPopCurrent_v2(&mut null_mut()) };
        }
    }
}

impl Driver {
    pub(super) fn current_context(&self) -> Option<ContextHandle> {
        let mut current = null_mut();
        // SAFETY: it writes one handle.
        unsafe { self.symbols.cuCtxGetCurrent(&mut current) }.ok()?;
        (!current.is_null()).then_some(ContextHandle(current))
    }

    pub(crate) fn make_current(&self, context: ContextHandle) -> Result<Current<'_>, CudaError> {
        let mut current = null_mut();
        // SAFETY: it writes one handle.
        unsafe { self.symbols.cuCtxGetCurrent(&mut current) }?;
        if current == context.0 {
            return Ok(Current { pushed: None });
        }
        // SAFETY: the context is alive.
        unsafe { self.symbols.cuCtxPushCurrent_v2(context) }?;
        Ok(Current { pushed: Some(self) })
    }

    /// An id that, unlike the handle, changes with a reset. An old driver gives the handle.
    pub(crate) fn context_id(&self, context: ContextHandle) -> Result<u64, CudaError> {
        let mut id = 0;
        // SAFETY: the context is alive, or is a primary one, whose handle outlives a reset.
        match unsafe { self.symbols.cuCtxGetId(context, &mut id) } {
            Err(CudaError::NOT_SUPPORTED) => Ok(context.address()),
            result => result.map(|()| id),
        }
    }

    /// The ordinal of the current context's device.
    pub(crate) fn current_device(&self) -> Result<u32, CudaError> {
        let mut device = 0;
        // SAFETY: it writes one integer.
        unsafe { self.symbols.cuCtxGetDevice(&mut device) }.map(|()| device.unsigned_abs())
    }

    pub(crate) fn device_name(&self, device: u32) -> Result<String, CudaError> {
        // SAFETY: it writes at most `length` bytes.
        text(|name, length| unsafe { self.symbols.cuDeviceGetName(name, length, device as c_int) })
    }

    /// Lets this thread query events without destroying another thread's global-mode capture,
    /// until the result is dropped.
    pub(crate) fn relax_capture_mode(&self) -> Result<Relaxed<'_>, CudaError> {
        const RELAXED: c_int = 2;
        let mut mode = RELAXED;
        // SAFETY: it swaps one integer.
        unsafe { self.symbols.cuThreadExchangeStreamCaptureMode(&mut mode) }?;
        Ok(Relaxed { driver: self, mode })
    }

    /// Nothing else may be asked of a stream for which this is true.
    pub(crate) fn is_capturing(&self, stream: StreamHandle) -> Result<bool, CudaError> {
        let mut status = 0;
        // SAFETY: the stream is alive.
        match unsafe { self.symbols.cuStreamIsCapturing(stream, &mut status) } {
            Err(CudaError::CAPTURE_IMPLICIT) => Ok(true),
            result => result.map(|()| status != 0),
        }
    }

    pub(crate) fn stream_context(&self, stream: StreamHandle) -> Result<ContextHandle, CudaError> {
        let mut context = null_mut();
        // SAFETY: the stream is alive.
        unsafe { self.symbols.cuStreamGetCtx(stream, &mut context) }?;
        if context.is_null() { Err(CudaError::INVALID_CONTEXT) } else { Ok(ContextHandle(context)) }
    }

    pub(crate) fn stream_id(&self, stream: StreamHandle) -> Result<u64, CudaError> {
        let mut id = 0;
        // SAFETY: the stream is alive.
        unsafe { self.symbols.cuStreamGetId(stream, &mut id) }.map(|()| id)
    }

    pub(crate) fn synchronize(&self, stream: StreamHandle) -> Result<(), CudaError> {
        // SAFETY: the stream is alive.
        unsafe { self.symbols.cuStreamSynchronize(stream) }
    }

    /// A stream in the current context that does not wait for the legacy stream.
    pub(crate) fn create_stream(&self) -> Result<StreamHandle, CudaError> {
        const NON_BLOCKING: u32 = 1;
        let mut stream = null_mut();
        // SAFETY: it writes one handle.
        unsafe { self.symbols.cuStreamCreate(&mut stream, NON_BLOCKING) }
            .map(|()| StreamHandle(stream))
    }

    /// Only for a stream from [`Self::create_stream`].
    pub(crate) fn destroy_stream(&self, stream: StreamHandle) {
        // SAFETY: the stream is ours, and its one owner is giving it up.
        let _ = unsafe { self.symbols.cuStreamDestroy_v2(stream) };
    }

    /// Shows `read` the kernel's name, which dies with its module.
    pub(crate) fn function_name<T>(
        &self,
        function: FunctionHandle,
        read: impl FnOnce(&CStr) -> Option<T>,
    ) -> Option<T> {
        let mut name = std::ptr::null();
        // SAFETY: the function is alive, and so is the C string that the driver keeps for it.
        let name = unsafe {
            self.symbols.cuFuncGetName(&mut name, function).ok()?;
            (!name.is_null()).then(|| CStr::from_ptr(name))?
        };
        read(name)
    }
}

/// Proof that this thread is in relaxed capture mode.
pub(crate) struct Relaxed<'a> {
    driver: &'a Driver,
    mode: c_int,
}

impl Drop for Relaxed<'_> {
    fn drop(&mut self) {
        // SAFETY: it swaps one integer.
        let _ = unsafe { self.driver.symbols.cuThreadExchangeStreamCaptureMode(&mut self.mode) };
    }
}

/// Reads a string that the driver writes into a buffer.
pub(super) fn text(
    write: impl FnOnce(*mut c_char, c_int) -> Result<(), CudaError>,
) -> Result<String, CudaError> {
    let mut buffer = [0u8; 256];
    write(buffer.as_mut_ptr().cast(), 255)?;
    let text = CStr::from_bytes_until_nul(&buffer).unwrap_or_default();
    Ok(text.to_string_lossy().into_owned())
}
