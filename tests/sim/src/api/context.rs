//! Contexts.

use std::ffi::c_void;

use super::{Out, call};
use crate::status::Status;
use crate::table::Handle;
use crate::thread;

#[unsafe(no_mangle)]
extern "C" fn cuDevicePrimaryCtxRetain(context: Out<Handle>, device: i32) -> Status {
    call!(cuDevicePrimaryCtxRetain, |sim| context.set(sim.retain_primary(device)?))
}

#[unsafe(no_mangle)]
extern "C" fn cuDevicePrimaryCtxRelease_v2(device: i32) -> Status {
    call!(cuDevicePrimaryCtxRelease_v2, |sim| sim.release_primary(device))
}

#[unsafe(no_mangle)]
extern "C" fn cuDevicePrimaryCtxReset_v2(device: i32) -> Status {
    call!(cuDevicePrimaryCtxReset_v2, |sim| sim.reset_primary(device))
}

#[unsafe(no_mangle)]
extern "C" fn cuDevicePrimaryCtxGetState(device: i32, flags: Out<u32>, active: Out<i32>) -> Status {
    call!(cuDevicePrimaryCtxGetState, |sim| {
        active.set(sim.primary_is_active(device)?.into())?;
        flags.set(0)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxCreate_v2(context: Out<Handle>, _flags: u32, device: i32) -> Status {
    call!(cuCtxCreate_v2, |sim| context.set(sim.create_context(device)?))
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxCreate_v3(
    context: Out<Handle>,
    _affinities: *const c_void,
    _count: i32,
    _flags: u32,
    device: i32,
) -> Status {
    call!(cuCtxCreate_v3, |sim| context.set(sim.create_context(device)?))
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxCreate_v4(
    context: Out<Handle>,
    _parameters: *const c_void,
    _flags: u32,
    device: i32,
) -> Status {
    call!(cuCtxCreate_v4, |sim| context.set(sim.create_context(device)?))
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxDestroy_v2(context: Handle) -> Status {
    call!(cuCtxDestroy_v2, shows = [context, Handle::NULL], |sim| sim.destroy_context(context))
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxGetCurrent(context: Out<Handle>) -> Status {
    call!(cuCtxGetCurrent, |_| context.set(thread::current_context().unwrap_or(Handle::NULL)))
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxGetCacheConfig(config: Out<u32>) -> Status {
    call!(cuCtxGetCacheConfig, |sim| sim.healthy_context().and_then(|_| config.set(0)))
}

/// Replaces the top of the thread's stack; null pops it.
#[unsafe(no_mangle)]
extern "C" fn cuCtxSetCurrent(context: Handle) -> Status {
    call!(cuCtxSetCurrent, |sim| {
        if context == Handle::NULL {
            thread::pop_context();
            return Ok(());
        }
        sim.check_context(context)?;
        thread::pop_context();
        thread::push_context(context)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxPushCurrent_v2(context: Handle) -> Status {
    call!(cuCtxPushCurrent_v2, |sim| {
        sim.check_context(context)?;
        thread::push_context(context)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxPopCurrent_v2(context: Out<Handle>) -> Status {
    call!(cuCtxPopCurrent_v2, |_| {
        let popped = thread::pop_context().ok_or(Status::INVALID_CONTEXT)?;
        // The caller may pass null.
        context.set(popped).or(Ok(()))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxGetId(context: Handle, id: Out<u64>) -> Status {
    call!(cuCtxGetId, |sim| {
        sim.controls.require_version(12_000)?;
        id.set(sim.context_id(context)?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxGetDevice(device: Out<i32>) -> Status {
    call!(cuCtxGetDevice, |sim| device.set(sim.context_device(Handle::NULL)?))
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxGetDevice_v2(device: Out<i32>, context: Handle) -> Status {
    call!(cuCtxGetDevice_v2, |sim| device.set(sim.context_device(context)?))
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxSynchronize() -> Status {
    call!(cuCtxSynchronize, |sim| sim.synchronize_context(Handle::NULL))
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxSynchronize_v2(context: Handle) -> Status {
    call!(cuCtxSynchronize_v2, |sim| sim.synchronize_context(context))
}

/// The flags choose how a sync waits, and here it always sleeps.
#[unsafe(no_mangle)]
extern "C" fn cuCtxSetFlags(_flags: u32) -> Status {
    call!(cuCtxSetFlags, |sim| sim.healthy_context().map(drop))
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxGetStreamPriorityRange(least: Out<i32>, greatest: Out<i32>) -> Status {
    call!(cuCtxGetStreamPriorityRange, |sim| {
        sim.healthy_context()?;
        // The caller may pass null for either.
        let _ = (least.set(0), greatest.set(-5));
        Ok(())
    })
}
