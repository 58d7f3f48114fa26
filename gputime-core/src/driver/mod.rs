//! Bindings to the CUDA driver, CUPTI and the operating system. All `unsafe` calls are here.

mod cuda;
#[cfg(feature = "cudarc")]
pub(crate) mod cudarc;
pub(crate) mod cupti;
mod device;
mod handles;
mod load;
mod module;
pub(crate) mod os;
pub(crate) mod process;
pub(crate) mod spawn;
mod stream;
mod ticks;

pub(crate) use self::cuda::{Current, Driver, Progress, Relaxed};
pub(crate) use self::device::CacheFlusher;
pub(crate) use self::handles::{
    ContextHandle, CudaError, EventHandle, FunctionHandle, StreamHandle,
};
pub(crate) use self::load::{driver, is_initialised, status};
pub(crate) use self::module::Spin;
pub use self::stream::{AsStream, RawStream, Streams};
pub(crate) use self::stream::{HeldStream, KeepAlive};
