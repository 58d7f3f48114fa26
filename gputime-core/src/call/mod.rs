//! The caller's side of a timed call. Nothing here waits for the GPU or for the collector.

mod admission;
mod entry;
mod frame;
mod future;
mod group;
mod guard;
mod handle;
#[cfg_attr(not(feature = "cudarc"), allow(dead_code))]
mod op;
mod region;
mod spares;
mod stack;
mod submit;
mod traced;

pub use self::entry::{Entry, wanted};
pub use self::future::Timed;
pub use self::group::field;
pub use self::guard::{CallGuard, enter, within};
pub use self::handle::CallHandle;
#[cfg(feature = "cudarc")]
pub(crate) use self::op::may_time;
pub use self::op::{Op, OpSite, Wait};
pub(crate) use self::traced::choose_engine;
