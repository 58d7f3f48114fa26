//! The model that the example times, and that the benchmarks measure gputime's cost on.

mod session;
mod weights;

pub use self::session::{Mode, Session};
