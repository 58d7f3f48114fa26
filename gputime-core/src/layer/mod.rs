//! Adds the events up into a report. It knows nothing but the events.

mod aggregator;
mod costs;
mod holdings;
mod idle;
mod open;
mod operations;
mod rows;
mod running;
mod sample;
mod slowest;
mod sums;
mod tally;
mod threads;
mod totals;
mod waits;
mod windows;

pub use self::aggregator::Aggregator;
#[cfg(any(feature = "metrics", feature = "prometheus"))]
pub(crate) use self::open::OpenCalls;
pub use self::sums::{OpSums, RowSums};
pub use self::tally::RangeSum;
pub(crate) use self::totals::Totals;
