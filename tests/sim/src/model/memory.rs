//! Allocations. Device memory is host memory whose bounds are on record.

use std::collections::BTreeMap;

use super::graph::{Effect, Work};
use super::transfer::{Route, Transfer};
use super::{Deferred, Sim};
use crate::status::{Result, Status, require};
use crate::table::Handle;

/// A `CUdeviceptr`, or a host pointer.
pub(crate) type Address = usize;

pub(crate) const DEVICE_MEMORY: usize = 16 << 30;
const ALIGNMENT: usize = 256;

/// In a graph, allocating and freeing are nodes.
const BOOKKEEPING: Work = Work::new(0, Effect::None);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Place {
    Device,
    Pinned,
}

struct Allocation {
    context: Handle,
    place: Place,
    len: usize,
    /// What `calloc` gave, which the aligned address lies within.
    block: Address,
    /// Nothing has been copied in, so it is all zeros and its pages need never be touched.
    pristine: bool,
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: the block came from `calloc`, and this is its only owner.
        unsafe { libc::free(self.block as *mut _) }
    }
}

#[derive(Default)]
pub(super) struct Memory(BTreeMap<Address, Allocation>);

impl Memory {
    /// Fails unless the transfer's device ranges lie within allocations.
    pub(super) fn check(&mut self, transfer: &Transfer) -> Result {
        let Transfer { route, to, len } = *transfer;
        let mut on_device = |address| self.holding(address, len).is_some();
        let valid = match route {
            Route::HostToDevice(from) => from != 0 && on_device(to),
            Route::DeviceToHost(from) => to != 0 && on_device(from),
            Route::OnDevice(from) | Route::Peer(from) => on_device(from) && on_device(to),
            Route::OnHost(from) => from != 0 && to != 0,
            Route::Fill(_) => on_device(to),
        };
        require(valid, Status::INVALID_VALUE)
    }

    /// Notes a transfer as made, and gives it back unless it would change nothing. Skipping those
    /// keeps the host from spending milliseconds on what the device does in microseconds.
    pub(super) fn commit(&mut self, transfer: Transfer) -> Option<Transfer> {
        let Transfer { route, to, len } = transfer;
        let writes_zeros = match route {
            Route::Fill(byte) => byte == 0,
            Route::OnDevice(from) | Route::Peer(from) => {
                self.holding(from, len).is_some_and(|source| source.pristine)
            }
            Route::HostToDevice(_) | Route::DeviceToHost(_) | Route::OnHost(_) => false,
        };
        match self.holding(to, len) {
            Some(target) if target.pristine && writes_zeros => return None,
            Some(target) => target.pristine = false,
            None => {}
        }
        Some(transfer)
    }

    pub(super) fn is_pageable(&self, address: Address, len: usize) -> bool {
        let before = self.0.range(..=address).next_back();
        before.is_none_or(|(start, allocation)| {
            (address - start).saturating_add(len) > allocation.len
        })
    }

    /// Whether it copies to or from pageable memory.
    pub(super) fn is_staged(&self, Transfer { route, to, len }: Transfer) -> bool {
        match route {
            Route::HostToDevice(from) => self.is_pageable(from, len),
            Route::DeviceToHost(_) => self.is_pageable(to, len),
            _ => false,
        }
    }

    pub(super) fn free_all(&mut self, context: Handle) {
        self.0.retain(|_, allocation| allocation.context != context);
    }

    fn holding(&mut self, address: Address, len: usize) -> Option<&mut Allocation> {
        let (&start, allocation) = self.0.range_mut(..=address).next_back()?;
        ((address - start).checked_add(len)? <= allocation.len).then_some(allocation)
    }

    fn allocate(&mut self, context: Handle, place: Place, len: usize) -> Result<Address> {
        require(len <= DEVICE_MEMORY, Status::OUT_OF_MEMORY)?;
        // SAFETY: `calloc` has no preconditions.
        let block = unsafe { libc::calloc(len + ALIGNMENT, 1) } as Address;
        require(block != 0, Status::OUT_OF_MEMORY)?;
        let address = block.next_multiple_of(ALIGNMENT);
        // The program writes to pinned memory without telling the driver.
        let pristine = place == Place::Device;
        self.0.insert(address, Allocation { context, place, len, block, pristine });
        Ok(address)
    }

    fn owner(&self, address: Address, place: Place) -> Result<Handle> {
        let allocation = self.0.get(&address).filter(|allocation| allocation.place == place);
        Ok(allocation.ok_or(Status::INVALID_VALUE)?.context)
    }
}

impl Sim {
    /// The way that a copy takes when the caller does not say.
    pub(crate) fn route(&mut self, to: Address, from: Address, len: usize) -> Route {
        let on_device =
            |at| self.memory.holding(at, len).is_some_and(|it| it.place == Place::Device);
        match [from, to].map(on_device) {
            [false, false] => Route::OnHost(from),
            [false, true] => Route::HostToDevice(from),
            [true, false] => Route::DeviceToHost(from),
            [true, true] => Route::OnDevice(from),
        }
    }

    pub(crate) fn allocate(&mut self, place: Place, len: usize) -> Result<Address> {
        let context = self.healthy_context()?;
        self.forbid_during_capture()?;
        require(len > 0 || place == Place::Pinned, Status::INVALID_VALUE)?;
        self.memory.allocate(context, place, len)
    }

    pub(crate) fn allocate_managed(&mut self, len: usize) -> Result<Address> {
        let address = self.allocate(Place::Device, len)?;
        if let Some(allocation) = self.memory.holding(address, len) {
            // The program writes to it without telling the driver.
            allocation.pristine = false;
        }
        Ok(address)
    }

    /// Waits for all the context's work, as the real call does.
    pub(crate) fn free(&mut self, place: Place, address: Address) -> Result<Deferred> {
        if address == 0 {
            return Ok(Deferred::default());
        }
        let context = self.memory.owner(address, place)?;
        self.forbid_during_capture()?;
        self.memory.0.remove(&address);
        Ok(self.wait(context, self.contexts[context].free_at).into())
    }

    pub(crate) fn allocate_async(&mut self, len: usize, stream: Handle) -> Result<Address> {
        let stream = self.usable_stream(stream)?;
        if len == 0 {
            return Ok(0);
        }
        if self.streams[stream].capture.is_some() {
            self.capture_work(stream, BOOKKEEPING)?;
        }
        self.memory.allocate(self.streams[stream].context, Place::Device, len)
    }

    pub(crate) fn free_async(&mut self, address: Address, stream: Handle) -> Result {
        let stream = self.usable_stream(stream)?;
        if address == 0 {
            return Ok(());
        }
        self.memory.owner(address, Place::Device)?;
        if self.streams[stream].capture.is_some() {
            // Every replay needs the memory, so it stays until its context goes.
            return self.capture_work(stream, BOOKKEEPING);
        }
        self.memory.0.remove(&address);
        Ok(())
    }

    pub(crate) fn free_memory(&mut self) -> Result<usize> {
        let context = self.healthy_context()?;
        let device = self.contexts[context].device;
        let here = self.memory.0.values().filter(|allocation| {
            allocation.place == Place::Device && self.contexts[allocation.context].device == device
        });
        Ok(DEVICE_MEMORY.saturating_sub(here.map(|allocation| allocation.len).sum()))
    }
}
