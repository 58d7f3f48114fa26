//! The lists of paths, functions and groups. Each figure has the marks that the table gives it.

use std::collections::BTreeMap;

use gputime_core::internal::{Labels, Marks, UNTIMED, flop_rate};
use gputime_core::{Distribution, HostParts, Report, Row};

use super::histogram::Histogram;
use super::list::{Column, Field, Line, List};
use super::memory;

type Entries = Vec<(Column, Option<Field>)>;

pub(super) fn tree(rows: &[Row], report: &Report, labels: &Labels) -> List {
    let mut earlier = BTreeMap::<&[String], usize>::new();
    let lines = rows.iter().enumerate().map(|(index, row)| {
        let mut line = line(row, report, labels);
        let mut callers = (1..row.path.len()).rev().map(|depth| &row.path[..depth]);
        line.parent = callers.find_map(|path| earlier.get(path).copied());
        earlier.insert(&row.path, index);
        line
    });
    List::new("Tree", lines)
}

pub(super) fn flat(title: &'static str, rows: &[Row], report: &Report, labels: &Labels) -> List {
    List::new(title, rows.iter().map(|row| line(row, report, labels)))
}

fn line(row: &Row, report: &Report, labels: &Labels) -> Line {
    let marks = Marks::of_row(row, report);
    let names = vec![
        (Column::new("group", ""), row.group.as_deref().and_then(Field::name)),
        (Column::new("function", ""), Field::name(&labels.of_row(row))),
        (Column::new("calls", ""), Field::count(row.calls, marks.on_host())),
    ];
    let sets = [totals, latencies, host, rates, memory::of_row].map(|set| set(row, report));
    let mut line = Line::new(&row.id, names.into_iter().chain(sets.into_iter().flatten()));
    let histogram = |title, of: &Option<Distribution>, first, marks| {
        Some(Histogram::alone(title, of.as_ref()?, marks).with_first(first, marks))
    };
    let (first_total, first_gpu) = row.first.map(|first| (first.total_ns, first.gpu_ns)).unzip();
    let histograms = [
        histogram("GPU time per call", &row.gpu_per_call, first_gpu.flatten(), marks),
        histogram("Total per call", &row.latency, first_total, marks.on_latency()),
    ];
    line.histograms.extend(histograms.into_iter().flatten());
    line
}

fn totals(row: &Row, report: &Report) -> Entries {
    let (column, marks) = (Column::of("Totals"), Marks::of_row(row, report));
    let part = |ns: Option<u64>| {
        Field::time(
            ns.filter(|ns| *ns > 0 || row.gpu_ns == Some(0)),
            Marks::of_part(ns, row, report),
        )
    };
    let reason = |word: &str| Some(Field::figure(word.to_owned(), None));
    let gpu = match row.gpu_ns {
        None if row.lost > 0 => reason("lost"),
        None if row.captured > 0 => reason("captured"),
        None if row.calls == 0 && row.id != UNTIMED => reason("running"),
        gpu_ns => part(gpu_ns),
    };
    let share = Field::share(row.gpu_ns, report.gpu_ns, marks.on_share(row.doubt_ns, report));
    let total = Field::time_if_any(row.total_ns, Marks::of_total(row, report));
    let on_host = |ns| Field::time_if_any(ns, marks.on_host());
    let [least, most] = range(row.gpu_range_ns, marks);
    vec![
        (column("gpu", "GPU-only time, with callees"), gpu),
        (column("share", "Of all the GPU time"), share),
        (column("at least", "The least that the estimate of GPU time can be"), least),
        (column("at most", "The most that the estimate of GPU time can be"), most),
        (column("self", "GPU time without callees"), part(row.gpu_self_ns)),
        (column("total", "Host-inclusive: from entry to the end of the last work"), total),
        (column("host", "From entry to return"), on_host(row.host_ns)),
        (column("wait", "The host blocked on the GPU"), on_host(row.wait_ns)),
        (
            Column::of(Column::MORE)("busy", "GPU time, with overlaps counted once"),
            part(row.busy_ns),
        ),
    ]
}

