//! The report: plain data, and the ways to show it.

mod cost;
mod cost_notes;
mod distribution;
mod file;
mod findings;
mod kernel_name;
mod label;
mod marks;
mod model;
mod notes;
mod order;
mod table;
mod unseen;

pub use self::cost::{Overhead, Windows};
pub use self::distribution::{Distribution, Recorder};
pub use self::file::ReadError;
pub use self::label::Labels;
pub use self::marks::Marks;
pub use self::model::{Device, FirstCall, Idle, Operation, Report, Row, UntimedThreads};
pub use self::table::{Table, headline};
pub use self::unseen::unseen_work;

/// The version of the saved format.
pub const VERSION: u32 = 1;
/// The row of the work that no timed function enqueued.
pub(crate) const UNTIMED: &str = "(untimed)";
