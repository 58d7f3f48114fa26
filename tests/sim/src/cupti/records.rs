//! Activity records, laid out as in cupti_activity.h.

use crate::clock::Nanos;
use crate::model::{Route, Shape, Transfer};
use crate::table::Handle;

const MEMCPY: u32 = 1;
const MEMSET: u32 = 2;
pub(crate) const CONCURRENT_KERNEL: u32 = 10;
pub(super) const PEER_MEMCPY: u32 = 22;
pub(crate) const GRAPH_TRACE: u32 = 51;

/// What a record is of.
#[derive(Clone, Copy)]
pub(crate) enum Subject {
    /// `name` is the address of a C string.
    Kernel {
        name: usize,
        shape: Shape,
    },
    /// With whether the host's end of it is pageable.
    Transfer(Transfer, bool),
    Graph,
}

#[derive(Clone, Copy)]
pub(crate) struct Record {
    pub(crate) subject: Subject,
    pub(crate) correlation: u32,
    /// With its id, because a primary context keeps its handle through a reset.
    pub(crate) context: (Handle, u64),
    pub(crate) device: u32,
    pub(crate) stream: u32,
    /// Of the graph that it is a node of, or 0.
    pub(crate) graph: u32,
    pub(crate) node: u64,
    pub(crate) start: Nanos,
    pub(crate) end: Nanos,
}

/// `None` for a kind that is not simulated.
pub(super) fn size_of_kind(kind: u32) -> Option<usize> {
    match kind {
        CONCURRENT_KERNEL => Some(216),
        MEMCPY | MEMSET | PEER_MEMCPY => Some(96),
        GRAPH_TRACE => Some(56),
        _ => None,
    }
}

impl Record {
    pub(super) fn kind(&self) -> u32 {
        match self.subject {
            Subject::Kernel { .. } => CONCURRENT_KERNEL,
            Subject::Transfer(Transfer { route: Route::Fill(_), .. }, _) => MEMSET,
            Subject::Transfer(Transfer { route: Route::Peer(_), .. }, _) => PEER_MEMCPY,
            Subject::Transfer(..) => MEMCPY,
            Subject::Graph => GRAPH_TRACE,
        }
    }

    pub(super) fn size(&self) -> usize {
        size_of_kind(self.kind()).unwrap_or_default()
    }

    /// Writes the record over `bytes`, with these times for its start and end.
    pub(super) fn write(&self, bytes: &mut [u8], times: [u64; 2]) {
        let mut put = |at: usize, value: &[u8]| bytes[at..][..value.len()].copy_from_slice(value);
        let kind = self.kind();
        let [start, device, stream, correlation] = match kind {
            CONCURRENT_KERNEL => [16, 40, 48, 92],
            GRAPH_TRACE => [8, 24, 36, 4],
            PEER_MEMCPY => [16, 32, 40, 60],
            _ => [16, 32, 40, 44],
        };
        put(0, &kind.to_ne_bytes());
        put(start, times.map(u64::to_ne_bytes).as_flattened());
        put(device, &self.device.to_ne_bytes());
        put(stream, &self.stream.to_ne_bytes());
        put(correlation, &self.correlation.to_ne_bytes());
        match self.subject {
            Subject::Kernel { name, shape } => {
                put(52, shape.grid.map(u32::to_ne_bytes).as_flattened());
                put(64, shape.block.map(u32::to_ne_bytes).as_flattened());
                put(104, &name.to_ne_bytes());
                put(144, &self.node.to_ne_bytes());
                put(156, &self.graph.to_ne_bytes());
            }
            Subject::Transfer(Transfer { route, len, .. }, is_pageable) => {
                let direction = match route {
                    Route::Fill(byte) => byte,
                    Route::HostToDevice(_) => 1,
                    Route::DeviceToHost(_) => 2,
                    Route::OnDevice(_) => 8,
                    Route::OnHost(_) => 9,
                    Route::Peer(_) => 10,
                };
                // The sorts of memory at each end: pageable, pinned or the device's.
                let (host, device) = (if is_pageable { 1 } else { 2 }, 3);
                let [from, to] = match route {
                    Route::HostToDevice(_) => [host, device],
                    Route::DeviceToHost(_) => [device, host],
                    _ => [device, device],
                };
                put(4, &[direction, from, to]);
                put(8, &len.to_ne_bytes());
                let node = if kind == PEER_MEMCPY { 72 } else { 64 };
                put(node, &self.node.to_ne_bytes());
                put(node + 8, &self.graph.to_ne_bytes());
            }
            Subject::Graph => put(28, &self.graph.to_ne_bytes()),
        }
    }
}
