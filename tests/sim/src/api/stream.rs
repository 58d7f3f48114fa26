//! Streams.

use super::{Out, call};
use crate::status::Status;
use crate::table::Handle;

#[unsafe(no_mangle)]
extern "C" fn cuStreamCreate(stream: Out<Handle>, flags: u32) -> Status {
    call!(cuStreamCreate, |sim| stream.set(sim.create_stream(flags)?))
}

/// Streams never compete for the device, so a priority changes nothing.
#[unsafe(no_mangle)]
extern "C" fn cuStreamCreateWithPriority(
    stream: Out<Handle>,
    flags: u32,
    _priority: i32,
) -> Status {
    call!(cuStreamCreateWithPriority, |sim| stream.set(sim.create_stream(flags)?))
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamDestroy_v2(stream: Handle) -> Status {
    call!(cuStreamDestroy_v2, |sim| sim.destroy_stream(stream))
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamGetCtx(stream: Handle, context: Out<Handle>) -> Status {
    call!(cuStreamGetCtx, |sim| context.set(sim.stream_context(stream)?))
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamGetId(stream: Handle, id: Out<u64>) -> Status {
    call!(cuStreamGetId, |sim| {
        sim.controls.require_version(12_000)?;
        id.set(sim.stream_id(stream)?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamQuery(stream: Handle) -> Status {
    call!(cuStreamQuery, |sim| sim.query_stream(stream))
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamSynchronize(stream: Handle) -> Status {
    call!(cuStreamSynchronize, |sim| sim.synchronize_stream(stream))
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamWaitEvent(stream: Handle, event: Handle, _flags: u32) -> Status {
    call!(cuStreamWaitEvent, |sim| sim.wait_for_event(stream, event))
}
