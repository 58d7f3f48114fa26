//! The columns of each list. With labels it is for people; without, it has whole names and every
//! figure, for programs.

use gputime_core::internal::{Bytes, Labels, Marks, OTHER, time_range};
use gputime_core::{Distribution, HostParts, Operation, Report, Row};

use super::select::By;
use super::sheet::{Cell, Entry, Sheet};

pub(super) fn sheet(report: &Report, by: By, labels: Option<&Labels>) -> Sheet {
    if by == By::Operation {
        let operations = report.operations.iter().flatten();
        return match operations.clone().next() {
            Some(_) => Sheet::new(operations.map(|op| operation(op, report, labels))),
            None => Sheet::new([vec![("operation", Cell::count(None))]]).emptied(),
        };
    }
    match by.rows(report) {
        // A program that reads CSV still needs the header.
        [] => Sheet::new([row(&Row::default(), report, by, labels)]).emptied(),
        rows => Sheet::new(rows.iter().map(|each| row(each, report, by, labels))),
    }
}

fn function(id: &str, labels: Option<&Labels>) -> String {
    labels.map_or_else(|| id.to_owned(), |labels| labels.of(id))
}

fn row(row: &Row, report: &Report, by: By, labels: Option<&Labels>) -> Vec<Entry> {
    let mut cells = Vec::new();
    if by == By::Group {
        cells.push(("group", Cell::Name(row.group.clone().unwrap_or_default())));
    }
    let mark = labels.map_or("", |_| row.running_mark());
    cells.push(if by == By::Path {
        let steps: Vec<_> = row.path.iter().map(|id| function(id, labels)).collect();
        ("path", Cell::Name(steps.join(if labels.is_some() { " > " } else { ";" }) + mark))
    } else {
        ("function", Cell::Name(function(&row.id, labels) + mark))
    });
    let marks = Marks::of_row(row, report);
    let (on_host, on_latency) = (marks.on_host(), marks.on_latency());
    let part = |ns| Cell::Time(ns, Marks::of_part(ns, row, report));
    let latency =
        |pick: fn(&Distribution) -> u64| Cell::Time(row.latency.as_ref().map(pick), on_latency);
    let per_call = |pick: fn(&Distribution) -> u64| Cell::time(row.gpu_per_call.as_ref().map(pick));
    cells.extend([
        ("calls", Cell::Count(Some(row.calls), on_host)),
        ("gpu_ns", part(row.gpu_ns)),
        ("gpu_self_ns", part(row.gpu_self_ns)),
        ("total_ns", Cell::Time(Some(row.total_ns), Marks::of_total(row, report))),
        ("host_ns", Cell::Time(Some(row.host_ns), on_host)),
        ("wait_ns", Cell::Time(Some(row.wait_ns), on_host)),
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
            ("busy_ns", Cell::time(row.busy_ns)),
            ("cpu_ns", Cell::time(row.cpu_ns)),
            ("bytes", Cell::count(row.bytes)),
            ("flops", Cell::count(row.flops)),
            ("quality", Cell::Words(row.quality.map(|word| word.to_string()).unwrap_or_default())),
            ("doubt_ns", Cell::time(row.doubt_ns)),
            ("captured", Cell::count(row.captured)),
            ("lost", Cell::count(row.lost)),
            ("unexplained_wait_ns", Cell::time(row.unexplained_wait_ns)),
        ]);
    }
    cells.extend(trust(marks, row.gpu_range_ns, report, labels));
    cells.extend(host_and_memory(row, report, labels.is_some()));
    cells
}

