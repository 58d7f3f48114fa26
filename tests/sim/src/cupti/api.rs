//! CUPTI's exported functions, and the controls that belong to them.

#![allow(non_snake_case, reason = "the names are CUPTI's")]

use std::collections::BTreeSet;
use std::ffi::c_char;
use std::sync::atomic::Ordering::Relaxed;

use super::buffers::{self, Complete, Flush, Request};
use super::callbacks::{self, Callback, DRIVER_API, IN_USE, RESOURCE, STATE, Subscriber};
use super::{functions, records};
use crate::api::lock;
use crate::clock;
use crate::model::Sim;
use crate::process::undefined;
use crate::status::{Result, Status, require};
use crate::table::Handle;

const INVALID_PARAMETER: Status = Status(1);
const INVALID_CONTEXT: Status = Status(3);
const INVALID_OPERATION: Status = Status(7);
const MAX_LIMIT_REACHED: Status = Status(12);
const NOT_COMPATIBLE: Status = Status(14);
const INVALID_KIND: Status = Status(21);
const MULTIPLE_SUBSCRIBERS: Status = Status(39);

/// The handle of the one subscriber.
const SUBSCRIBER: usize = 0x5b5c;
/// The first release with the state domain: 12.2.
const HAS_STATE: u32 = 20;

/// Counts a call as the driver's are counted, so that a test can make it fail too.
fn call(name: &str, body: impl FnOnce(&mut Sim) -> Result) -> Status {
    let mut sim = lock();
    if sim.tracer.is_detached && !matches!(name, "cuptiSubscribe" | "cuptiGetVersion") {
        undefined(&format!(
            "{name} was called once CUPTI was detached, which would attach it again"
        ));
    }
    let index = sim.controls.index_of(name);
    sim.controls.count(index).and_then(|()| body(&mut sim)).err().unwrap_or(Status::SUCCESS)
}

