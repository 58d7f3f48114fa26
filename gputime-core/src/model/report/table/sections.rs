//! The grids of the table.

use std::fmt;

use super::cells::{self, count, shares, time, time_if_any};
use super::{Table, WIDTH};
use crate::base::grid::{Column, Grid, Ink};
use crate::base::text::printable;
use crate::base::units::{bandwidth, flop_rate};
use crate::model::report::{Distribution, Marks, Report, Row};

const LEGEND: &str =
    "gpu: GPU-only · self: without callees · total: host-inclusive · wait: host blocked on the GPU";
const BUSY: &str = "busy: like gpu, but work that overlaps on several streams counts once";

/// The rows of one grid: the first of a list, which may be longer.
struct Listed<R> {
    rows: Vec<R>,
    left_out: usize,
}

impl<R: Copy> Listed<R> {
    fn new(most: usize, all: impl IntoIterator<Item = R>) -> Self {
        let mut all = all.into_iter();
        Self { rows: all.by_ref().take(most).collect(), left_out: all.count() }
    }

    fn names(&self, heading: &str, mut cell: impl FnMut(R) -> String) -> Column {
        Column::new(heading, true, self.rows.iter().map(|row| (cell(*row), Ink::Plain)))
    }

    fn figures(&self, heading: &str, cell: impl Fn(R) -> String) -> Column {
        Column::new(heading, false, self.rows.iter().map(|row| (cell(*row), Ink::Plain)))
    }
}

