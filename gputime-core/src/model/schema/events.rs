//! The events, field by field. A field that is `None`, empty or false is left out.

use std::collections::BTreeMap;
use std::fmt;

use scoped_tls::ScopedKey;
use tracing::field::{Field, Visit};

use super::column::{Column, FieldRule, Text, schema};
use super::words::counts;
use super::{Blind, Loss, MARKER, OpKind, Quality, Scalar, Schema};

schema! {
    /// One call of a timed function, sent when its work has finished.
    CallEvent = "call" {
        /// The summed duration of the operations of the call and its callees.
        gpu_ns: Option<u64>,
        /// From entry to the later of the return and the end of the last operation.
        total_ns: u64 as needed,
        /// From entry to return.
        host_ns: u64 as needed,
        /// The part of `host_ns` spent blocked on the GPU.
        wait_ns: u64,
        /// The part of `host_ns` in which no timed callee was under way.
        host_self_ns: Option<u64>,
        /// The part of `host_ns` in the driver's launch calls. Only the CUPTI engine has this and the next five.
        launching_ns: Option<u64>,
        /// The part of `host_ns` in allocating and freeing.
        allocating_ns: Option<u64>,
        /// The part of `host_ns` in copies and fills, but for their waits for earlier work.
        copying_ns: Option<u64>,
        /// `wait_ns`, less what blocking copies took for themselves.
        waiting_ns: Option<u64>,
        /// How many allocations its thread made.
        allocations: Option<u64>,
        /// Calls to memory pools were not seen, so `allocating_ns` and `allocations` lack them.
        lacks_pools: bool,
        /// How many kernels and graphs it launched.
        launches: Option<u64>,
        /// The summed duration of the call's own operations.
        gpu_self_ns: Option<u64>,
        /// The union of the operations' intervals.
        busy_ns: Option<u64>,
        /// The time for which the call had work enqueued and none of it ran.
        queue_ns: Option<u64>,
        /// Thread CPU time, under the `cpu` argument.
        cpu_ns: Option<u64>,
        /// The part of `gpu_ns` in kernels.
        kernel_ns: Option<u64>,
        /// The part of `gpu_ns` in copies to the device.
        h2d_ns: Option<u64>,
        /// The part of `gpu_ns` in copies to the host.
        d2h_ns: Option<u64>,
        /// The part of `gpu_ns` in copies between device buffers.
        d2d_ns: Option<u64>,
        /// The part of `gpu_ns` in fills.
        memset_ns: Option<u64>,
        /// The part of `gpu_ns` in graph replays.
        graph_ns: Option<u64>,
        /// The part of `gpu_ns` that regions add.
        region_ns: Option<u64>,
        /// How much of `gpu_ns` may not be the call's GPU work.
        doubt_ns: Option<u64>,
        /// How far `gpu_ns` can be trusted.
        quality: Option<Quality>,
        /// How many operations of its own were measured.
        ops: Option<u64>,
        /// How many operations, its callees' included, went into a graph.
        captured: Option<u64>,
        /// How many operations and callees, at any depth, have no figure.
        lost: u64,
        /// The call's own lost operations, by reason.
        losses: Text,
        /// The `bytes` argument.
        bytes: Option<u64>,
        /// The `flops` argument.
        flops: Option<u64>,
        /// How many calls this one stands for.
        weight: u64,
        /// One in how many outermost calls is timed, if not all.
        sample: Option<u64>,
        /// The number of the window that it began in, if it could not have been timed without one.
        window: Option<u64> as id,
        /// A call of the same function encloses it.
        recursive: bool,
        /// The value of the field that reports are grouped by.
        group: Text,
        /// The fields of its span, as a JSON object whose values are text.
        span_fields: Text,
        /// The device of all its operations, if they share one.
        device: Option<u64>,
        /// Unique in the process.
        id: u64 as id,
        /// The id of the enclosing timed call.
        parent_id: Option<u64> as id,
        /// The span's name.
        name: Text,
        /// The ids of the enclosing functions and of this one.
        path: Text as needed,
        /// Entry, since the Unix epoch.
        start_ns: u64 as needed,
        /// The thread on which it began.
        thread: u64 as id,
        /// It ran as a future, so it need not nest within the other calls of its thread.
        future: bool,
        /// It is a captured call's part of a graph's replay, and begins with its work.
        replayed: bool,
        /// `events` or `cupti`.
        engine: Text,
    }
}

