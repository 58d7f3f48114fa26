//! From a stream of events to a report.

use std::collections::BTreeMap;

use super::costs::Costs;
use super::holdings::Holdings;
use super::idle::IdleSums;
use super::open::{OpenCall, OpenCalls};
use super::rows::{Rows, row_for};
use super::running::Overlay;
use super::sample::Sample;
use super::slowest::Slowest;
use super::sums::{Busy, DeviceSums};
use super::tally::{By, Tally, Weight};
use super::threads::Threads;
use super::waits::Waits;
use super::windows::WindowSums;
use crate::base::sum::add;
use crate::model::report::{Idle, Report, Row, UNTIMED, VERSION};
use crate::model::schema::{CallEvent, DroppedEvent, Event, Loss, OpEvent, Quality, SkippedEvent};
use crate::model::sight::{MIXED, Sight};

const MOST_DEVICES: usize = 1024;

/// Adds up events, live or from a log, in bounded memory.
#[derive(Default)]
pub struct Aggregator {
    rows: Rows,
    open: OpenCalls,
    /// As they stood when the interval before this one ended.
    open_before: Vec<OpenCall>,
    slowest: Slowest,
    devices: BTreeMap<u64, DeviceSums>,
    /// On any of them, once there are two.
    any_busy: Option<Busy>,
    holdings: Holdings,
    idle: IdleSums,
    waits: Waits,
    sample: Sample,
    threads: Threads,
    engine: String,
    /// When the interval before this one ended.
    since: u64,
    /// The first start and the last end.
    wall: Option<(u64, u64)>,
    gpu: Tally,
    /// The doubt by each kind of event. Either may be incomplete: an outermost call may still be
    /// running, and operation events may be filtered out.
    doubt_in_calls: Tally,
    doubt_in_ops: Tally,
    losses: BTreeMap<Loss, u64>,
    one_in: u64,
    timed_calls: u64,
    timed_ops: u64,
    costs: Costs,
    windows: WindowSums,
    unowned: u64,
}

impl Aggregator {
    /// Counts one event.
    pub fn add(&mut self, event: Event<'_>) {
        match event {
            Event::Call(call) => self.add_call(call),
            Event::Op(op) => self.add_op(op),
            Event::Dropped(dropped) => self.add_dropped(dropped),
            Event::Skipped(skipped) => self.add_skipped(skipped),
            Event::Cost(cost) => self.costs.add_cost(cost),
            Event::Window(window) => self.windows.add_window(window),
            Event::Held(held) => self.holdings.add(held, &mut self.rows),
            Event::Memory(_) => {}
        }
    }

    /// An empty one, for the events that follow.
    pub(super) fn next(&self) -> Self {
        let mut rows = Rows::default();
        let open_before = Vec::from_iter(self.open.iter().map(|(_, call)| call.clone()));
        open_before.iter().for_each(|call| _ = rows.path(&call.path));
        Self {
            open: self.open.clone(),
            open_before,
            slowest: self.slowest.next(&self.rows, &mut rows),
            holdings: self.holdings.next(&mut rows),
            rows,
            idle: self.idle.next(),
            waits: self.waits.next(),
            sample: Sample::next(),
            threads: self.threads.next(),
            since: self.wall.map_or(self.since, |(_, last)| last),
            ..Self::default()
        }
    }

    /// Whether there have been calls, and none had a group.
    pub(super) fn lacks_groups(&self) -> bool {
        self.timed_calls > 0 && !self.rows.has_groups()
    }

    fn add_call(&mut self, call: &CallEvent) {
        let path = self.rows.path(&call.path);
        let (function, root) = (self.rows.paths[path].function, self.rows.paths[path].root);
        let weight = Weight::new(root, call.weight);
        self.note(&call.engine, call.start_ns, call.start_ns.saturating_add(call.total_ns));
        self.open.add_call(call);
        self.slowest.add_call(call, function, &self.rows);
        self.one_in = self.one_in.max(call.weight).max(call.sample.unwrap_or(1));
        add(&mut self.timed_calls, u64::from(!call.replayed));
        self.costs.add_call(call);
        self.windows.add_call(call);
        add(&mut self.timed_ops, call.ops.unwrap_or(0));
        self.gpu.add(weight, call.gpu_self_ns);
        if call.parent_id.is_none() {
            self.doubt_in_calls.add(weight, call.doubt_ns);
            if call.is_sampled() || !call.replayed {
                self.sample.add_call(root, call);
            }
        }
        for (loss, count) in call.own_losses() {
            add(self.losses.entry(loss).or_default(), count.into());
        }

        self.rows.update(path, |sums| sums.add_call(call, weight));
        if !call.group.is_empty() {
            self.rows.add_to_group(call, function, weight);
        }
        if Sight::of(&call.engine).sees_all {
            self.threads.add_call(call);
            self.idle.add_call(call, function, self.began());
        } else {
            self.waits.add_call(path, call);
        }
    }

