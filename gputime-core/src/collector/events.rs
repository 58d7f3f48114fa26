//! The fields of the events of calls and operations.

use std::borrow::Cow;

use super::sums::Sums;
use crate::base::unsigned;
use crate::model::reading::Finished;
use crate::model::schema::{CallEvent, OpEvent, Quality};
use crate::model::span_fields::SpanFields;
use crate::queue::{CallRecord, Source};
use crate::sys::unix_time;
use crate::window::NEVER;

fn nonzero(number: u64) -> Option<u64> {
    (number > 0).then_some(number)
}

pub(super) fn op_event(
    name: &'static str,
    source: &Source,
    thread: u32,
    op: &Finished,
    unowned: bool,
) -> OpEvent {
    let (owner, reading) = (source.owner(), &op.reading);
    let shape = |shape: [[u32; 3]; 2]| shape.map(|[x, y, z]| format!("{x}x{y}x{z}").into());
    let [grid, block] = op.launch.map(shape).unwrap_or_default();
    OpEvent {
        name: name.into(),
        kind: Some(op.kind),
        bytes: op.bytes,
        grid,
        block,
        underfilled: (1..=reading.card.multiprocessors / 2).contains(&op.blocks),
        pageable: op.is_pageable,
        staging_ns: nonzero(unsigned(op.blocking.staging)).filter(|_| op.is_pageable),
        call_id: owner.map(|owner| owner.call),
        path: owner.map_or("", |owner| &owner.path.text).into(),
        group: owner.and_then(|owner| owner.group).unwrap_or_default().into(),
        unowned,
        thread: thread.into(),
        thread_name: if let Source::Untimed(_, name, _) = source { name } else { "" }.into(),
        weight: source.weight().into(),
        gpu_ns: unsigned(reading.duration),
        raw_ns: reading.raw.map(unsigned),
        doubt_ns: nonzero(unsigned(reading.doubt)),
        calibrated: reading.calibrated,
        blocked_ns: nonzero(unsigned(reading.blocked)),
        enqueue_ns: unix_time(reading.enqueued),
        start_ns: unix_time(reading.start),
        end_ns: unix_time(reading.end),
        device: reading.device.into(),
        device_name: reading.card.name.as_str().into(),
        device_uuid: reading.card.uuid.as_str().into(),
        peak_bandwidth: nonzero(reading.card.peak_bandwidth.min(i64::MAX.unsigned_abs())),
        // An id is the driver's own, and an event holds only an `i64`.
        stream: reading.stream.min(i64::MAX.unsigned_abs()),
        engine: op.sight.name.into(),
    }
}

pub(super) fn call_event(
    call: &CallRecord,
    fields: Option<SpanFields>,
    sums: &Sums,
    lacks_pools: bool,
) -> CallEvent {
    let owner = &call.owner;
    let [kernel_ns, h2d_ns, d2h_ns, d2d_ns, memset_ns, graph_ns, region_ns] = sums.by_kind;
    let gpu_ns = sums.gpu;
    let (start, end) = (unsigned(call.start), unsigned(call.end));
    let host_ns = end.saturating_sub(start);
    let sample = Some(owner.one_in.max(owner.weight).into()).filter(|one_in| *one_in > 1);
    let busy = sums.running.length();
    let (wait_ns, in_driver) = (unsigned(call.wait).min(host_ns), call.in_driver);
    let blocking_ns = sums.blocking.min(wait_ns);
    let part = |figure: u64| owner.sight.sees_all.then_some(figure);
    CallEvent {
        gpu_ns,
        total_ns: sums.running.end().unwrap_or(0).max(end).saturating_sub(start),
        host_ns,
        wait_ns,
        host_self_ns: Some(sums.callees.missing_from(start, end)),
        launching_ns: part(unsigned(in_driver.launching)),
        allocating_ns: part(unsigned(in_driver.allocating)).and_then(nonzero),
        copying_ns: part(unsigned(in_driver.copying) + blocking_ns).and_then(nonzero),
        waiting_ns: part(wait_ns - blocking_ns).and_then(nonzero),
        allocations: part(unsigned(in_driver.allocations)).and_then(nonzero),
        lacks_pools,
        launches: nonzero(sums.launches),
        gpu_self_ns: gpu_ns.map(|_| sums.own_time),
        busy_ns: gpu_ns.map(|_| busy),
        queue_ns: gpu_ns.map(|_| sums.outstanding.length().saturating_sub(busy)),
        cpu_ns: call.cpu.map(unsigned),
        kernel_ns,
        h2d_ns,
        d2h_ns,
        d2d_ns,
        memset_ns,
        graph_ns,
        region_ns,
        doubt_ns: nonzero(sums.doubt),
        quality: Quality::of(gpu_ns, sums.doubt, sample.is_some(), sums.lost),
        ops: nonzero(sums.own_ops),
        captured: nonzero(sums.captured),
        lost: sums.lost,
        losses: if sums.lost == 0 { Cow::Borrowed("") } else { sums.own_losses.to_string().into() },
        bytes: call.bytes,
        flops: call.flops,
        weight: owner.weight.into(),
        sample,
        window: nonzero(owner.window.into()).filter(|_| owner.window != NEVER),
        recursive: call.recursive,
        group: owner.group.unwrap_or_default().into(),
        span_fields: fields.map(|fields| fields.to_json().into()).unwrap_or_default(),
        device: sums
            .devices
            .and_then(|(lowest, highest)| (lowest == highest).then_some(lowest.into())),
        id: owner.call,
        parent_id: call.parent.map(|(_, call)| call),
        name: owner.path.site.name.into(),
        path: owner.path.text.as_str().into(),
        start_ns: unix_time(call.start),
        thread: call.thread.into(),
        future: call.future,
        replayed: call.replayed,
        engine: owner.sight.name.into(),
    }
}
