//! The columns of each list. With labels it is for people; without, it has whole names and every
//! figure, for programs.

use gputime_core::internal::{Labels, Marks};
use gputime_core::{Distribution, Operation, Report, Row};

use super::select::By;
use super::sheet::{Cell, Entry, Sheet};

pub(super) fn sheet(report: &Report, by: By, labels: Option<&Labels>) -> Sheet {
    if by == By::Operation {
        let operations = report.operations.iter().flatten();
        return match operations.clone().next() {
            Some(_) => Sheet::new(operations.map(|op| operation(op, labels))),
            None => Sheet::new([vec![("operation", Cell::Count(None))]]).emptied(),
        };
    }
    match by.rows(report) {
        // A program that reads CSV still needs the header.
        [] => Sheet::new([row(&Row::default(), by, labels)]).emptied(),
        rows => Sheet::new(rows.iter().map(|each| row(each, by, labels))),
    }
}

fn function(id: &str, labels: Option<&Labels>) -> String {
    labels.map_or_else(|| id.to_owned(), |labels| labels.of(id))
}

fn row(row: &Row, by: By, labels: Option<&Labels>) -> Vec<Entry> {
    let mut cells = Vec::new();
    if by == By::Group {
        cells.push(("group", Cell::Name(row.group.clone().unwrap_or_default())));
    }
    cells.push(if by == By::Path {
        let steps: Vec<_> = row.path.iter().map(|id| function(id, labels)).collect();
        ("path", Cell::Name(steps.join(if labels.is_some() { " > " } else { ";" })))
    } else {
        ("function", Cell::Name(function(&row.id, labels)))
    });
    let gpu = |ns| Cell::Time(ns, Marks::of_row(row));
    let latency = |pick: fn(&Distribution) -> u64| Cell::time(row.latency.as_ref().map(pick));
    let per_call = |pick: fn(&Distribution) -> u64| gpu(row.gpu_per_call.as_ref().map(pick));
    cells.extend([
        ("calls", Cell::Count(Some(row.calls))),
        ("gpu_ns", gpu(row.gpu_ns)),
        ("gpu_self_ns", gpu(row.gpu_self_ns)),
        ("total_ns", Cell::time(row.total_ns)),
        ("host_ns", Cell::time(row.host_ns)),
        ("wait_ns", Cell::time(row.wait_ns)),
        ("p50_ns", latency(|latency| latency.p50_ns)),
        ("p99_ns", latency(|latency| latency.p99_ns)),
    ]);
    if labels.is_none() {
        cells.extend([
            ("p95_ns", latency(|latency| latency.p95_ns)),
            ("max_ns", latency(|latency| latency.max_ns)),
            ("first_ns", Cell::time(row.first.map(|first| first.total_ns))),
            ("gpu_p50_ns", per_call(|gpu| gpu.p50_ns)),
            ("gpu_p99_ns", per_call(|gpu| gpu.p99_ns)),
            ("busy_ns", gpu(row.busy_ns)),
            ("cpu_ns", Cell::time(row.cpu_ns)),
            ("bytes", Cell::Count(row.bytes)),
            ("flops", Cell::Count(row.flops)),
            ("quality", Cell::Words(row.quality.map(|word| word.to_string()).unwrap_or_default())),
            ("doubt_ns", Cell::time(row.doubt_ns)),
            ("captured", Cell::Count(Some(row.captured))),
            ("lost", Cell::Count(Some(row.lost))),
        ]);
    }
    cells
}

fn operation(op: &Operation, labels: Option<&Labels>) -> Vec<Entry> {
    let name = labels.map_or_else(|| op.name.clone(), |labels| labels.of_operation(op));
    let gpu = |ns| Cell::Time(Some(ns), Marks::of(Some(op.gpu_ns), op.doubt_ns, Some(op.quality)));
    let mut cells = vec![
        ("operation", Cell::Name(name)),
        ("function", Cell::Name(function(&op.function, labels))),
        ("kind", Cell::Words(op.kind.to_string())),
        ("count", Cell::Count(Some(op.count))),
        ("gpu_ns", gpu(op.gpu_ns)),
        ("p50_ns", gpu(op.duration.p50_ns)),
        ("p99_ns", gpu(op.duration.p99_ns)),
        ("max_ns", gpu(op.duration.max_ns)),
    ];
    if labels.is_none() {
        cells.extend([
            ("bytes", Cell::Count(op.bytes)),
            ("quality", Cell::Words(op.quality.to_string())),
            ("doubt_ns", Cell::time(op.doubt_ns)),
        ]);
    }
    cells
}
