//! Adds the events up into a report. It knows nothing but the events.

mod aggregator;
mod costs;
mod holdings;
mod idle;
mod operations;
mod rows;
mod sample;
mod sums;
mod tally;
mod threads;
mod totals;
mod waits;
mod windows;

pub use self::aggregator::Aggregator;
pub use self::sums::{OpSums, RowSums};
pub use self::tally::RangeSum;
pub(crate) use self::totals::Totals;