schema! {
    /// One kernel, copy, fill, graph replay or region.
    OpEvent = "op" {
        /// The kernel's name, or else source text.
        name: Text,
        /// What it did.
        kind: Option<OpKind> as needed,
        /// Its duration. For a region, less the operations seen inside it.
        gpu_ns: u64 as needed,
        /// The time between the two CUDA events, before any correction.
        raw_ns: Option<u64>,
        /// How much of `gpu_ns` may not be this operation.
        doubt_ns: Option<u64>,
        /// What an empty kernel reads has been taken off.
        calibrated: bool,
        /// How long its enqueue waited for room in the stream, if over a millisecond.
        blocked_ns: Option<u64>,
        /// When the host began to enqueue it, since the Unix epoch.
        enqueue_ns: u64,
        /// When it began to run, since the Unix epoch.
        start_ns: u64 as needed,
        /// When it ended, since the Unix epoch.
        end_ns: u64 as needed,
        /// What a copy or fill moved.
        bytes: Option<u64>,
        /// A kernel's grid, as `XxYxZ`.
        grid: Text,
        /// A kernel's block, as `XxYxZ`.
        block: Text,
        /// It is a kernel with blocks for at most half of the device's multiprocessors.
        underfilled: bool,
        /// It is a copy to or from pageable memory.
        pageable: bool,
        /// The host's time in staging such a copy, where that is not in `gpu_ns`.
        staging_ns: Option<u64>,
        /// The device's ordinal.
        device: u64,
        /// The device's name.
        device_name: Text,
        /// The device's UUID, as `nvidia-smi -L` gives it.
        device_uuid: Text,
        /// The peak bandwidth of the device's memory, in bytes a second.
        peak_bandwidth: Option<u64>,
        /// The stream's id, which unlike its handle is not reused.
        stream: u64 as id,
        /// The id of the call that owns it.
        call_id: Option<u64> as id,
        /// The owner's path. Work outside any timed function has none.
        path: Text,
        /// The owner's group.
        group: Text,
        /// It is a node of a replay, and no timed call is known to have captured it.
        unowned: bool,
        /// The thread that enqueued it.
        thread: u64 as id,
        /// That thread's name, if the work is outside any timed function.
        thread_name: Text,
        /// How many operations this one stands for.
        weight: u64,
        /// `events` or `cupti`.
        engine: Text,
    }
}

schema! {
    /// Calls that were not timed, as when too many were pending.
    DroppedEvent = "dropped" {
        /// How many, since the last such event for the path.
        calls: u64 as needed,
        /// When the last of them began, since the Unix epoch.
        last_ns: Option<u64>,
        /// A timed call of the same function encloses them, and counts them as lost.
        recursive: bool,
        /// The span's name.
        name: Text,
        /// The path that they would have had. Driver calls outside any timed function have none.
        path: Text,
        /// Why they have no figure, if it is not that too many were pending.
        loss: Text,
    }
}

schema! {
    /// Outermost calls of one function that the sample left out.
    SkippedEvent = "skipped" {
        /// How many, since the last such event for the function.
        calls: u64 as needed,
        /// The entry of the first, since the Unix epoch.
        start_ns: u64 as needed,
        /// The return of the last, since the Unix epoch.
        end_ns: u64 as needed,
        /// The sum of their times from entry to return.
        host_ns: u64 as needed,
        /// The longest of those times.
        max_host_ns: u64 as needed,
        /// One in how many outermost calls is timed.
        sample: u64,
        /// A budget left them out, at a rate that changes. `sample` then says only that some are.
        budget: bool,
        /// The span's name.
        name: Text,
        /// The function's id.
        path: Text as needed,
    }
}

schema! {
    /// What timing has cost the whole process, since the last such event.
    CostEvent = "cost" {
        /// On the program's threads.
        host_ns: u64 as needed,
        /// The part of `host_ns` in beginning and ending timed calls.
        call_ns: u64,
        /// The part of `host_ns` that sampling leaves: passing over calls that are not timed, and anchors.
        skip_ns: u64,
        /// Further time in launching replays, which may have run beside their work.
        replay_ns: u64,
        /// The part of `host_ns` and `replay_ns` that CUPTI takes for as long as it is attached.
        attached_ns: u64,
        /// On streams that had work waiting.
        device_ns: u64,
        /// On the program's threads while timing was off. It is not in `host_ns`.
        off_ns: u64,
        /// How long timing was off.
        off_for_ns: u64,
        /// The budget, in parts per million.
        budget_ppm: Option<u64>,
        /// The program uses graphs, so CUPTI cannot be detached.
        graphs: bool,
        /// CUPTI's own cost could not be measured, and is missing.
        partial: bool,
    }
}

schema! {
    /// A window that has ended.
    WindowEvent = "window" {
        /// When it opened, since the Unix epoch.
        start_ns: u64 as needed,
        /// When it was shut, since the Unix epoch.
        end_ns: u64 as needed,
        /// How long attaching CUPTI held up the program's driver calls.
        attach_ns: u64,
        /// The same, for detaching it.
        detach_ns: u64,
        /// A budget goes on from here, with time that is not seen.
        budget: bool,
        /// Timing is off from here.
        ends_timing: bool,
    }
}

schema! {
    /// The memory of one device that one call path has allocated itself, since the process began.
    HeldEvent = "held" {
        /// All of it.
        allocated_bytes: u64 as needed,
        /// How much has not been freed.
        live_bytes: u64 as needed,
        /// How much was live at the device's peak.
        peak_bytes: u64 as needed,
        /// The part of `peak_bytes` that came from pools.
        pooled_peak_bytes: u64,
        /// How many allocations have failed for want of memory.
        failures: Option<u64>,
        /// How many allocations the figures lack, by reason.
        missed: Text,
        /// The device's ordinal.
        device: u64,
        /// Allocations outside any timed function have none.
        path: Text,
    }
}