#[unsafe(no_mangle)]
extern "C" fn cuptiGetVersion(version: &mut u32) -> Status {
    call("cuptiGetVersion", |sim| {
        *version = sim.tracer.release.version;
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuptiGetTimestamp(time: &mut u64) -> Status {
    call("cuptiGetTimestamp", |sim| {
        *time = clock::read(sim.tracer.release.clock);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuptiGetDeviceId(context: Handle, device: &mut u32) -> Status {
    call("cuptiGetDeviceId", |sim| {
        *device = sim.context_device(context).or(Err(INVALID_CONTEXT))?.unsigned_abs();
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuptiGetStreamIdEx(_: Handle, stream: Handle, _: u8, id: &mut u32) -> Status {
    call("cuptiGetStreamIdEx", |sim| {
        *id = sim.traced_stream_id(stream).or(Err(INVALID_PARAMETER))?;
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuptiGetGraphNodeId(node: Handle, id: &mut u64) -> Status {
    call("cuptiGetGraphNodeId", |_| {
        *id = node.0;
        require(node != Handle::NULL, INVALID_PARAMETER)
    })
}

/// It waits for the work that is on the devices.
#[unsafe(no_mangle)]
extern "C" fn cuptiSubscribe(handle: &mut usize, callback: Callback, user_data: usize) -> Status {
    let mut busy_until = 0;
    let status = call("cuptiSubscribe", |sim| {
        require(sim.tracer.subscriber.is_none(), MULTIPLE_SUBSCRIBERS)?;
        sim.tracer.subscriber = Some(Subscriber { callback, user_data, enabled: BTreeSet::new() });
        IN_USE.store(true, Relaxed);
        (sim.tracer.subscribed_at, sim.tracer.is_detached) = (sim.next_id(), false);
        (*handle, busy_until) = (SUBSCRIBER, sim.busy_until());
        Ok(())
    });
    clock::wait_until(busy_until);
    status
}

/// So does this.
#[unsafe(no_mangle)]
extern "C" fn cuptiFinalize() -> Status {
    let mut busy_until = 0;
    let status = call("cuptiFinalize", |sim| {
        if sim.initialised && !callbacks::is_in_callback() {
            undefined("CUPTI was detached outside a callback");
        }
        sim.tracer.detach();
        busy_until = sim.busy_until();
        Ok(())
    });
    clock::wait_until(busy_until);
    status
}

#[unsafe(no_mangle)]
extern "C" fn cuptiUnsubscribe(handle: usize) -> Status {
    call("cuptiUnsubscribe", |sim| {
        sim.tracer.subscriber.take_if(|_| handle == SUBSCRIBER).map(drop).ok_or(INVALID_PARAMETER)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuptiGetCallbackName(domain: u32, id: u32, name: &mut *const c_char) -> Status {
    call("cuptiGetCallbackName", |_| {
        let known = functions::name(id).filter(|_| domain == DRIVER_API);
        *name = known.ok_or(INVALID_PARAMETER)?.as_ptr();
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuptiEnableCallback(enable: u32, handle: usize, domain: u32, id: u32) -> Status {
    call("cuptiEnableCallback", |sim| {
        let is_known = match domain {
            DRIVER_API => functions::name(id).is_some_and(|name| name != functions::TOO_NEW),
            RESOURCE => (1..=20).contains(&id),
            STATE => (1..=3).contains(&id) && sim.tracer.release.version >= HAS_STATE,
            _ => false,
        };
        let subscriber =
            sim.tracer.subscriber.as_mut().filter(|_| handle == SUBSCRIBER && is_known);
        let enabled = &mut subscriber.ok_or(INVALID_PARAMETER)?.enabled;
        _ = if enable == 0 { enabled.remove(&(domain, id)) } else { enabled.insert((domain, id)) };
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuptiActivityRegisterCallbacks(request: Request, complete: Complete) -> Status {
    call("cuptiActivityRegisterCallbacks", |sim| {
        sim.tracer.buffers.register(request, complete);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuptiActivityEnable(kind: u32) -> Status {
    call("cuptiActivityEnable", |sim| {
        records::size_of_kind(kind).ok_or(NOT_COMPATIBLE)?;
        IN_USE.store(true, Relaxed);
        let id = sim.next_id();
        sim.tracer.has_recorded = true;
        sim.tracer.has_recorded_peers |= kind == records::PEER_MEMCPY;
        sim.tracer.kinds.entry(kind).or_insert(id);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuptiActivityDisable(kind: u32) -> Status {
    call("cuptiActivityDisable", |sim| {
        sim.tracer.kinds.remove(&kind);
        records::size_of_kind(kind).map(drop).ok_or(INVALID_KIND)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuptiActivityFlushAll(flags: u32) -> Status {
    callbacks::forbid_in_callback("cuptiActivityFlushAll");
    let status = call("cuptiActivityFlushAll", |sim| {
        require(sim.tracer.buffers.is_registered(), INVALID_OPERATION)
    });
    if status == Status::SUCCESS {
        buffers::deliver(if flags & 1 == 0 { Flush::Complete } else { Flush::Forced });
    }
    status
}

/// No record is ever dropped, because no buffer may be refused.
#[unsafe(no_mangle)]
extern "C" fn cuptiActivityGetNumDroppedRecords(_: Handle, _: u32, dropped: &mut usize) -> Status {
    *dropped = 0;
    Status::SUCCESS
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuptiActivityGetNextRecord(
    buffer: *mut u8,
    used: usize,
    record: &mut *mut u8,
) -> Status {
    // SAFETY: `record` is null, or the last one that this gave for the same buffer.
    unsafe {
        let next = match record.cast::<u32>().as_ref() {
            None => 0,
            Some(&kind) => match records::size_of_kind(kind) {
                Some(size) => record.offset_from_unsigned(buffer) + size,
                None => return INVALID_KIND,
            },
        };
        if next >= used {
            return MAX_LIMIT_REACHED;
        }
        *record = buffer.add(next);
    }
    Status::SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn gputime_sim_set_cupti_version(version: u32) {
    lock().tracer.release.version = version;
}

#[unsafe(no_mangle)]
extern "C" fn gputime_sim_use_wsl_clock() {
    lock().tracer.release.clock = clock::SystemClock::SinceBoot;
}

#[unsafe(no_mangle)]
extern "C" fn gputime_sim_pad_records(ns: u64) {
    lock().tracer.release.padding = ns;
}

#[unsafe(no_mangle)]
extern "C" fn gputime_sim_hide_graph_device() {
    lock().tracer.release.hides_graph_device = true;
}

#[unsafe(no_mangle)]
extern "C" fn gputime_sim_fail_cupti() {
    callbacks::fail();
}

#[unsafe(no_mangle)]
extern "C" fn gputime_sim_cupti_has_subscriber() -> bool {
    lock().tracer.subscriber.is_some()
}

#[unsafe(no_mangle)]
extern "C" fn gputime_sim_cupti_held_bytes() -> u64 {
    lock().tracer.buffers.held_bytes() as u64
}

#[unsafe(no_mangle)]
extern "C" fn gputime_sim_slow_cupti(idle_ns: u64, recording_ns: u64) {
    lock().tracer.release.toll = [idle_ns, recording_ns];
}

#[unsafe(no_mangle)]
extern "C" fn gputime_sim_cupti_is_recording() -> bool {
    lock().tracer.records(records::CONCURRENT_KERNEL)
}

#[unsafe(no_mangle)]
extern "C" fn gputime_sim_cupti_has_recorded_peers() -> bool {
    lock().tracer.has_recorded_peers
}
