//! Joins the reports of many processes into one.
//!
//! A report holds no clock readings and no identities of cards, so nothing here takes a union
//! across processes, or takes two devices for the same one.

mod sums;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use self::sums::{OpSum, RangeSum, RowSum, add_each};
use super::{Idle, OTHER, Operation, Report, Row, VERSION};
use crate::base::sum::{add, add_some};
use crate::schema::OpKind;

const MOST_ROWS: usize = 4096;
const MOST_DEVICES: usize = 1024;

impl Report {
    /// Joins the reports of processes that ran side by side, holding one at a time.
    ///
    /// Rows are summed and their distributions pooled. The wall time, the overhead and each first
    /// call are the largest of any process, and each process's devices are listed apart.
    #[doc(hidden)]
    pub fn merge(reports: impl IntoIterator<Item = Self>) -> Self {
        let mut merger = Merger::default();
        reports.into_iter().for_each(|report| merger.add(report));
        merger.finish()
    }
}

#[derive(Default)]
struct Merger {
    /// The figures that are not in rows.
    totals: Report,
    started: bool,
    range: RangeSum,
    lacks_skipped: bool,
    functions: BTreeMap<String, RowSum>,
    paths: BTreeMap<Vec<String>, RowSum>,
    /// By value, then function.
    groups: BTreeMap<(Option<String>, String), RowSum>,
    /// By function, name and kind.
    operations: BTreeMap<(String, String, OpKind), OpSum>,
    lacks_operations: bool,
    idle: BTreeMap<String, u64>,
}

impl Merger {
    fn add(&mut self, report: Report) {
        self.add_totals(&report);
        for row in &report.functions {
            let id = self.function(&row.id);
            self.functions.entry(id.clone()).or_default().add(id, row);
        }
        report.paths.iter().for_each(|row| self.add_path(row));
        for row in &report.groups {
            let mut key = (row.group.clone(), self.function(&row.id));
            if !has_room(&self.groups, &key) {
                key.0 = Some(OTHER.to_owned());
            }
            self.groups.entry(key.clone()).or_default().add(key.1, row);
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
        }
        totals.off &= report.off;
        totals.unmatched_group_by.take_if(|_| report.unmatched_group_by.is_none());
        if totals.engine != report.engine {
            "mixed".clone_into(&mut totals.engine);
        }
        totals.driver = totals.driver.filter(|driver| Some(*driver) == report.driver);
        add_some(&mut totals.processes, report.processes.or(Some(1)));
        add_some(&mut totals.gpu_ns, report.gpu_ns);
        add(&mut totals.doubt_ns, report.doubt_ns);
        self.range.add(report.gpu_ns, report.doubt_ns, report.gpu_range_ns, report.sample > 1);
        add_some(&mut totals.skipped, report.skipped);
        self.lacks_skipped |= report.sample > 1 && report.skipped.is_none();
        add(&mut totals.lost, report.lost);
        add(&mut totals.pending, report.pending);
        add_each(&mut totals.losses, &report.losses);
        // The overhead is read as a share of the wall time, so it is no more summed than that is.
        let (ours, theirs) = (&mut totals.overhead, report.overhead);
        ours.blocked_ns = ours.blocked_ns.max(theirs.blocked_ns);
        for (largest, figure) in [
            (&mut totals.wall_ns, report.wall_ns),
            (&mut totals.sample, report.sample),
            (&mut ours.host_ns, theirs.host_ns),
            (&mut ours.device_ns, theirs.device_ns),
            (&mut ours.sample_for_one_percent, theirs.sample_for_one_percent),
        ] {
            *largest = figure.max(*largest);
        }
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
            self.paths.entry(path.clone()).or_default().name(OTHER.to_owned(), row);
            path.extend((id != OTHER).then(|| id.clone()));
        }
        self.paths.entry(path).or_default().add(id, row);
    }

    fn add_operation(&mut self, op: Operation) {
        let mut key = (self.function(&op.function), op.name.clone(), op.kind);
        if !has_room(&self.operations, &key) {
            OTHER.clone_into(&mut key.1);
        }
        self.operations.entry(key).or_default().add(op);
    }

    fn finish(self) -> Report {
        let mut functions: Vec<_> = self.functions.into_values().map(RowSum::finish).collect();
        functions.sort_by(Row::most_gpu_first);
        let paths = self.paths.into_iter().map(|(path, sum)| Row { path, ..sum.finish() });
        let mut paths: Vec<_> = paths.collect();
        Row::sort_tree(&mut paths, Row::most_gpu_first);
        let groups = self.groups.into_iter().map(|((group, _), sum)| Row { group, ..sum.finish() });
        let mut groups: Vec<_> = groups.collect();
        groups.sort_by(Row::most_gpu_first);
        let mut operations: Vec<_> =
            self.operations.into_iter().map(|(key, sum)| sum.finish(key)).collect();
        operations.sort_by_key(|op| Reverse(op.gpu_ns));
        // The operations of only some processes would pass for those of all.
        let operations = (!self.lacks_operations).then_some(operations);
        let idle = self.idle.into_iter().map(|(function, idle_ns)| Idle { function, idle_ns });
        let mut idle: Vec<_> = idle.collect();
        idle.sort_by_key(|row| Reverse(row.idle_ns));
        let processes = self.totals.processes.filter(|count| *count > 1);
        Report {
            version: VERSION,
            processes,
            gpu_range_ns: self.range.finish(),
            skipped: self.totals.skipped.filter(|_| !self.lacks_skipped),
            functions,
            paths,
            groups,
            operations,
            idle,
            ..self.totals
        }
    }
}

fn has_room<K: Ord, V>(table: &BTreeMap<K, V>, key: &K) -> bool {
    table.len() < MOST_ROWS || table.contains_key(key)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn idle_time_is_summed_and_processes_are_counted_through_merges_of_merges() {
        let idle = |idle_ns| vec![Idle { function: "app::f".to_owned(), idle_ns }];
        let one = || Report { idle: idle(5), ..Report::default() };
        let merged = Report::merge([Report::merge([one(), one()]), one()]);
        assert_eq!((merged.processes, merged.idle), (Some(3), idle(15)));
    }
}
