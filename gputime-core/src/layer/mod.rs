//! Adds the events up into a report. It knows nothing but the events.

mod aggregator;
mod filter;
mod idle;
mod rows;
mod sample;
mod sums;
mod tally;
mod totals;
mod waits;

pub use self::aggregator::Aggregator;
#[cfg(feature = "nvtx")]
pub(crate) use self::filter::is_ours;
pub(crate) use self::filter::only_ours;
pub use self::sums::{OpSums, RowSums};
pub use self::tally::RangeSum;
pub(crate) use self::totals::Totals;
