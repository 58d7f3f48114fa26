//! Joins the reports of many processes into one.
//!
//! A report holds no clock readings and no identities of cards, so nothing here takes a union
//! across processes, or takes two devices for the same one.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use gputime_core::internal::{MIXED, OTHER, OpSums, RangeSum, RowSums, VERSION, add, add_some};
use gputime_core::{Idle, OpKind, Operation, Report, Row, UntimedThreads};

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
    /// By function, name and kind.
    operations: BTreeMap<(String, String, OpKind), OpSums>,
    lacks_operations: bool,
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
        self.lacks_operations |= report.operations.is_none();
        report.operations.into_iter().flatten().for_each(|op| self.add_operation(op));
    }

    fn add_totals(&mut self, report: &Report) {
        let totals = &mut self.totals;
        if !std::mem::replace(&mut self.started, true) {
            (totals.engine, totals.driver) = (report.engine.clone(), report.driver);
            (totals.off, totals.unmatched_group_by) = (true, report.unmatched_group_by.clone());
            totals.unmatched_spans.clone_from(&report.unmatched_spans);
        }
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
        totals.devices.extend(report.devices.iter().take(room).cloned());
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

    fn add_operation(&mut self, op: Operation) {
        let mut key = (self.function(&op.function), op.name.clone(), op.kind);
        if !has_room(&self.operations, &key) {
            OTHER.clone_into(&mut key.1);
        }
        let new = |(function, name, kind): &(String, String, _)| OpSums::new(function, name, *kind);
        self.operations.entry(key).or_insert_with_key(new).add_operation(op);
    }

    fn finish(self) -> Report {
        let mut report = self.totals;
        report.version = VERSION;
        report.processes.take_if(|count| *count == 1);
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

        let mut operations: Vec<_> = self.operations.values().map(OpSums::whole).collect();
        operations.sort_by_key(|op| Reverse(op.gpu_ns));
        // The operations of only some processes would pass for those of all.
        report.operations = (!self.lacks_operations).then_some(operations);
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
