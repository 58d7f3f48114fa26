//! The one kernel that gputime launches itself, for calibration.

use std::ffi::{CStr, c_void};
use std::ptr::null_mut;

use super::{CudaError, Driver, FunctionHandle, StreamHandle};

const PTX: &CStr = c"
.version 6.0
.target sm_50
.address_size 64
.visible .entry spin_gputime(.param .u64 ns) {
    .reg .pred %more;
    .reg .u64 %limit, %start, %spent;
    ld.param.u64 %limit, [ns];
    mov.u64 %start, %globaltimer;
again:
    mov.u64 %spent, %globaltimer;
    sub.u64 %spent, %spent, %start;
    setp.lt.u64 %more, %spent, %limit;
    @%more bra again;
    ret;
}";

/// A one-thread kernel that waits for a given time, loaded into the current context.
pub(crate) struct Spin<'a> {
    driver: &'a Driver,
    module: *mut c_void,
    function: FunctionHandle,
}

impl<'a> Spin<'a> {
    pub(crate) fn load(driver: &'a Driver) -> Result<Self, CudaError> {
        let mut module = null_mut();
        // SAFETY: the image is a C string.
        unsafe { driver.symbols.cuModuleLoadData(&mut module, PTX.as_ptr()) }?;
        let mut spin = Self { driver, module, function: FunctionHandle(null_mut()) };
        let name = c"spin_gputime".as_ptr();
        // SAFETY: the module was just loaded.
        unsafe { driver.symbols.cuModuleGetFunction(&mut spin.function.0, module, name) }?;
        Ok(spin)
    }

    pub(crate) fn launch(&self, stream: StreamHandle, mut ns: u64) -> Result<(), CudaError> {
        let mut parameters = [(&raw mut ns).cast()];
        let symbols = &self.driver.symbols;
        // SAFETY: the kernel takes one `u64` and touches no memory.
        unsafe {
            symbols.cuLaunchKernel(
                self.function,
                1,
                1,
                1,
                1,
                1,
                1,
                0,
                stream,
                parameters.as_mut_ptr(),
                null_mut(),
            )
        }
    }
}

impl Drop for Spin<'_> {
    fn drop(&mut self) {
        // Another thread may be capturing in global mode.
        let _relaxed = self.driver.relax_capture_mode();
        // SAFETY: the module is ours, and its function goes with it.
        let _ = unsafe { self.driver.symbols.cuModuleUnload(self.module) };
    }
}
