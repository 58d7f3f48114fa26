//! Joins the reports of many processes into one.
//!
//! A report does not say when its work ran, so nothing here takes a union across processes, or joins
//! two devices.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use gputime_core::internal::{MIXED, OTHER, OpSums, RangeSum, RowSums, VERSION, add, add_some};
use gputime_core::{Idle, OpKind, Operation, Report, Row, SlowCall, UntimedThreads};

const MOST_ROWS: usize = 4096;
const MOST_DEVICES: usize = 1024;

/// Joins the reports of processes that ran side by side, holding one at a time.
///
/// Rows are summed and their distributions pooled. The wall time, the overhead and each first call
/// are the largest of any process, and each process's devices are listed apart.
pub(super) fn join(reports: impl IntoIterator<Item = Report>) -> Report {
    let mut merger = Merger::default();
    reports.into_iter().for_each(|report| merger.add(report));
    merger.finish()
}

/// The function, path, group, name and kind.
type OpKey = (String, Vec<String>, Option<String>, String, OpKind);

#[derive(Default)]
struct Merger {
    /// The figures that are not in rows.
    totals: Report,
    started: bool,
    range: RangeSum,
    lacks_skipped: bool,
    functions: BTreeMap<String, RowSums>,
    paths: BTreeMap<Vec<String>, RowSums>,
    /// By value, then function.
    groups: BTreeMap<(Option<String>, String), RowSums>,
    /// By function, by path and by group.
    operations: [BTreeMap<OpKey, OpSums>; 3],
    /// The operations of only some processes would pass for those of all.
    lacks_operations: [bool; 3],
    /// So would their memory.
    lacks_memory: bool,
    idle: BTreeMap<String, u64>,
}

impl Merger {
    fn add(&mut self, report: Report) {
        self.add_totals(&report);
        for row in &report.functions {
            let id = self.function(&row.id);
            self.functions.entry(id.clone()).or_insert_with(|| named(id, row)).add_row(row);
        }
        report.paths.iter().for_each(|row| self.add_path(row));
        for row in &report.groups {
            let mut key = (row.group.clone(), self.function(&row.id));
            if !has_room(&self.groups, &key) {
                key.0 = Some(OTHER.to_owned());
            }
            self.groups.entry(key.clone()).or_insert_with(|| named(key.1, row)).add_row(row);
        }
        for row in &report.idle {
            let function = if has_room(&self.idle, &row.function) { &row.function } else { OTHER };
            add(self.idle.entry(function.to_owned()).or_default(), row.idle_ns);
        }
        let has_work = report.operations.as_ref().is_some_and(|all| !all.is_empty());
        let is_older = report.operations.is_none() || has_work && report.path_operations.is_empty();
        let lacks = [report.operations.is_none(), is_older, is_older];
        let lists = [
            report.operations.unwrap_or_default(),
            report.path_operations,
            report.group_operations,
        ];
        for (table, list) in lists.into_iter().enumerate() {
            self.lacks_operations[table] |= lacks[table];
            list.into_iter().for_each(|op| self.add_operation(table, op));
        }
    }

    fn add_totals(&mut self, report: &Report) {
        let totals = &mut self.totals;
        if !std::mem::replace(&mut self.started, true) {
            (totals.engine, totals.driver) = (report.engine.clone(), report.driver);
            (totals.off, totals.unmatched_group_by) = (true, report.unmatched_group_by.clone());
            totals.unmatched_spans.clone_from(&report.unmatched_spans);
            totals.any_busy_ns = report.any_busy_ns;
            totals.run.ended = report.ended();
        }
        let ends = [totals.run.ended, report.ended()];
        totals.run.ended =
            if ends.contains(&Some(false)) { Some(false) } else { ends[0].and(ends[1]) };
        report.slowest.iter().for_each(|call| SlowCall::keep(&mut totals.slowest, call.clone()));
        totals.unmatched_spans.take_if(|_| report.unmatched_spans.is_none());
        let threads = totals.untimed_threads.iter().chain(&report.untimed_threads);
        totals.untimed_threads = UntimedThreads::joined(threads.cloned());
        totals.off &= report.off;
        totals.unmatched_group_by.take_if(|_| report.unmatched_group_by.is_none());
        if totals.engine != report.engine {
            MIXED.clone_into(&mut totals.engine);
        }
        totals.driver = totals.driver.filter(|driver| Some(*driver) == report.driver);
        add_some(&mut totals.processes, report.processes.or(Some(1)));
        add_some(&mut totals.gpu_ns, report.gpu_ns);
        add(&mut totals.doubt_ns, report.doubt_ns);
        self.range.add(report.gpu_ns, report.doubt_ns, report.gpu_range_ns, report.sample > 1);
        add_some(&mut totals.skipped, report.skipped);
        self.lacks_skipped |= report.sample > 1 && report.skipped.is_none();
        add(&mut totals.lost, report.lost);
        add(&mut totals.unowned, report.unowned);
        add(&mut totals.pending, report.pending);
        for (loss, count) in &report.losses {
            add(totals.losses.entry(*loss).or_default(), *count);
        }
        totals.overhead.join(report.overhead);
        if let Some(windows) = report.windows {
            totals.windows.get_or_insert_default().join(windows);
        }
        totals.wall_ns = totals.wall_ns.max(report.wall_ns);
        totals.sample = totals.sample.max(report.sample);
        let room = MOST_DEVICES - totals.devices.len();
        for mut device in report.devices.iter().take(room).cloned() {
            device.wall_ns = device.wall_ns.or(Some(report.wall_ns));
            totals.devices.push(device);
        }
        totals
            .memory
            .extend(report.memory.iter().take(MOST_DEVICES - totals.memory.len()).cloned());
        self.lacks_memory |= report.memory.is_empty() && report.gpu_ns.is_some();
    }

