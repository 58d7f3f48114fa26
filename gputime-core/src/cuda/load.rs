//! Finds the driver that the program has loaded. We load one ourselves only where CUPTI would.

use std::sync::OnceLock;

use libloading::Library;

use super::CudaError;
use super::driver::{Driver, Pointer, Symbols};
use crate::base::warn_once;
use crate::model::schema::DriverStatus;
use crate::sys;

pub(super) static FOUND: OnceLock<(Driver, DriverStatus)> = OnceLock::new();

/// The driver, if the program has loaded a working one and may still call it.
pub(crate) fn driver() -> Option<&'static Driver> {
    if !sys::may_call_driver() {
        return None;
    }
    let (driver, status) = FOUND.get().or_else(find)?;
    (*status != DriverStatus::Stub).then_some(driver)
}

pub(crate) fn status() -> DriverStatus {
    let found = FOUND.get().or_else(|| sys::may_call_driver().then(find)?);
    found.map_or(DriverStatus::Missing, |(_, status)| *status)
}

/// Loads the machine's driver, unless the program has loaded one. It is not initialised.
pub(super) fn load_installed() -> DriverStatus {
    if status() == DriverStatus::Missing {
        // SAFETY: this is the library that any CUDA program on this machine would load.
        std::mem::forget(sys::DRIVER_NAMES.last().map(|name| unsafe { Library::new(*name) }));
    }
    status()
}

/// Whether the program has called `cuInit`, and so may have a context.
pub(crate) fn is_initialised() -> bool {
    let mut context = std::ptr::null_mut();
    // SAFETY: it writes one handle, or fails.
    driver().is_some_and(|driver| unsafe { driver.symbols.cuCtxGetCurrent(&mut context) }.is_ok())
}

fn library() -> Option<Library> {
    sys::DRIVER_NAMES.iter().find_map(|name| sys::loaded_library(name))
}

/// The address of one of the driver's functions, if it has it.
pub(super) fn function(name: &str) -> Option<Pointer> {
    let library = library()?;
    // SAFETY: the address is not called.
    unsafe { library.get::<Pointer>(name) }.ok().map(|symbol| *symbol)
}

/// A miss is not remembered, because the program may load the driver later.
#[cold]
fn find() -> Option<&'static (Driver, DriverStatus)> {
    let library = library()?;
    Some(FOUND.get_or_init(|| {
        let (symbols, _) = Symbols::find(Box::leak(Box::new(library)));
        let mut version = 0;
        // SAFETY: it writes one integer, and may be called before `cuInit`.
        let status = match unsafe { symbols.cuDriverGetVersion(&mut version) } {
            Err(CudaError::STUB_LIBRARY) => DriverStatus::Stub,
            Ok(()) if version < 12_000 => DriverStatus::Old,
            _ => DriverStatus::Ready,
        };
        if status == DriverStatus::Old {
            warn_once!(
                "this driver is older than CUDA 12.0: kernels are named by source text, and a \
                 device reset cannot be detected, so flush before one"
            );
        }
        (Driver { symbols }, status)
    }))
}