    fn add_op(&mut self, op: &OpEvent) {
        let Some(kind) = op.kind else {
            return;
        };
        let path = self.rows.path_or_untimed(&op.path);
        let root = self.rows.paths[path].root;
        let weight = Weight::new(root, op.weight);
        self.open.add_op(op);
        self.costs.add_op(op);
        self.windows.add_work(op.enqueue_ns);
        add(&mut self.unowned, op.unowned.into());
        self.note(&op.engine, op.start_ns, op.end_ns);
        self.sample.add_op(op);
        self.doubt_in_ops.add(weight, op.doubt_ns);
        if let Some((_, first)) = self.devices.first_key_value().filter(|(it, _)| **it != op.device)
        {
            self.any_busy.get_or_insert_with(|| first.busy.clone());
        }
        if let Some(any_busy) = &mut self.any_busy {
            any_busy.add(op.start_ns, op.end_ns, weight);
        }
        if self.devices.len() < MOST_DEVICES {
            self.devices.entry(op.device).or_default().add(op, weight);
        }
        if Sight::of(&op.engine).sees_all {
            self.idle.add_op(op, self.began());
        } else {
            self.waits.add_op(op);
        }

        self.rows.add_operation(op, path, weight);
        if op.path.is_empty() {
            self.gpu.add(weight, op.gpu_ns);
            self.one_in = self.one_in.max(op.weight);
            self.sample.add_untimed(root, op.weight);
            self.threads.add_op(op);
            self.rows.update(path, |sums| sums.add_untimed(op, kind, weight));
        }
        let mut next = Some(path);
        while let Some(index) = next {
            self.rows.update(index, |sums| sums.add_busy(op, weight));
            next = self.rows.paths[index].parent;
        }
    }

    fn add_skipped(&mut self, skipped: &SkippedEvent) {
        self.note("", skipped.start_ns.max(self.since), skipped.end_ns.max(self.since));
        self.one_in = self.one_in.max(skipped.sample);
        self.sample.add_skipped(self.rows.root(&skipped.path), skipped);
    }

    fn add_dropped(&mut self, dropped: &DroppedEvent) {
        if let Some(time) = dropped.last_ns {
            self.note("", time, time);
        }
        add(self.losses.entry(dropped.loss()).or_default(), dropped.calls);
        if dropped.recursive {
            return;
        }
        let path = self.rows.path_or_untimed(&dropped.path);
        self.rows.update(path, |sums| add(&mut sums.row.lost, dropped.calls));
    }

    fn note(&mut self, engine: &str, start: u64, end: u64) {
        if self.engine.is_empty() {
            self.engine.push_str(engine);
        } else if !engine.is_empty() && self.engine != engine {
            MIXED.clone_into(&mut self.engine);
        }
        // While a call stays open, each interval takes up where the last left off.
        let start = if self.open_before.is_empty() { start } else { self.since };
        let (first, last) = self.wall.unwrap_or((start, end.max(start)));
        self.wall = Some((first.min(start), last.max(end)));
    }

    fn began(&self) -> u64 {
        self.wall.map_or(0, |(first, _)| first)
    }

    fn idle_rows(&self) -> Vec<Idle> {
        // Work that is unseen, lost or left out of a sample would look like gaps, or like untimed code.
        let knows_all = Sight::of(&self.engine).sees_all
            && self.one_in <= 1
            && self.losses.is_empty()
            && self.windows.finish().is_none_or(|windows| !windows.has_gaps);
        let Some(wall) = self.wall.filter(|_| knows_all) else {
            return Vec::new();
        };
        let row = |(function, idle_ns): (Option<usize>, u64)| {
            let id = function.map_or(UNTIMED, |index| self.rows.function_id(index));
            Idle { function: id.to_owned(), idle_ns }
        };
        let open = self.open.iter().filter_map(|(id, call)| {
            Some((id, self.rows.lineage(&call.path).first()?.1, call.work.span?))
        });
        let mut rows: Vec<_> = self.idle.charges(wall, open).into_iter().map(row).collect();
        rows.sort_by(|a, b| b.idle_ns.cmp(&a.idle_ns).then_with(|| a.function.cmp(&b.function)));
        rows
    }

