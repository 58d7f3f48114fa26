//! The events engine: a pair of CUDA events round each operation.

mod calibrate;
mod clock;
mod context;
mod correct;
mod crowd;
mod history;
mod lease;
mod neighbours;
mod pool;
mod reader;
mod seats;
mod sharing;
mod stopwatch;
mod underway;

pub(super) use self::calibrate::calibrate;
pub(crate) use self::context::{any_context, release_contexts, trim_pools};
pub(crate) use self::neighbours::Load;
pub(crate) use self::reader::Reader;
pub(crate) use self::sharing::in_region;
pub(crate) use self::stopwatch::{Pair, Shape, Stopped, Stopwatch};
