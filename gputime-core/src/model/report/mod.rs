//! The report: plain data, and the ways to show it.

mod cost;
mod cost_notes;
mod distribution;
mod file;
mod findings;
mod host;
mod kernel_name;
mod label;
mod marks;
mod memory;
mod model;
mod notes;
mod operation;
mod order;
mod run;
mod slow;
mod table;
mod unseen;
mod verdict;

pub use self::cost::{Overhead, Windows};
pub use self::distribution::{Distribution, Recorder};
pub use self::file::ReadError;
pub use self::findings::findings;
pub use self::host::HostParts;
pub use self::label::Labels;
pub use self::marks::Marks;
pub use self::memory::Memory;
pub use self::model::{Device, FirstCall, Idle, Report, Row, UntimedThreads};
pub use self::notes::notes;
pub use self::operation::{Operation, Shape};
pub use self::run::Run;
pub use self::slow::{CallPart, SlowCall};
pub use self::table::{Table, branches, headline, shares};
pub use self::unseen::unseen_work;
pub(crate) use self::verdict::LAUNCH_GAP_NS;
pub use self::verdict::{Limit, Shares, Verdict};

/// The version of the saved format.
pub const VERSION: u32 = 1;
/// The row of the work that no timed function enqueued.
pub const UNTIMED: &str = "(untimed)";
