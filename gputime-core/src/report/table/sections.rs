//! The grids of the table.

use std::fmt;

use super::Table;
use super::cells::{self, count, share, time, time_if_any};
use super::grid::{self, Column, Ink};
use crate::base::text::printable;
use crate::base::units::{bandwidth, flop_rate, percent};
use crate::report::{Distribution, Operation, Row};
use crate::schema::Quality;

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
            rows.iter().map(|row| cells::gpu(row, row.busy_ns, self.sampled())),
        );
        let show_busy = rows.iter().any(overlaps);
        let columns = [Column::names("function", names)].into_iter().chain(self.totals(rows));
        self.section(f, columns.chain(show_busy.then_some(busy)), rows.len(), all.len())?;
        if !rows.is_empty() {
            self.paragraph(f, Ink::Dim, "", LEGEND)?;
        }
        if show_busy {
            self.paragraph(
                f,
                Ink::Dim,
                "",
                "busy: like gpu, but work that overlaps on several streams counts once",
            )?;
        }
        Ok(())
    }

    fn totals(&self, rows: &[Row]) -> [Column; 7] {
        let column = |heading, cell: &dyn Fn(&Row) -> String| {
            Column::figures(heading, rows.iter().map(cell))
        };
        [
            column("calls", &|row| if row.calls == 0 { "-".to_owned() } else { count(row.calls) }),
            column("gpu", &|row| cells::gpu_or_reason(row, self.sampled())),
            column("share", &|row| share(row.gpu_ns, self.report.gpu_ns)).in_ink(Ink::Cyan),
            column("self", &|row| cells::gpu(row, row.gpu_self_ns, self.sampled())),
            column("total", &|row| time_if_any(row.total_ns)),
            column("host", &|row| time_if_any(row.host_ns)),
            column("wait", &|row| time_if_any(row.wait_ns)),
        ]
    }

    pub(super) fn latencies(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let all: Vec<_> = self.report.functions.iter().filter(|row| row.first.is_some()).collect();
        let rows = &all[..all.len().min(self.most_rows)];
        let column = |heading, cell: &dyn Fn(&Row) -> String| {
            Column::figures(heading, rows.iter().map(|row| cell(row))).unless_blank()
        };
        let later = |heading, pick: fn(&Distribution) -> u64| {
            column(heading, &|row| time(row.latency.as_ref().map(pick)))
        };
        let part = |heading, pick: fn(&Row) -> Option<u64>| {
            column(heading, &|row| {
                pick(row).map_or_else(|| "-".to_owned(), |ns| percent(ns, row.latency_ns))
            })
        };
        let columns = [
            Some(Column::names("total per call", rows.iter().map(|row| self.labels.of(&row.id)))),
            column("first", &|row| time(row.first.map(|first| first.total_ns))),
            later("then p50", |latency| latency.p50_ns),
            later("p95", |latency| latency.p95_ns),
            later("p99", |latency| latency.p99_ns),
            later("max", |latency| latency.max_ns),
            part("queued", |row| row.queue_ns),
            part("running", |row| row.run_ns),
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
                Some((amount, gpu_ns)) => {
                    at_least(Quality::is_bound(gpu_ns, row.doubt_ns), format(amount, gpu_ns))
                }
                None => "-".to_owned(),
            };
            Column::figures(heading, rows.iter().map(cell)).unless_blank()
        };
        let columns = [
            Some(Column::names("function", rows.iter().map(|row| self.labels.of(&row.id)))),
            Column::figures("thread cpu", rows.iter().map(|row| time(row.cpu_ns))).unless_blank(),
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
        let is_bound = |op: &Operation| Quality::is_bound(op.gpu_ns, op.doubt_ns);
        let rate = |op: &Operation| {
            op.bytes.map(|bytes| at_least(is_bound(op), bandwidth(bytes, op.gpu_ns)))
        };
        let columns = [
            Column::names("operation", rows.iter().map(|op| self.labels.of_operation(op))),
            Column::names("in", rows.iter().map(|op| self.labels.of(&op.function))),
            column("kind", &|op| op.kind.to_string()),
            column("count", &|op| count(op.count)),
            column("gpu", &|op| cells::marked(op.gpu_ns, is_bound(op), self.sampled(), false)),
            column("p50", &|op| time(Some(op.duration.p50_ns))),
            column("max", &|op| time(Some(op.duration.max_ns))),
        ];
        let rates = column("bandwidth", &|op| rate(op).unwrap_or_default()).unless_blank();
        self.section(f, columns.into_iter().chain(rates), rows.len(), all.len())
    }

    pub(super) fn idle(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let all = &self.report.idle;
        let rows = &all[..all.len().min(self.most_rows)];
        let whole = all.iter().map(|row| row.idle_ns).reduce(u64::saturating_add);
        // Work that is lost or still to be reported looks like a gap.
        let bound = self.report.lost > 0 || self.report.pending > 0;
        let columns = [
            Column::names(
                "GPU idle while in",
                rows.iter().map(|row| self.labels.of(&row.function)),
            ),
            Column::figures(
                "idle",
                rows.iter().map(|row| cells::marked(row.idle_ns, bound, false, false)),
            ),
            Column::figures("share", rows.iter().map(|row| share(Some(row.idle_ns), whole)))
                .in_ink(Ink::Cyan),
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
        grid::write(f, self.colour, &columns)?;
        if of > shown {
            self.paragraph(
                f,
                Ink::Dim,
                "",
                &format!("… and {} more in the JSON report", of - shown),
            )?;
        }
        Ok(())
    }
}

/// A rate over a time that is an upper bound is a lower bound.
fn at_least(bound: bool, rate: String) -> String {
    if bound { format!("≥{rate}") } else { rate }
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
