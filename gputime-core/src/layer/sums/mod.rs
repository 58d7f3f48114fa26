//! The running figures of one row of a report. Its terms are events, or in a merge, other rows.

mod busy;
mod device;
mod host;
mod operation;
mod row;

pub(super) use self::busy::Busy;
pub(super) use self::device::DeviceSums;
pub use self::operation::OpSums;
pub use self::row::RowSums;
