//! The caller's side of a timed call. It only pushes to the queue, and waits for nobody.
//!
//! An [`Entry`] is what the attribute knows. It becomes a frame on its thread's stack, for as long as
//! a guard lives or a future is being polled. Operations go to the innermost frame. When a frame
//! ends, its record says how many operations and callees the collector is to wait for.
//!
//! A *visit* is a frame that works for another frame's call, perhaps on another thread.

mod admission;
mod course;
mod dormant;
mod draw;
mod entry;
mod frame;
mod future;
mod group;
mod guard;
mod handle;
mod holder;
mod job;
mod laps;
mod local;
mod long;
mod noted;
mod observer;
mod op;
mod region;
mod spares;
mod stack;
#[cfg(test)]
pub(crate) mod tests;
mod watch;
mod window;

pub(crate) use self::admission::{is_admitted, is_collector, mark_collector, wanted, wanted_as};
pub(crate) use self::dormant::{note_entry, passes_exit};
pub use self::entry::Entry;
pub use self::frame::Lineage;
pub use self::future::Timed;
pub(crate) use self::group::group_among;
pub use self::guard::{CallGuard, enter};
pub use self::handle::{CallHandle, HandleGuard};
pub use self::job::{JobGuard, job, offer_jobs};
pub(crate) use self::laps::{begin_lap, lap};
pub(crate) use self::local::untimed;
pub use self::noted::{Noted, Overheard};
pub use self::op::{Op, OpSite, Wait};
pub(crate) use self::op::{may_time, wants_stand_in};
pub(crate) use self::watch::Watched;
