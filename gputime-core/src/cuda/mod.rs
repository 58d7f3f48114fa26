//! Bindings to the CUDA driver, to CUPTI and to cudarc's unsafe traits. What they offer is safe.

#[cfg(feature = "cudarc")]
pub(crate) mod cudarc;
pub(crate) mod cupti;
mod device;
mod driver;
mod event;
mod handles;
mod load;
mod module;
mod stream;
mod survey;
mod symbols;

pub(crate) use self::device::CacheFlusher;
pub(crate) use self::driver::{Current, Driver, Relaxed};
pub(crate) use self::event::{OwnedEvents, Progress};
pub(crate) use self::handles::{
    ContextHandle, CudaError, EventHandle, FunctionHandle, StreamHandle,
};
pub(crate) use self::load::{driver, is_initialised, status};
pub(crate) use self::module::Spin;
pub use self::stream::{AsStream, RawStream, Streams};
pub(crate) use self::stream::{BufferWatcher, HeldStream, KeepAlive, Memory};
pub use self::survey::{DeviceFacts, Survey};
