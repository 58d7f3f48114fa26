//! Copies and memsets: how long they take, and when they block.
//!
//! The bytes move when the call is made. Work can only depend on work queued before it, so a
//! correctly synchronised program cannot tell.

use super::graph::{Effect, Work};
use super::{Address, Deferred, Sim};
use crate::clock::Nanos;
use crate::status::Result;
use crate::table::Handle;

const SETUP: Nanos = 2_000;
const BUS_BYTES_PER_NS: u64 = 25;
const DEVICE_BYTES_PER_NS: u64 = 1_000;
/// The driver takes a private copy of pageable memory up to this size, and returns at once.
const STAGED_BYTES: usize = 64 << 10;

/// Where the bytes come from, and by what way.
#[derive(Clone, Copy)]
pub(crate) enum Route {
    HostToDevice(Address),
    DeviceToHost(Address),
    OnDevice(Address),
    OnHost(Address),
    Peer(Address),
    Fill(u8),
}

#[derive(Clone, Copy)]
pub(crate) struct Transfer {
    pub(crate) route: Route,
    pub(crate) to: Address,
    pub(crate) len: usize,
}

impl Transfer {
    /// # Safety
    /// Both ranges must be allocated, and no other thread may be using them.
    pub(crate) unsafe fn run(&self) {
        let to = self.to as *mut u8;
        match self.route {
            // SAFETY: the caller vouches for the range.
            Route::Fill(byte) => unsafe { to.write_bytes(byte, self.len) },
            Route::HostToDevice(from)
            | Route::DeviceToHost(from)
            | Route::OnDevice(from)
            | Route::OnHost(from)
            | Route::Peer(from) => {
                // SAFETY: the caller vouches for both ranges, and `copy_from` lets them overlap.
                unsafe { to.copy_from(from as *const u8, self.len) }
            }
        }
    }

    fn duration(&self) -> Nanos {
        let bytes_per_ns = match self.route {
            Route::OnDevice(_) | Route::Fill(_) => DEVICE_BYTES_PER_NS,
            _ => BUS_BYTES_PER_NS,
        };
        SETUP + self.len as u64 / bytes_per_ns
    }
}

impl Sim {
    /// No stream means the synchronous form of the call, which uses the legacy stream.
    pub(crate) fn transfer(
        &mut self,
        transfer: Transfer,
        stream: Option<Handle>,
    ) -> Result<Deferred> {
        let synchronous = stream.is_none();
        let stream = self.usable_stream(stream.unwrap_or(Handle::NULL))?;
        let Transfer { route, to, len } = transfer;
        if len == 0 {
            return Ok(Deferred::default());
        }
        self.memory.check(&transfer)?;
        let blocks = match route {
            Route::HostToDevice(from) => {
                synchronous || (len > STAGED_BYTES && self.memory.is_pageable(from, len))
            }
            Route::OnHost(_) => true,
            Route::DeviceToHost(_) => synchronous || self.memory.is_pageable(to, len),
            Route::OnDevice(_) | Route::Peer(_) | Route::Fill(_) => false,
        };
        let work = Work::new(transfer.duration(), Effect::Transfer(transfer));
        let Some(end) = self.submit(stream, work)? else {
            return Ok(Deferred::default());
        };
        Ok(Deferred {
            transfers: Vec::from_iter(self.memory.commit(transfer)),
            stall: 0,
            wait: blocks.then(|| self.wait(self.streams[stream].context, end)),
        })
    }
}