    fn overlay(&self) -> Overlay {
        let mut overlay = Overlay::default();
        let now = self.open.iter().map(|(_, call)| (call, true));
        for (call, is_now) in now.chain(self.open_before.iter().map(|call| (call, false))) {
            overlay.add(call, is_now, &self.rows.lineage(&call.path));
        }
        overlay
    }

    /// The report so far. Events do not tell what is pending, or what driver was loaded.
    pub fn report(&self) -> Report {
        let wall_ns = self.wall.map_or(0, |(first, last)| last.saturating_sub(first));
        let engine = if self.engine.is_empty() { Sight::OF_PAIRS.name } else { &self.engine };
        let sample = self.sample.mean_rate().unwrap_or(self.one_in).max(1);
        let tail_ns =
            self.wall.and_then(|(_, end)| self.windows.unseen_tail(end)).filter(|_| sample > 1);
        let scales = &self.sample.scales(wall_ns, sample > 1, tail_ns);
        let [operations, path_operations, group_operations] = self.rows.operations.rows(scales);
        let operations = (self.timed_ops == 0 || !operations.is_empty()).then_some(operations);
        // Work that was left out, lost or another engine's would explain a wait as well as unseen work would.
        let knows_all_timed_work =
            sample == 1 && self.losses.is_empty() && operations.is_some() && engine != MIXED;
        let unexplained =
            if knows_all_timed_work { self.waits.unexplained() } else { Default::default() };
        let open = &self.overlay();
        let in_calls =
            open.whole.on_sum(self.doubt_in_calls.sum(scales, By::Gpu), |work| work.doubt);
        let doubt_ns = in_calls.max(self.doubt_in_ops.sum(scales, By::Gpu));
        let range = self.gpu.range(scales, doubt_ns).map(|range| scales.with_unseen(range));
        let mut report = Report {
            version: VERSION,
            engine: engine.to_owned(),
            wall_ns,
            gpu_ns: open.whole.on(self.gpu.scaled(scales, By::Gpu), |work| work.own),
            gpu_range_ns: range.map(|range| open.whole.on_range(range, |work| work.own)),
            doubt_ns,
            lost: self.losses.values().fold(0, |sum, count| sum.saturating_add(*count)),
            losses: self.losses.clone(),
            sample,
            skipped: self.sample.skipped().filter(|_| sample > 1),
            windows: self.windows.finish(),
            overhead: self.costs.overhead(wall_ns, sample, self.sample.roots()),
            devices: self
                .devices
                .iter()
                .map(|(index, sums)| sums.to_device(*index, scales))
                .collect(),
            any_busy_ns: self.any_busy.as_ref().and_then(|busy| busy.length(scales)),
            functions: self.rows.function_rows(scales, &unexplained, open),
            paths: self.rows.path_rows(scales, &unexplained, open),
            groups: self.rows.group_rows(scales),
            operations,
            path_operations,
            group_operations,
            slowest: self.slowest.calls.clone(),
            idle: self.idle_rows(),
            untimed_threads: self.threads.rows(),
            unowned: self.unowned,
            ..Report::default()
        };
        self.holdings.fill(&mut report, &self.rows);
        for (root, calls, host_ns) in self.sample.never_drawn() {
            add_never_drawn(&mut report, self.rows.root_id(root), calls, host_ns);
        }
        report
    }
}

/// Counts the calls of an outermost function for which no timed call stands.
fn add_never_drawn(report: &mut Report, id: &str, calls: u64, host_ns: u64) {
    add(&mut report.lost, calls);
    add(report.losses.entry(Loss::NeverDrawn).or_default(), calls);
    for (rows, path) in
        [(&mut report.functions, Vec::new()), (&mut report.paths, vec![id.to_owned()])]
    {
        let place =
            rows.iter().position(|row| row.id == id && row.path == path).unwrap_or_else(|| {
                rows.push(Row { path, ..row_for(id) });
                rows.len() - 1
            });
        let row = &mut rows[place];
        row.quality = Some(Quality::Partial);
        add(&mut row.calls, calls);
        add(&mut row.lost, calls);
        add(&mut row.host_ns, host_ns);
        add(&mut row.latency_ns, host_ns);
    }
}