/// The two ends of an estimate that has these marks.
pub(super) fn range(ends: Option<[u64; 2]>, marks: Marks) -> [Option<Field>; 2] {
    let sure = Marks { estimate: false, ..marks.on_latency() };
    [0, 1].map(|end| Field::time(ends.map(|ends| ends[end]), sure))
}

fn latencies(row: &Row, report: &Report) -> Entries {
    let (column, marks) = (Column::of("Per call"), Marks::of_row(row, report));
    let latency = marks.on_latency();
    let first = row.first.map(|first| first.total_ns);
    let first = Field::time(first, Marks { estimate: false, ..latency });
    let later =
        |pick: fn(&Distribution) -> u64, marks| Field::time(row.latency.as_ref().map(pick), marks);
    let part = |ns, marks| Field::share(ns, Some(row.latency_ns), marks);
    // What only seems to be running may have been queued.
    let queued = part(row.queue_ns, Marks::default().over(marks));
    vec![
        (column("first", "The first call's total"), first),
        (column("p50", "The median total of the later calls"), later(|all| all.p50_ns, latency)),
        (column("p95", ""), later(|all| all.p95_ns, latency)),
        (column("p99", ""), later(|all| all.p99_ns, latency)),
        (column("max", ""), later(|all| all.max_ns, latency.on_longest())),
        (column("queued", "Work was enqueued, and none of it ran"), queued),
        (column("running", "Some of the call's work ran"), part(row.run_ns, marks)),
    ]
}

fn host(row: &Row, report: &Report) -> Entries {
    let column = Column::of("Host");
    let (on_host, pools) =
        (Marks::of_row(row, report).on_host(), Marks::of_allocating(row, report));
    let part = |pick: fn(HostParts) -> u64, marks| {
        Field::share(row.host_parts.map(pick).filter(|ns| *ns > 0), Some(row.host_ns), marks)
    };
    let launches = row.launches_per_call().map(|count| {
        Field::figure(format!("{}{count}", Marks::of_launches(row, report)), count.parse().ok())
    });
    let own = Field::time(row.host_self_ns.filter(|_| row.host_ns > 0), on_host);
    // The parts are shares of it, so it is beside them too.
    let whole = Field::time_if_any(row.host_ns, on_host).filter(|_| own.is_some());
    vec![
        (column("host", "From entry to return"), whole),
        (column("host self", "Host time with no timed callee under way"), own),
        (column("launches/call", "Kernels and graphs, with those of callees"), launches),
        (column("launching", "In the driver, launching"), part(|it| it.launching_ns, on_host)),
        (column("allocating", "Allocating and freeing"), part(|it| it.allocating_ns, pools)),
        (column("copying", "In copies and fills"), part(|it| it.copying_ns, on_host)),
        (column("waiting", "Blocked on the GPU"), part(|it| it.waiting_ns, on_host)),
        (
            column("own", "The program's code, and other driver calls"),
            part(|it| it.own_ns, Marks::of_own_time(row, report)),
        ),
    ]
}

/// What the `cpu`, `bytes` and `flops` arguments add.
fn rates(row: &Row, report: &Report) -> Entries {
    let (column, marks) = (Column::of("Rates"), Marks::of_row(row, report));
    let rate = |amount: Option<u64>, text: &dyn Fn(u64, u64) -> String| {
        let (amount, ns) = amount.zip(row.gpu_of_calls()).filter(|_| row.lost == 0)?;
        Some(Field::figure(text(amount, ns), amount as f64 / ns.max(1) as f64))
    };
    let bandwidth = |bytes, ns| marks.bandwidth(bytes, ns, report.peak_bandwidth());
    let compute = |flops, ns| format!("{}{}", Marks::default().over(marks), flop_rate(flops, ns));
    vec![
        (column("thread cpu", ""), Field::time(row.cpu_ns, marks.on_host())),
        (column("bandwidth", "In brackets, its share of the peak"), rate(row.bytes, &bandwidth)),
        (column("compute", ""), rate(row.flops, &compute)),
    ]
}