impl Table<'_> {
    pub(super) fn call_tree(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let all =
            if self.report.paths.is_empty() { &self.report.functions } else { &self.report.paths };
        let list = Listed::new(self.most_rows.saturating_mul(4), all);
        let mut branches = branches(&list.rows).into_iter();
        let names =
            list.names("function", |row| branches.next().unwrap_or_default() + &self.label(row));
        let overlaps = |row: &&Row| {
            row.busy_ns.zip(row.gpu_ns).is_some_and(|(busy, gpu)| busy < gpu - gpu / 100)
        };
        let show_busy = list.rows.iter().any(overlaps);
        let busy = show_busy
            .then(|| list.figures("busy", |row| cells::gpu(row, row.busy_ns, self.report)));
        self.section(f, &list, [names].into_iter().chain(self.totals(&list)).chain(busy))?;
        let mut legends = [(!list.rows.is_empty(), LEGEND), (show_busy, BUSY)]
            .into_iter()
            .filter(|(applies, _)| *applies);
        legends.try_for_each(|(_, legend)| self.paragraph(f, Ink::Aside, "", legend))
    }

    fn marks(&self, row: &Row) -> Marks {
        Marks::of_row(row, self.report)
    }

    fn label(&self, row: &Row) -> String {
        self.labels.of(&row.id)
    }

    fn totals(&self, list: &Listed<&Row>) -> [Column; 7] {
        let part = |row: &&Row| (row.gpu_ns, self.marks(row).on_share(row.doubt_ns, self.report));
        [
            list.figures("calls", |row| count(row.calls, self.marks(row).on_host())),
            list.figures("gpu", |row| cells::gpu_or_reason(row, self.report)),
            shares(list.rows.iter().map(part), self.report.gpu_ns),
            list.figures("self", |row| cells::gpu(row, row.gpu_self_ns, self.report)),
            list.figures("total", |row| {
                time_if_any(row.total_ns, Marks::of_total(row, self.report))
            }),
            list.figures("host", |row| time_if_any(row.host_ns, self.marks(row).on_host())),
            list.figures("wait", |row| time_if_any(row.wait_ns, self.marks(row).on_host())),
        ]
    }

    /// How far off each function's estimate may be.
    pub(super) fn ranges(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let all = self.report.functions.iter().filter_map(|row| Some((row, row.gpu_range_ns?)));
        let list = Listed::new(self.most_rows, all);
        let sure = |row| Marks { estimate: false, ..self.marks(row).on_latency() };
        let columns = [
            list.names("estimate for", |(row, _)| self.label(row)),
            list.figures("gpu", |(row, _)| time(row.gpu_ns, self.marks(row))),
            list.figures("at least", |(row, [low, _])| sure(row).time(low)),
            list.figures("at most", |(row, [_, high])| sure(row).time(high)),
        ];
        self.section(f, &list, columns)
    }

    pub(super) fn latencies(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let all = self.report.functions.iter().filter(|row| row.first.is_some());
        let list = Listed::new(self.most_rows, all);
        let latency = |row| self.marks(row).on_latency();
        let later = |row: &Row, pick: fn(&Distribution) -> u64| row.latency.as_ref().map(pick);
        let first = |row: &Row| row.first.map(|first| first.total_ns);
        let part = |row: &Row, ns: Option<u64>, marks: Marks| {
            ns.map_or_else(|| "-".to_owned(), |ns| marks.percent(ns, row.latency_ns))
        };
        let figures = [
            list.figures("first", |row| {
                time(first(row), Marks { estimate: false, ..latency(row) })
            }),
            list.figures("then p50", |row| time(later(row, |all| all.p50_ns), latency(row))),
            list.figures("p95", |row| time(later(row, |all| all.p95_ns), latency(row))),
            list.figures("p99", |row| time(later(row, |all| all.p99_ns), latency(row))),
            list.figures("max", |row| {
                time(later(row, |all| all.max_ns), latency(row).on_longest())
            }),
            // What only seems to be running may have been queued.
            list.figures("queued", |row| {
                part(row, row.queue_ns, Marks::default().over(self.marks(row)))
            }),
            list.figures("running", |row| part(row, row.run_ns, self.marks(row))),
        ];
        let names = list.names("total per call", |row| self.label(row));
        self.section(f, &list, [names].into_iter().chain(unless_blank(figures)))
    }

    /// What the `cpu`, `bytes` and `flops` arguments add.
    pub(super) fn rates(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let has_any = |row: &&Row| row.cpu_ns.or(row.bytes).or(row.flops).is_some();
        let list = Listed::new(self.most_rows, self.report.functions.iter().filter(has_any));
        let rate = |row: &Row, amount: Option<u64>, format: fn(u64, u64) -> String| {
            let known = amount.zip(row.gpu_ns).filter(|_| row.lost == 0);
            known.map_or("-".to_owned(), |(amount, ns)| {
                per_time(self.marks(row), format(amount, ns))
            })
        };
        let figures = [
            list.figures("thread cpu", |row| time(row.cpu_ns, self.marks(row).on_host())),
            list.figures("bandwidth", |row| rate(row, row.bytes, bandwidth)),
            list.figures("compute", |row| rate(row, row.flops, flop_rate)),
        ];
        let names = list.names("function", |row| self.label(row));
        self.section(f, &list, [names].into_iter().chain(unless_blank(figures)))
    }

    pub(super) fn groups(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let list = Listed::new(self.most_rows, &self.report.groups);
        let names = [
            list.names("group", |row| printable(row.group.as_deref().unwrap_or_default())),
            list.names("function", |row| self.label(row)),
        ];
        self.section(f, &list, names.into_iter().chain(self.totals(&list).into_iter().take(5)))
    }

    pub(super) fn operations(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let list = Listed::new(self.most_rows, self.report.operations.iter().flatten());
        let marks = |op| Marks::of_operation(op, self.report);
        // An operation that was lost is in no figure of a single one.
        let each = |op| Marks { partial: false, ..marks(op) };
        let columns = [
            list.names("operation", |op| self.labels.of_operation(op)),
            list.names("in", |op| self.labels.of(&op.function)),
            list.figures("kind", |op| op.kind.to_string()),
            list.figures("count", |op| count(op.count, marks(op).on_host())),
            list.figures("gpu", |op| marks(op).time(op.gpu_ns)),
            list.figures("p50", |op| each(op).time(op.duration.p50_ns)),
            list.figures("max", |op| each(op).on_longest().time(op.duration.max_ns)),
        ];
        let rates = list.figures("bandwidth", |op| {
            op.bytes.map_or(String::new(), |bytes| per_time(each(op), bandwidth(bytes, op.gpu_ns)))
        });
        self.section(f, &list, columns.into_iter().chain(rates.unless_blank()))
    }

    pub(super) fn idle(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Report { idle, lost, pending, .. } = self.report;
        let list = Listed::new(self.most_rows, idle);
        let whole = idle.iter().map(|row| row.idle_ns).reduce(u64::saturating_add);
        // Work that is lost or still to be reported looks like a gap.
        let marks = Marks { bound: *lost > 0 || *pending > 0, ..Marks::default() };
        let columns = [
            list.names("GPU idle while in", |row| self.labels.of(&row.function)),
            list.figures("idle", |row| marks.time(row.idle_ns)),
            shares(list.rows.iter().map(|row| (Some(row.idle_ns), marks.over(marks))), whole),
        ];
        self.section(f, &list, columns)
    }

    fn section<R>(
        &self,
        f: &mut fmt::Formatter<'_>,
        list: &Listed<R>,
        columns: impl IntoIterator<Item = Column>,
    ) -> fmt::Result {
        let columns = Vec::from_iter(columns);
        if list.rows.is_empty() || columns.len() < 2 {
            return Ok(());
        }
        write!(f, "\n{}", Grid { columns, colour: self.colour }.within(WIDTH))?;
        match list.left_out {
            0 => Ok(()),
            more => {
                self.paragraph(f, Ink::Aside, "", &format!("… and {more} more in the JSON report"))
            }
        }
    }
}

fn unless_blank(columns: impl IntoIterator<Item = Column>) -> impl Iterator<Item = Column> {
    columns.into_iter().filter_map(Column::unless_blank)
}

/// A rate over a time that is an upper bound is a lower bound.
fn per_time(time: Marks, rate: String) -> String {
    format!("{}{rate}", Marks::default().over(time))
}

/// The lines that join each row of a tree, given in depth-first order, to its parent.
fn branches(rows: &[&Row]) -> Vec<String> {
    // Walking upwards: whether a later sibling has been met at each depth.
    let mut continues: Vec<bool> = Vec::new();
    let branch = |row: &&Row| {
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
