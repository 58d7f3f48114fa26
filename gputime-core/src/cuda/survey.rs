//! What a program would find on this machine, for `gputime doctor`.

use std::error::Error;
use std::ffi::{CStr, c_int};

use libloading::Library;

use super::{CudaError, Driver, load};
use crate::model::schema::DriverStatus;
use crate::sys;

/// The machine's driver. Each error is in the driver's own words.
pub struct Survey {
    /// The driver's file. On Linux, its name ends in the number of the release.
    pub place: String,
    /// It is the toolkit's stub.
    pub is_stub: bool,
    /// The newest CUDA that it supports, as 12040 for 12.4.
    pub version: Result<u32, String>,
    /// An error if the driver does not start.
    pub devices: Result<Vec<Result<DeviceFacts, String>>, String>,
}

/// One GPU.
pub struct DeviceFacts {
    /// Its name.
    pub name: String,
    /// Its memory.
    pub bytes: usize,
    /// Its compute capability, major and minor.
    pub capability: (u32, u32),
}

impl Survey {
    /// Loads the driver as cudarc would, so that a stub which shadows it shows, and starts it.
    ///
    /// # Errors
    ///
    /// Says why there is no driver to load.
    pub fn take() -> Result<Self, String> {
        let mut why = String::new();
        for name in sys::DRIVER_NAMES {
            // SAFETY: this is the library that any CUDA program on this machine would load.
            match unsafe { Library::new(*name) } {
                Ok(library) => {
                    std::mem::forget(library);
                    break;
                }
                Err(error) => why = error.source().unwrap_or(&error).to_string(),
            }
        }
        let is_stub = load::status() == DriverStatus::Stub;
        let (driver, _) = load::FOUND.get().ok_or(why)?;
        let file = load::function("cuInit").and_then(|function| sys::file_of(function));
        let mut version = 0;
        // SAFETY: each call takes or writes one integer.
        let (has_version, started) = unsafe {
            let symbols = &driver.symbols;
            let has_version = symbols.cuDriverGetVersion(&mut version);
            (has_version, symbols.cuInit(0).and_then(|()| driver.device_count()))
        };
        let words = |error| driver.describe(error);
        let facts = |device| driver.facts(device).map_err(words);
        Ok(Self {
            place: file.map_or(sys::DRIVER_NAMES[0].into(), |file| file.display().to_string()),
            is_stub: is_stub || started == Err(CudaError::STUB_LIBRARY),
            version: has_version.map(|()| version.unsigned_abs()).map_err(words),
            devices: match started {
                Ok(count) => Ok((0..count).map(facts).collect()),
                Err(CudaError::NO_DEVICE) => Ok(Vec::new()),
                Err(error) => Err(words(error)),
            },
        })
    }
}

impl Driver {
    fn facts(&self, device: u32) -> Result<DeviceFacts, CudaError> {
        const CAPABILITY: (u32, u32) = (75, 76);
        let mut bytes = 0;
        // SAFETY: it writes one integer.
        unsafe { self.symbols.cuDeviceTotalMem_v2(&mut bytes, device as c_int) }?;
        let capability =
            (self.attribute(device, CAPABILITY.0)?, self.attribute(device, CAPABILITY.1)?);
        Ok(DeviceFacts { name: self.device_name(device)?, bytes, capability })
    }

    fn describe(&self, CudaError(code): CudaError) -> String {
        let mut text = std::ptr::null();
        // SAFETY: it writes one pointer, which is null or to a static C string.
        unsafe {
            match self.symbols.cuGetErrorString(code, &mut text) {
                Ok(()) if !text.is_null() => {
                    format!("{} (error {code})", CStr::from_ptr(text).to_string_lossy())
                }
                _ => format!("error {code}"),
            }
        }
    }
}
