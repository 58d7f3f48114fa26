//! The grids of GPU time that follow the call tree.

use std::fmt;

use super::Table;
use super::cells::{self, count, shares, time, time_if_any};
use super::list::{Listed, unless_blank};
use crate::base::grid::Column;
use crate::base::sum::total;
use crate::base::text::printable;
use crate::base::units::flop_rate;
use crate::model::report::{CallPart, Distribution, Marks, Report, Row, SlowCall};

impl Table<'_> {
    pub(super) fn marks(&self, row: &Row) -> Marks {
        Marks::of_row(row, self.report)
    }

    pub(super) fn label(&self, row: &Row) -> String {
        self.labels.of(&row.id)
    }

    pub(super) fn totals(&self, list: &Listed<&Row>) -> [Column; 7] {
        let part = |row: &&Row| (row.gpu_ns, self.marks(row).on_share(row.doubt_ns, self.report));
        [
            list.figures("calls", |row| cells::calls(row, self.marks(row).on_host())),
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

    pub(super) fn slowest(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Of a few calls with nothing to tell them apart, the percentiles have said it all.
        let all = &self.report.slowest;
        let has_fields = all.iter().any(|call| !call.fields.is_empty());
        let is_worth = has_fields || total(self.whole.outermost().map(|row| row.calls)) >= 100;
        let shown = if is_worth { self.most_rows.div_ceil(2) } else { 0 };
        let list = Listed::new(shown, all.iter().take(shown));
        let heading = if self.report.sample > 1 { "slowest timed" } else { "slowest calls" };
        let columns = [
            list.names("fields", SlowCall::fields_text),
            list.figures("total", |call| Marks::of_call(None, call).time(call.total_ns)),
            list.figures("gpu", |call| time(call.gpu_ns, Marks::of_call(call.gpu_ns, call))),
            list.figures("queued", |call| {
                time(call.queue_ns, Marks::default().over(Marks::of_call(call.gpu_ns, call)))
            }),
            list.names("largest part", |call| self.largest_part(call).unwrap_or_default()),
        ];
        let names = list.names(heading, |call| self.labels.of_call(call, self.whole));
        self.section(f, &list, [names].into_iter().chain(unless_blank(columns)))
    }

    fn largest_part(&self, call: &SlowCall) -> Option<String> {
        let CallPart { function, gpu_ns, host_ns, .. } = call.parts.first()?;
        let time = match gpu_ns >= host_ns {
            true => Marks::of_call(Some(*gpu_ns), call).time(*gpu_ns) + " gpu",
            false => Marks::default().time(*host_ns) + " host",
        };
        Some(format!("{time} in {}", self.labels.of(function)))
    }

    /// What the `cpu`, `bytes` and `flops` arguments add.
    pub(super) fn rates(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let has_any = |row: &&Row| row.cpu_ns.or(row.bytes).or(row.flops).is_some();
        let list = Listed::new(self.most_rows, self.report.functions.iter().filter(has_any));
        let rate = |row: &Row, amount: Option<u64>, format: &dyn Fn(Marks, u64, u64) -> String| {
            let known = amount.zip(row.gpu_of_calls()).filter(|_| row.lost == 0);
            known.map_or("-".to_owned(), |(amount, ns)| format(self.marks(row), amount, ns))
        };
        let peak = self.report.peak_bandwidth();
        let bandwidth = |marks: Marks, bytes, ns| marks.bandwidth(bytes, ns, peak);
        // A rate over a time that is an upper bound is a lower bound.
        let compute =
            |marks, flops, ns| format!("{}{}", Marks::default().over(marks), flop_rate(flops, ns));
        let figures = [
            list.figures("thread cpu", |row| time(row.cpu_ns, self.marks(row).on_host())),
            list.figures(bandwidth_heading(peak.is_some()), |row| rate(row, row.bytes, &bandwidth)),
            list.figures("compute", |row| rate(row, row.flops, &compute)),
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
        let Report { operations, path_operations, .. } = self.report;
        let by_function = operations.as_deref().unwrap_or_default();
        let all = if path_operations.is_empty() { by_function } else { path_operations };
        let list = Listed::new(self.most_rows, all);
        let marks = |op| Marks::of_operation(op, self.report);
        // An operation that was lost is in no figure of a single one.
        let each = |op| Marks { partial: false, ..marks(op) };
        let columns = [
            list.names("operation", |op| self.labels.of_operation(op)),
            list.names("in", |op| self.labels.of_owner(op)),
            list.figures("kind", |op| op.kind.to_string()),
            list.figures("count", |op| count(op.count, marks(op).on_host())),
            list.figures("gpu", |op| marks(op).time(op.gpu_ns)),
            list.figures("p50", |op| each(op).time(op.duration.p50_ns)),
            list.figures("max", |op| each(op).on_longest().time(op.duration.max_ns)),
        ];
        let rate = |op| Marks::bandwidth_of(op, self.report).unwrap_or_default();
        let has_share = list.rows.iter().any(|op| rate(op).ends_with(')'));
        let rates = list.figures(bandwidth_heading(has_share), rate);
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
}

fn bandwidth_heading(has_share: bool) -> &'static str {
    if has_share { "bandwidth (of peak)" } else { "bandwidth" }
}
