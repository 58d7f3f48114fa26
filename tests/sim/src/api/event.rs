//! Events.

use super::{Out, call};
use crate::status::{Status, require};
use crate::table::Handle;

const RECORD_EXTERNAL: u32 = 1;

#[unsafe(no_mangle)]
extern "C" fn cuEventCreate(event: Out<Handle>, flags: u32) -> Status {
    call!(cuEventCreate, |sim| event.set(sim.create_event(flags)?))
}

#[unsafe(no_mangle)]
extern "C" fn cuEventDestroy_v2(event: Handle) -> Status {
    call!(cuEventDestroy_v2, |sim| sim.destroy_event(event))
}

#[unsafe(no_mangle)]
extern "C" fn cuEventRecord(event: Handle, stream: Handle) -> Status {
    call!(cuEventRecord, |sim| sim.record_event(event, stream, false))
}

#[unsafe(no_mangle)]
extern "C" fn cuEventRecordWithFlags(event: Handle, stream: Handle, flags: u32) -> Status {
    call!(cuEventRecordWithFlags, |sim| {
        require(flags <= RECORD_EXTERNAL, Status::INVALID_VALUE)?;
        sim.record_event(event, stream, flags == RECORD_EXTERNAL)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuEventQuery(event: Handle) -> Status {
    call!(cuEventQuery, |sim| sim.query_event(event))
}

#[unsafe(no_mangle)]
extern "C" fn cuEventSynchronize(event: Handle) -> Status {
    call!(cuEventSynchronize, |sim| sim.synchronize_event(event))
}

#[unsafe(no_mangle)]
extern "C" fn cuEventElapsedTime(ms: Out<f32>, start: Handle, end: Handle) -> Status {
    call!(cuEventElapsedTime, |sim| ms.set(sim.elapsed_ms(start, end, true)?))
}

/// This version need not report a pending error, so it does not.
#[unsafe(no_mangle)]
extern "C" fn cuEventElapsedTime_v2(ms: Out<f32>, start: Handle, end: Handle) -> Status {
    call!(cuEventElapsedTime_v2, |sim| ms.set(sim.elapsed_ms(start, end, false)?))
}
