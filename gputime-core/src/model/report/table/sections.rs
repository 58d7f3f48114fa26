//! The grids of the table.

use std::fmt;

use super::cells::{self, count, shares, time, time_if_any};
use super::{Table, WIDTH};
use crate::base::grid::{Column, Grid, Ink};
use crate::base::text::printable;
use crate::base::units::{bandwidth, flop_rate};
use crate::model::report::{Distribution, Marks, Operation, Row};

const LEGEND: &str =
    "gpu: GPU-only · self: without callees · total: host-inclusive · wait: host blocked on the GPU";

impl Table<'_> {
    pub(super) fn call_tree(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let all =
            if self.report.paths.is_empty() { &self.report.functions } else { &self.report.paths };
        let rows = &all[..all.len().min(self.most_rows.saturating_mul(4))];
        let names = branches(rows)
            .into_iter()
            .zip(rows)
            .map(|(branch, row)| branch + &self.labels.of(&row.id));
        let overlaps = |row: &Row| {
            row.busy_ns.zip(row.gpu_ns).is_some_and(|(busy, gpu)| busy < gpu - gpu / 100)
        };
        let busy = Column::figures(
            "busy",
            rows.iter().map(|row| cells::gpu(row, row.busy_ns, self.report)),
        );
        let show_busy = rows.iter().any(overlaps);
        let columns = [Column::names("function", names)].into_iter().chain(self.totals(rows));
        self.section(f, columns.chain(show_busy.then_some(busy)), rows.len(), all.len())?;
        if !rows.is_empty() {
            self.paragraph(f, Ink::Aside, "", LEGEND)?;
        }
        if show_busy {
            self.paragraph(
                f,
                Ink::Aside,
                "",
                "busy: like gpu, but work that overlaps on several streams counts once",
            )?;
        }
        Ok(())
    }

    fn marks(&self, row: &Row) -> Marks {
        Marks::of_row(row, self.report)
    }

    fn totals(&self, rows: &[Row]) -> [Column; 7] {
        let column = |heading, cell: &dyn Fn(&Row) -> String| {
            Column::figures(heading, rows.iter().map(cell))
        };
        let part = |row: &Row| (row.gpu_ns, self.marks(row).on_share(row.doubt_ns, self.report));
        [
            column("calls", &|row| count(row.calls, self.marks(row).on_host())),
            column("gpu", &|row| cells::gpu_or_reason(row, self.report)),
            shares(rows.iter().map(part), self.report.gpu_ns),
            column("self", &|row| cells::gpu(row, row.gpu_self_ns, self.report)),
            column("total", &|row| time_if_any(row.total_ns, Marks::of_total(row, self.report))),
            column("host", &|row| time_if_any(row.host_ns, self.marks(row).on_host())),
            column("wait", &|row| time_if_any(row.wait_ns, self.marks(row).on_host())),
        ]
    }

    /// How far off each function's estimate may be.
    pub(super) fn ranges(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let all = self.report.functions.iter().filter_map(|row| Some((row, row.gpu_range_ns?)));
        let all: Vec<_> = all.collect();
        let rows = &all[..all.len().min(self.most_rows)];
        let end = |heading, end: usize| {
            let cell = |(row, range): &(&Row, [u64; 2])| {
                Marks { estimate: false, ..self.marks(row).on_latency() }.time(range[end])
            };
            Column::figures(heading, rows.iter().map(cell))
        };
        let columns = [
            Column::names("estimate for", rows.iter().map(|(row, _)| self.labels.of(&row.id))),
            Column::figures("gpu", rows.iter().map(|(row, _)| time(row.gpu_ns, self.marks(row)))),
            end("at least", 0),
            end("at most", 1),
        ];
        self.section(f, columns.into_iter(), rows.len(), all.len())
    }

    pub(super) fn latencies(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let all: Vec<_> = self.report.functions.iter().filter(|row| row.first.is_some()).collect();
        let rows = &all[..all.len().min(self.most_rows)];
        let column = |heading, cell: &dyn Fn(&Row) -> String| {
            Column::figures(heading, rows.iter().map(|row| cell(row))).unless_blank()
        };
        let latency = |row: &Row| self.marks(row).on_latency();
        let later = |heading, pick: fn(&Distribution) -> u64| {
            column(heading, &|row| time(row.latency.as_ref().map(pick), latency(row)))
        };
        let part = |row: &Row, ns: Option<u64>, marks: Marks| {
            ns.map_or_else(|| "-".to_owned(), |ns| marks.percent(ns, row.latency_ns))
        };
        let columns = [
            Some(Column::names("total per call", rows.iter().map(|row| self.labels.of(&row.id)))),
            column("first", &|row| {
                time(
                    row.first.map(|first| first.total_ns),
                    Marks { estimate: false, ..latency(row) },
                )
            }),
            later("then p50", |latency| latency.p50_ns),
            later("p95", |latency| latency.p95_ns),
            later("p99", |latency| latency.p99_ns),
            column("max", &|row| {
                time(row.latency.as_ref().map(|all| all.max_ns), latency(row).on_longest())
            }),
            // What only seems to be running may have been queued.
            column("queued", &|row| {
                part(row, row.queue_ns, Marks::default().over(self.marks(row)))
            }),
            column("running", &|row| part(row, row.run_ns, self.marks(row))),
        ];
        self.section(f, columns.into_iter().flatten(), rows.len(), all.len())?;
        self.rates(f)
    }

    /// What the `cpu`, `bytes` and `flops` arguments add.
    fn rates(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let has_any = |row: &&Row| row.cpu_ns.or(row.bytes).or(row.flops).is_some();
        let all: Vec<_> = self.report.functions.iter().filter(has_any).collect();
        let rows = &all[..all.len().min(self.most_rows)];
        let rate = |heading, amount: fn(&Row) -> Option<u64>, format: fn(u64, u64) -> String| {
            let cell = |row: &&Row| match amount(row).zip(row.gpu_ns).filter(|_| row.lost == 0) {
                Some((amount, gpu_ns)) => per_time(self.marks(row), format(amount, gpu_ns)),
                None => "-".to_owned(),
            };
            Column::figures(heading, rows.iter().map(cell)).unless_blank()
        };
        let cpu = |row: &&Row| time(row.cpu_ns, self.marks(row).on_host());
        let columns = [
            Some(Column::names("function", rows.iter().map(|row| self.labels.of(&row.id)))),
            Column::figures("thread cpu", rows.iter().map(cpu)).unless_blank(),
            rate("bandwidth", |row| row.bytes, bandwidth),
            rate("compute", |row| row.flops, flop_rate),
        ];
        self.section(f, columns.into_iter().flatten(), rows.len(), all.len())
    }

    pub(super) fn groups(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let all = &self.report.groups;
        let rows = &all[..all.len().min(self.most_rows)];
        let names = [
            Column::names(
                "group",
                rows.iter().map(|row| printable(row.group.as_deref().unwrap_or_default())),
            ),
            Column::names("function", rows.iter().map(|row| self.labels.of(&row.id))),
        ];
        self.section(
            f,
            names.into_iter().chain(self.totals(rows).into_iter().take(5)),
            rows.len(),
            all.len(),
        )
    }

    pub(super) fn operations(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let all = self.report.operations.as_deref().unwrap_or_default();
        let rows = &all[..all.len().min(self.most_rows)];
        let column = |heading, cell: &dyn Fn(&Operation) -> String| {
            Column::figures(heading, rows.iter().map(cell))
        };
        let marks = |op: &Operation| Marks::of_operation(op, self.report);
        // An operation that was lost is in no figure of a single one.
        let each = |op: &Operation| Marks { partial: false, ..marks(op) };
        let rate =
            |op: &Operation| op.bytes.map(|bytes| per_time(each(op), bandwidth(bytes, op.gpu_ns)));
        let columns = [
            Column::names("operation", rows.iter().map(|op| self.labels.of_operation(op))),
            Column::names("in", rows.iter().map(|op| self.labels.of(&op.function))),
            column("kind", &|op| op.kind.to_string()),
            column("count", &|op| count(op.count, marks(op).on_host())),
            column("gpu", &|op| marks(op).time(op.gpu_ns)),
            column("p50", &|op| each(op).time(op.duration.p50_ns)),
            column("max", &|op| each(op).on_longest().time(op.duration.max_ns)),
        ];
        let rates = column("bandwidth", &|op| rate(op).unwrap_or_default()).unless_blank();
        self.section(f, columns.into_iter().chain(rates), rows.len(), all.len())
    }

    pub(super) fn idle(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let all = &self.report.idle;
        let rows = &all[..all.len().min(self.most_rows)];
        let whole = all.iter().map(|row| row.idle_ns).reduce(u64::saturating_add);
        // Work that is lost or still to be reported looks like a gap.
        let marks =
            Marks { bound: self.report.lost > 0 || self.report.pending > 0, ..Marks::default() };
        let parts = rows.iter().map(|row| (Some(row.idle_ns), marks.over(marks)));
        let columns = [
            Column::names(
                "GPU idle while in",
                rows.iter().map(|row| self.labels.of(&row.function)),
            ),
            Column::figures("idle", rows.iter().map(|row| marks.time(row.idle_ns))),
            shares(parts, whole),
        ];
        self.section(f, columns.into_iter(), rows.len(), all.len())
    }

    fn section(
        &self,
        f: &mut fmt::Formatter<'_>,
        columns: impl Iterator<Item = Column>,
        shown: usize,
        of: usize,
    ) -> fmt::Result {
        let columns: Vec<_> = columns.collect();
        if shown == 0 || columns.len() < 2 {
            return Ok(());
        }
        write!(f, "\n{}", Grid { columns, colour: self.colour }.within(WIDTH))?;
        if of > shown {
            self.paragraph(
                f,
                Ink::Aside,
                "",
                &format!("… and {} more in the JSON report", of - shown),
            )?;
        }
        Ok(())
    }
}

/// A rate over a time that is an upper bound is a lower bound.
fn per_time(time: Marks, rate: String) -> String {
    format!("{}{rate}", Marks::default().over(time))
}

/// The lines that join each row of a tree, given in depth-first order, to its parent.
fn branches(rows: &[Row]) -> Vec<String> {
    // Walking upwards: whether a later sibling has been met at each depth.
    let mut continues: Vec<bool> = Vec::new();
    let branch = |row: &Row| {
        let depth = row.path.len().saturating_sub(1);
        continues.resize(depth + 1, false);
        let piece = |level: usize| match (level == depth, continues[level]) {
            (true, true) => "├ ",
            (true, false) => "└ ",
            (false, true) => "│ ",
            (false, false) => "  ",
        };
        let branch = (1..=depth).map(piece).collect();
        continues[depth] = true;
        branch
    };
    let mut branches: Vec<String> = rows.iter().rev().map(branch).collect();
    branches.reverse();
    branches
}