schema! {
    /// How much memory the process had on a device, in about a millisecond in which that changed.
    MemoryEvent = "memory" {
        /// When it last changed, since the Unix epoch.
        time_ns: u64 as needed,
        /// What was live then.
        live_bytes: u64 as needed,
        /// When it was highest, since the Unix epoch.
        high_ns: u64,
        /// What was live then.
        high_bytes: u64,
        /// The device's ordinal.
        device: u64,
    }
}

impl HeldEvent {
    pub(crate) fn missed(&self) -> impl Iterator<Item = (Blind, u64)> {
        counts(&self.missed, Blind::parse)
    }
}

impl CallEvent {
    /// The parts of `gpu_ns`, in the order of [`OpKind`].
    pub(crate) fn by_kind(&self) -> [Option<u64>; OpKind::ALL.len()] {
        [
            self.kernel_ns,
            self.h2d_ns,
            self.d2h_ns,
            self.d2d_ns,
            self.memset_ns,
            self.graph_ns,
            self.region_ns,
        ]
    }

    /// The `span_fields` field, parsed.
    pub(crate) fn fields(&self) -> BTreeMap<String, String> {
        let text = Some(&self.span_fields).filter(|text| !text.is_empty());
        text.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
    }

    pub(crate) fn is_sampled(&self) -> bool {
        self.weight > 1 || self.sample.is_some()
    }

    /// The `losses` field, parsed.
    pub fn own_losses(&self) -> impl Iterator<Item = (Loss, u32)> {
        (!self.losses.is_empty()).then(|| counts(&self.losses, Loss::parse)).into_iter().flatten()
    }
}

impl OpEvent {
    /// Of this one operation, whatever it stands for.
    pub(crate) fn quality(&self) -> Quality {
        let is_bound = Quality::is_bound(self.gpu_ns, self.doubt_ns.unwrap_or(0));
        if is_bound { Quality::Bound } else { Quality::Measured }
    }
}

impl DroppedEvent {
    pub(crate) fn loss(&self) -> Loss {
        let usual = if self.path.is_empty() { Loss::Backlog } else { Loss::DroppedCall };
        if self.loss.is_empty() { usual } else { Loss::parse(&self.loss) }
    }
}

/// Any of the events.
#[derive(Clone, Copy, Debug)]
pub enum Event<'a> {
    /// A finished call.
    Call(&'a CallEvent),
    /// A finished operation.
    Op(&'a OpEvent),
    /// Calls that were not timed.
    Dropped(&'a DroppedEvent),
    /// Calls that the sample left out.
    Skipped(&'a SkippedEvent),
    /// What timing has cost.
    Cost(&'a CostEvent),
    /// A window that has ended.
    Window(&'a WindowEvent),
    /// The memory that a call path has allocated.
    Held(&'a HeldEvent),
    /// A device's memory at one time.
    Memory(&'a MemoryEvent),
}

impl Event<'_> {
    /// Shows `visit` the event as a struct, unless it is not gputime's.
    pub(crate) fn read(event: &tracing::Event<'_>, mut visit: impl FnMut(Event<'_>)) {
        fn read_as<S: Schema>(event: &tracing::Event<'_>, mut visit: impl FnMut(&S)) {
            let address = std::ptr::from_ref(event.metadata()).addr();
            let visit_own =
                |(sent_at, sent): &(usize, S)| (*sent_at == address).then(|| visit(sent));
            // Otherwise another copy of gputime in the program sent it.
            if !S::in_flight().is_set() || S::in_flight().with(visit_own).is_none() {
                let mut copy = S::default();
                event.record(&mut Filler(&mut copy));
                visit(&copy);
            }
        }
        match event.metadata().name() {
            CallEvent::NAME => read_as(event, |call| visit(Event::Call(call))),
            OpEvent::NAME => read_as(event, |op| visit(Event::Op(op))),
            DroppedEvent::NAME => read_as(event, |dropped| visit(Event::Dropped(dropped))),
            SkippedEvent::NAME => read_as(event, |skipped| visit(Event::Skipped(skipped))),
            CostEvent::NAME => read_as(event, |cost| visit(Event::Cost(cost))),
            WindowEvent::NAME => read_as(event, |window| visit(Event::Window(window))),
            HeldEvent::NAME => read_as(event, |held| visit(Event::Held(held))),
            MemoryEvent::NAME => read_as(event, |memory| visit(Event::Memory(memory))),
            _ => {}
        }
    }
}

struct Filler<'a, S>(&'a mut S);

impl<S: Schema> Visit for Filler<'_, S> {
    fn record_i64(&mut self, field: &Field, value: i64) {
        self.0.set(field.name(), Scalar::Number(value));
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.0.set(field.name(), Scalar::Flag(value));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.0.set(field.name(), Scalar::Text(value));
    }

    fn record_debug(&mut self, _: &Field, _: &dyn fmt::Debug) {}
}