/// People are shown only the columns that the report has figures for.
fn host_and_memory(row: &Row, report: &Report, for_people: bool) -> Vec<Entry> {
    let on_host = Marks::of_row(row, report).on_host();
    let mut cells = vec![("host_self_ns", Cell::Time(row.host_self_ns, on_host))];
    if for_people {
        let launches = Cell::figure(row.launches_per_call(), Marks::of_launches(row, report));
        cells.push(("launches/call", launches));
        if report.functions.iter().all(|row| row.host_self_ns.is_none()) {
            cells.clear();
        }
        if !report.memory.is_empty() {
            let peak = row.peak_bytes.map(|bytes| Bytes(bytes).to_string());
            cells.push(("at the peak", Cell::figure(peak, Marks::of_held(row, report))));
        }
        return cells;
    }
    let part = |pick: fn(HostParts) -> u64| Cell::time(row.host_parts.map(pick));
    let marks = |marks: Option<Marks>| Cell::Words(marks.unwrap_or_default().to_string());
    cells.extend([
        ("launches", Cell::count(row.launches)),
        ("launching_ns", part(|parts| parts.launching_ns)),
        ("allocating_ns", part(|parts| parts.allocating_ns)),
        ("copying_ns", part(|parts| parts.copying_ns)),
        ("waiting_ns", part(|parts| parts.waiting_ns)),
        ("own_ns", part(|parts| parts.own_ns)),
        ("allocating_marks", marks(row.host_parts.map(|_| Marks::of_allocating(row, report)))),
        ("allocated_bytes", Cell::count(row.allocated_bytes)),
        ("live_bytes", Cell::count(row.live_bytes)),
        ("peak_bytes", Cell::count(row.peak_bytes)),
        ("memory_marks", marks(row.peak_bytes.map(|_| Marks::of_held(row, report)))),
        ("running", Cell::Words(if row.running { "true" } else { "" }.to_owned())),
    ]);
    cells
}

/// For people, the one that took the most time, and how many others there are.
fn shapes(op: &Operation, for_people: bool) -> String {
    let each = op.shapes.iter().map(|shape| format!("{}/{}", shape.grid, shape.block));
    let mut each: Vec<_> = each.map(|text| text.trim_end_matches('/').to_owned()).collect();
    if for_people && each.len() > 1 {
        let is_cut = op.shapes.iter().any(|shape| shape.grid == OTHER);
        let more = format!("and {}{} more", if is_cut { "≥" } else { "" }, each.len() - 1);
        each.retain(|text| text != OTHER);
        each.splice(each.len().min(1).., [more]);
    }
    each.join(" ")
}

fn operation(op: &Operation, report: &Report, labels: Option<&Labels>) -> Vec<Entry> {
    let name = labels.map_or_else(|| op.name.clone(), |labels| labels.of_operation(op));
    let marks = Marks::of_operation(op, report);
    let each = Marks { partial: false, ..marks };
    let mut cells = vec![
        ("operation", Cell::Name(name)),
        match labels {
            _ if op.path.is_empty() => ("function", Cell::Name(function(&op.function, labels))),
            Some(labels) => ("path", Cell::Name(labels.of_path(&op.path))),
            None => ("path", Cell::Name(op.path.join(";"))),
        },
        ("kind", Cell::Words(op.kind.to_string())),
        ("count", Cell::Count(Some(op.count), marks.on_host())),
        ("gpu_ns", Cell::Time(Some(op.gpu_ns), marks)),
        ("p50_ns", Cell::Time(Some(op.duration.p50_ns), each)),
        ("p99_ns", Cell::Time(Some(op.duration.p99_ns), each)),
        ("max_ns", Cell::Time(Some(op.duration.max_ns), each.on_longest())),
    ];
    if labels.is_none() {
        cells.extend([
            ("bytes", Cell::count(op.bytes)),
            ("quality", Cell::Words(op.quality.to_string())),
            ("doubt_ns", Cell::time(op.doubt_ns)),
        ]);
    }
    cells.extend(trust(marks, op.gpu_range_ns, report, labels));
    if let Some(group) = &op.group {
        cells.insert(0, ("group", Cell::Name(group.clone())));
    }
    if labels.is_none() || report.operations.iter().flatten().any(|op| !op.shapes.is_empty()) {
        cells.push(("shapes", Cell::Name(shapes(op, labels.is_some()))));
    }
    cells
}

/// The range of an estimate and, for programs, the marks that bare numbers cannot carry.
fn trust(
    marks: Marks,
    range: Option<[u64; 2]>,
    report: &Report,
    labels: Option<&Labels>,
) -> Vec<Entry> {
    match labels {
        None => vec![
            ("marks", Cell::Words(marks.to_string())),
            ("gpu_low_ns", Cell::time(range.map(|[low, _]| low))),
            ("gpu_high_ns", Cell::time(range.map(|[_, high]| high))),
        ],
        Some(_) if report.gpu_range_ns.is_none() => Vec::new(),
        Some(_) => vec![("gpu_range", Cell::figure(range.map(time_range), Marks::default()))],
    }
}
