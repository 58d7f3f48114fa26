//! Facts about a device, and a way to empty its cache.

use std::ffi::c_int;

use super::driver::text;
use super::{CudaError, Driver, StreamHandle};
use crate::model::reading::Card;

impl Driver {
    /// Of those that the process can see.
    pub(crate) fn device_count(&self) -> Result<u32, CudaError> {
        let mut count = 0;
        // SAFETY: it writes one integer.
        unsafe { self.symbols.cuDeviceGetCount(&mut count) }?;
        Ok(count.unsigned_abs())
    }

    /// Unlike the ordinal, this does not depend on `CUDA_VISIBLE_DEVICES`.
    pub(crate) fn pci_bus_id(&self, device: u32) -> Result<String, CudaError> {
        // SAFETY: it writes at most `length` bytes.
        text(|id, length| unsafe { self.symbols.cuDeviceGetPCIBusId(id, length, device as c_int) })
    }

    pub(crate) fn multiprocessors(&self, device: u32) -> Result<u32, CudaError> {
        const MULTIPROCESSOR_COUNT: u32 = 16;
        self.attribute(device, MULTIPROCESSOR_COUNT).map(|count| count.max(1))
    }

    /// A call that takes next to no time, and needs a context.
    pub(crate) fn do_little(&self) -> Result<(), CudaError> {
        // SAFETY: it writes one integer.
        unsafe { self.symbols.cuCtxGetCacheConfig(&mut 0) }
    }

    pub(crate) fn card(&self, device: u32) -> Result<Card, CudaError> {
        const MEMORY_CLOCK_KHZ: u32 = 36;
        const BUS_BITS: u32 = 37;
        const INTEGRATED: u32 = 18;
        let name = self.device_name(device)?;
        let [clock, bus, integrated] = [MEMORY_CLOCK_KHZ, BUS_BITS, INTEGRATED]
            .map(|attribute| u64::from(self.attribute(device, attribute).unwrap_or(0)));
        // These give the figures of memory that they have only a share of.
        let is_shared = integrated != 0 || name.contains("MIG");
        // It moves data on both edges of the clock.
        let peak_bandwidth = if is_shared { 0 } else { (2 * clock * 1000).saturating_mul(bus / 8) };
        Ok(Card {
            uuid: self.uuid(device, name.contains("MIG")).unwrap_or_default(),
            name,
            multiprocessors: self.multiprocessors(device).unwrap_or(0),
            peak_bandwidth,
        })
    }

    /// As NVIDIA's tools write it.
    fn uuid(&self, device: u32, is_slice: bool) -> Result<String, CudaError> {
        let mut bytes = [0; 16];
        // SAFETY: it writes 16 bytes.
        unsafe { self.symbols.cuDeviceGetUuid_v2(&mut bytes, device as c_int) }?;
        let hex = format!("{:032x}", u128::from_be_bytes(bytes));
        let groups = [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]];
        Ok(format!("{}-{}", if is_slice { "MIG" } else { "GPU" }, groups.join("-")))
    }

    pub(super) fn attribute(&self, device: u32, attribute: u32) -> Result<u32, CudaError> {
        let mut value = 0;
        // SAFETY: it writes one integer.
        unsafe { self.symbols.cuDeviceGetAttribute(&mut value, attribute, device as c_int) }?;
        Ok(value.unsigned_abs())
    }
}

/// A buffer in the current context that is too large for the L2 cache.
pub(crate) struct CacheFlusher<'a> {
    driver: &'a Driver,
    address: u64,
    bytes: usize,
}

impl<'a> CacheFlusher<'a> {
    pub(crate) fn new(driver: &'a Driver, device: u32) -> Result<Self, CudaError> {
        const L2_CACHE_SIZE: u32 = 38;
        // Twice the size, because the cache does not always evict its oldest line.
        let bytes = 2 * driver.attribute(device, L2_CACHE_SIZE)?.max(1) as usize;
        let mut address = 0;
        // SAFETY: it writes one address.
        unsafe { driver.symbols.cuMemAlloc_v2(&mut address, bytes) }?;
        Ok(Self { driver, address, bytes })
    }

    /// Enqueues a fill of the buffer, which pushes everything else out of the cache.
    pub(crate) fn flush(&self, stream: StreamHandle) -> Result<(), CudaError> {
        // SAFETY: the stream is alive, and the buffer is ours and of that length.
        unsafe { self.driver.symbols.cuMemsetD8Async(self.address, 0, self.bytes, stream) }
    }
}

impl Drop for CacheFlusher<'_> {
    fn drop(&mut self) {
        // SAFETY: the buffer is ours, and this call waits for the work that uses it.
        let _ = unsafe { self.driver.symbols.cuMemFree_v2(self.address) };
    }
}
