//! Adds the events up into a report. It knows nothing but the events.

mod aggregator;
mod filter;
mod handle;
mod idle;
mod rows;
mod sample;
mod sums;
mod tally;
mod waits;

pub use self::aggregator::Aggregator;
pub(crate) use self::filter::only_ours;
#[cfg(feature = "nvtx")]
pub(crate) use self::filter::only_ours_with_spans;
pub use self::handle::Handle;
pub(crate) use self::handle::layer;
