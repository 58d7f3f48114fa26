//! Which kinds of record are asked for.
//!
//! Under CUPTI 13.0 to 13.2, a graph that is first launched after records of peer copies have ever been
//! on is slow for good. So those are left off for as long as no such copy can be made.

use super::records::{CONCURRENT_KERNEL, MEMCPY, MEMSET, PEER_MEMCPY};

/// Whether the process can reach memory that is not its one primary context's.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Peers {
    #[default]
    Unknown,
    None,
    Possible,
}

impl Peers {
    /// Whether a call of this driver function makes them possible.
    pub(super) fn come_with(function: &str) -> bool {
        ["cuCtxCreate", "cuGreenCtxCreate", "cuIpcOpenMem", "Import", "MemcpyPeer", "3DPeer"]
            .iter()
            .any(|part| function.contains(part))
    }

    /// Records of whole graphs are not among them: once on, those must stay on.
    pub(super) fn kinds(&mut self) -> &'static [u32] {
        if *self == Self::None {
            return &[CONCURRENT_KERNEL, MEMCPY, MEMSET];
        }
        *self = Self::Possible;
        &[CONCURRENT_KERNEL, MEMCPY, PEER_MEMCPY, MEMSET]
    }
}
