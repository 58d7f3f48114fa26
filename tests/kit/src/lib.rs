//! What gputime's tests and examples share: a driver, real or simulated, and kernels to launch.
//!
//! Call [`Gpu::new`] or [`load_driver`] before anything else touches cudarc. Where the driver is
//! the simulator, `GPUTIME_CUPTI` is set to it too.

mod control;
mod driver;
mod gpu;
mod graph;
pub mod sim;

pub use control::Control;
pub use driver::{Driver, load_driver};
pub use gpu::{Gpu, ONE_THREAD, enqueue_spin};
pub use graph::{Executable, Graph};

/// The memory that this process has resident.
pub fn resident_bytes() -> u64 {
    memory_stats::memory_stats().expect("the system gives it").physical_mem as u64
}