    /// The id under which a function is counted.
    fn function(&self, id: &str) -> String {
        let id = id.to_owned();
        if has_room(&self.functions, &id) { id } else { OTHER.to_owned() }
    }

    fn add_path(&mut self, row: &Row) {
        let id = self.function(&row.id);
        let mut path: Vec<_> = row.path.iter().map(|id| self.function(id)).collect();
        // Callers come before their callees, so no path that is kept loses its caller.
        if !has_room(&self.paths, &path) {
            path = vec![OTHER.to_owned()];
            self.paths.entry(path.clone()).or_insert_with(|| named(OTHER.to_owned(), row));
            path.extend((id != OTHER).then(|| id.clone()));
        }
        self.paths.entry(path).or_insert_with(|| named(id, row)).add_row(row);
    }

    fn add_operation(&mut self, table: usize, op: Operation) {
        let mut key = (
            self.function(&op.function),
            op.path.clone(),
            op.group.clone(),
            op.name.clone(),
            op.kind,
        );
        if !has_room(&self.operations[table], &key) {
            let (function, path, group, name, _) = &mut key;
            if !path.is_empty() && !self.paths.contains_key(path) {
                *path = vec![OTHER.to_owned(), function.clone()];
            }
            if group.is_some() && !self.groups.contains_key(&(group.clone(), function.clone())) {
                *group = Some(OTHER.to_owned());
            }
            OTHER.clone_into(name);
        }
        let new = |(function, path, group, name, kind): &OpKey| {
            let mut names = Operation::new(function, name, *kind);
            (names.path, names.group) = (path.clone(), group.clone());
            OpSums::new(names)
        };
        self.operations[table].entry(key).or_insert_with_key(new).add_operation(op);
    }

    fn finish(self) -> Report {
        let mut report = self.totals;
        report.version = VERSION;
        if report.processes.take_if(|count| *count == 1).is_some() {
            report.devices.iter_mut().for_each(|device| device.wall_ns = None);
        } else {
            report.any_busy_ns = None;
        }
        report.gpu_range_ns = self.range.finish();
        report.skipped.take_if(|_| self.lacks_skipped);

        report.functions = self.functions.values().map(RowSums::whole).collect();
        report.functions.sort_by(Row::most_gpu_first);
        for (path, sums) in self.paths {
            let mut row = sums.whole();
            row.path = path;
            report.paths.push(row);
        }
        Row::sort_tree(&mut report.paths, Row::most_gpu_first);
        for ((group, _), sums) in self.groups {
            let mut row = sums.whole();
            row.group = group;
            report.groups.push(row);
        }
        report.groups.sort_by(Row::most_gpu_first);

        let [by_function, by_path, by_group] = [0, 1, 2].map(|table| {
            let mut operations: Vec<_> =
                self.operations[table].values().map(OpSums::whole).collect();
            operations.sort_by_key(|op| Reverse(op.gpu_ns));
            (!self.lacks_operations[table]).then_some(operations)
        });
        report.operations = by_function;
        report.path_operations = by_path.unwrap_or_default();
        report.group_operations = by_group.unwrap_or_default();
        if self.lacks_memory {
            report.memory.clear();
            for row in report.functions.iter_mut().chain(&mut report.paths) {
                [row.allocated_bytes, row.live_bytes, row.peak_bytes, row.missed_allocations] =
                    [None; 4];
            }
        }
        report.idle = self.idle.into_iter().map(idle).collect();
        report.idle.sort_by_key(|row| Reverse(row.idle_ns));
        report
    }
}

fn idle(figures: (String, u64)) -> Idle {
    let mut row = Idle::default();
    (row.function, row.idle_ns) = figures;
    row
}

/// Empty sums for the function of `row`, which is counted under `id`.
fn named(id: String, row: &Row) -> RowSums {
    let mut names = Row::default();
    (names.name, names.id) = (if id == row.id { &row.name } else { &id }.clone(), id);
    RowSums::new(names)
}

fn has_room<K: Ord, V>(table: &BTreeMap<K, V>, key: &K) -> bool {
    table.len() < MOST_ROWS || table.contains_key(key)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn idle_time_is_summed_and_processes_are_counted_through_merges_of_merges() {
        let rows = |idle_ns| vec![idle(("app::f".to_owned(), idle_ns))];
        let mut one = Report::default();
        one.idle = rows(5);
        let merged = join([join([one.clone(), one.clone()]), one]);
        assert_eq!((merged.processes, merged.idle), (Some(3), rows(15)));
    }
}
