//! What an engine sees of device memory.

use super::schema::Blind;
use crate::base::Nanos;

/// Something that has just happened to the process's device memory.
#[derive(Clone, Copy)]
pub(crate) enum MemoryNews {
    /// A call that asked for so many bytes has returned.
    Asked { device: u32, bytes: u64, answer: Answer },
    /// By a call that began at that time.
    Freed { address: u64, began: Nanos },
    /// The context with this handle is being destroyed, and its memory with it.
    ContextEnds(usize),
}

#[derive(Clone, Copy)]
pub(crate) enum Answer {
    /// Memory from a pool outlives any context, and so has none.
    Given { address: u64, context: Option<usize> },
    /// There may be memory, but it cannot be followed.
    Hidden(Blind),
    /// The device has no room.
    Refused,
}
