//! Allocations, copies and memsets.

use super::{Out, call};
use crate::model::{Address, DEVICE_MEMORY, Place, Route, Transfer};
use crate::status::Status;
use crate::table::Handle;

/// A size or an address, as CUPTI's callbacks see it.
fn word(value: usize) -> Handle {
    Handle(value as u64)
}

#[unsafe(no_mangle)]
extern "C" fn cuMemGetInfo_v2(free: Out<usize>, total: Out<usize>) -> Status {
    call!(cuMemGetInfo_v2, |sim| {
        free.set(sim.free_memory()?)?;
        total.set(DEVICE_MEMORY)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemAlloc_v2(mut address: Out<Address>, len: usize) -> Status {
    call!(cuMemAlloc_v2, shows = [address.address(), word(len)], |sim| address
        .set(sim.allocate(Place::Device, len)?))
}

/// Device memory is host memory here, so the host can reach all of it.
#[unsafe(no_mangle)]
extern "C" fn cuMemAllocManaged(mut address: Out<Address>, len: usize, _flags: u32) -> Status {
    call!(cuMemAllocManaged, shows = [address.address(), word(len)], |sim| address
        .set(sim.allocate_managed(len)?))
}

#[unsafe(no_mangle)]
extern "C" fn cuMemFree_v2(address: Address) -> Status {
    call!(cuMemFree_v2, shows = [word(address), Handle::NULL], |sim| sim
        .free(Place::Device, address))
}

#[unsafe(no_mangle)]
extern "C" fn cuMemAllocAsync(mut address: Out<Address>, len: usize, stream: Handle) -> Status {
    call!(cuMemAllocAsync, shows = [address.address(), word(len)], |sim| address
        .set(sim.allocate_async(len, stream)?))
}

#[unsafe(no_mangle)]
extern "C" fn cuMemFreeAsync(address: Address, stream: Handle) -> Status {
    call!(cuMemFreeAsync, shows = [word(address), stream], |sim| sim.free_async(address, stream))
}

#[unsafe(no_mangle)]
extern "C" fn cuMemHostAlloc(address: Out<Address>, len: usize, _flags: u32) -> Status {
    call!(cuMemHostAlloc, |sim| address.set(sim.allocate(Place::Pinned, len)?))
}

#[unsafe(no_mangle)]
extern "C" fn cuMemAllocHost_v2(address: Out<Address>, len: usize) -> Status {
    call!(cuMemAllocHost_v2, |sim| address.set(sim.allocate(Place::Pinned, len)?))
}

#[unsafe(no_mangle)]
extern "C" fn cuMemFreeHost(address: Address) -> Status {
    call!(cuMemFreeHost, |sim| sim.free(Place::Pinned, address))
}

#[unsafe(no_mangle)]
extern "C" fn cuMemcpyHtoD_v2(to: Address, from: Address, len: usize) -> Status {
    call!(cuMemcpyHtoD_v2, |sim| {
        let route = Route::HostToDevice(from);
        sim.transfer(Transfer { route, to, len }, None)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemcpyHtoDAsync_v2(
    to: Address,
    from: Address,
    len: usize,
    stream: Handle,
) -> Status {
    call!(cuMemcpyHtoDAsync_v2, |sim| {
        let route = Route::HostToDevice(from);
        sim.transfer(Transfer { route, to, len }, Some(stream))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemcpyDtoH_v2(to: Address, from: Address, len: usize) -> Status {
    call!(cuMemcpyDtoH_v2, |sim| {
        let route = Route::DeviceToHost(from);
        sim.transfer(Transfer { route, to, len }, None)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemcpyDtoHAsync_v2(
    to: Address,
    from: Address,
    len: usize,
    stream: Handle,
) -> Status {
    call!(cuMemcpyDtoHAsync_v2, |sim| {
        let route = Route::DeviceToHost(from);
        sim.transfer(Transfer { route, to, len }, Some(stream))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemcpyDtoD_v2(to: Address, from: Address, len: usize) -> Status {
    call!(cuMemcpyDtoD_v2, |sim| {
        let route = Route::OnDevice(from);
        sim.transfer(Transfer { route, to, len }, None)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemcpyDtoDAsync_v2(
    to: Address,
    from: Address,
    len: usize,
    stream: Handle,
) -> Status {
    call!(cuMemcpyDtoDAsync_v2, |sim| {
        let route = Route::OnDevice(from);
        sim.transfer(Transfer { route, to, len }, Some(stream))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemcpyAsync(to: Address, from: Address, len: usize, stream: Handle) -> Status {
    call!(cuMemcpyAsync, |sim| {
        let route = sim.route(to, from, len);
        sim.transfer(Transfer { route, to, len }, Some(stream))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemcpyPeerAsync(
    to: Address,
    to_context: Handle,
    from: Address,
    from_context: Handle,
    len: usize,
    stream: Handle,
) -> Status {
    call!(cuMemcpyPeerAsync, |sim| {
        let same = sim.context_device(to_context)? == sim.context_device(from_context)?;
        let route = if same { Route::OnDevice(from) } else { Route::Peer(from) };
        sim.transfer(Transfer { route, to, len }, Some(stream))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemsetD8_v2(to: Address, byte: u8, len: usize) -> Status {
    call!(cuMemsetD8_v2, |sim| {
        let route = Route::Fill(byte);
        sim.transfer(Transfer { route, to, len }, None)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemsetD8Async(to: Address, byte: u8, len: usize, stream: Handle) -> Status {
    call!(cuMemsetD8Async, |sim| {
        let route = Route::Fill(byte);
        sim.transfer(Transfer { route, to, len }, Some(stream))
    })
}
