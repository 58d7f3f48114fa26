//! What the figures suggest. A finding must bear on what limits the run, account for a good part of it,
//! and give its figure.

use std::cmp::Reverse;

use super::{HostParts, Labels, Limit, Marks, Operation, Report, Row, UNTIMED, Verdict};
use crate::base::sum::total;
use crate::base::units::Time;
use crate::model::schema::{OpKind, Quality};

const MOST_FINDINGS: usize = 3;
/// Less time than this is not worth anyone's attention, whatever its share.
const LEAST_NS: u64 = 1_000_000;
/// Fewer launches or allocations make no loop.
const MANY: u64 = 100;

/// The time at stake, and the sentence.
type Finding = (u64, String);

/// Those with the most time at stake come first.
pub fn findings(report: &Report, labels: &Labels) -> Vec<String> {
    let verdict = Verdict::of(report);
    let idle_ns = verdict.as_ref().map_or(0, |verdict| verdict.shares.idle_ns());
    let least = in_all(LEAST_NS.max(report.wall_ns / 10), report);
    let mut all = match verdict.and_then(|verdict| verdict.limit) {
        Some(Limit::Gpu) => vec![underfilled(report, labels), pageable(report, labels)],
        Some(Limit::Copies) => {
            vec![pageable(report, labels).filter(|(ns, _)| *ns >= least).or_else(|| copies(report))]
        }
        Some(limit) => vec![
            match limit {
                Limit::Launching => launch_bound(report, labels, idle_ns),
                _ => host_work(report, labels),
            },
            allocating(report, labels),
            waiting(report, labels, idle_ns),
            pageable(report, labels),
        ],
        None => vec![kept_up(report, labels), copies(report)],
    };
    all.push(slow_first_call(report, labels));
    let mut found: Vec<_> = all.into_iter().flatten().filter(|(ns, _)| *ns >= least).collect();
    found.sort_by_key(|(ns, _)| Reverse(*ns));
    found.into_iter().take(MOST_FINDINGS).map(|(_, text)| text).collect()
}

/// A time that is known of one process, as if it were of each.
fn in_all(ns: u64, report: &Report) -> u64 {
    ns.saturating_mul(report.processes.unwrap_or(1))
}

/// It names the outermost call, which is what a graph would replace.
fn launch_bound(report: &Report, labels: &Labels, idle_ns: u64) -> Option<Finding> {
    let row = report.outermost().max_by_key(|row| (row.launches, row.host_ns))?;
    let kernels = report.operations.iter().flatten().filter(|op| op.kind == OpKind::Kernel);
    let all = total(kernels.map(|op| op.count));
    let (who, marks, count, host_ns, gpu_ns) = match row.launches.filter(|count| *count > all / 2) {
        Some(count) => {
            let host_ns = row.host_ns.saturating_sub(row.wait_ns);
            (labels.of(&row.id), Marks::of_row(row, report), count, host_ns, row.gpu_of_calls()?)
        }
        None => {
            let wall_ns = in_all(report.wall_ns, report);
            ("the run".to_owned(), Marks::of_report(report), all, wall_ns, report.gpu_ns?)
        }
    };
    (count >= MANY).then(|| {
        let text = format!(
            "Launch-bound: {who} took {} of host time for each of {}{count} launches, and gave the GPU {} \
             of work with each. Fuse the kernels, or replay them as a graph.",
            marks.on_latency().time(host_ns / count),
            marks.on_latency(),
            marks.time(gpu_ns / count),
        );
        (in_all(idle_ns, report), text)
    })
}

fn host_work(report: &Report, labels: &Labels) -> Option<Finding> {
    const REMEDY: &str =
        "Do that beside the GPU's work, or time its parts with `gputime::region!`.";
    if let Some(idle) = report.idle.first() {
        let place = match idle.function.as_str() {
            UNTIMED => "outside any timed function".to_owned(),
            id => format!("in {}", labels.of(id)),
        };
        let time = Marks { bound: report.pending > 0, ..Marks::default() }.time(idle.idle_ns);
        let (gpus, each_ns) = match report.devices.len() as u64 {
            ..2 => (format!("the GPU was idle for {time}"), idle.idle_ns),
            count => (
                format!("the {count} GPUs were idle for {time} in all"),
                in_all(idle.idle_ns / count, report),
            ),
        };
        let text = format!("Host work: {gpus} while the host was {place}.");
        return Some((each_ns, format!("{text} {REMEDY}")));
    }
    let waits = report.own(|row| row.wait_ns);
    let own = |row: &Row| Some(row.host_self_ns?.saturating_sub(*waits.get(&*row.id)?));
    let rows = report.functions.iter().filter_map(|row| Some((own(row)?, row)));
    let (own_ns, row) = rows.max_by_key(|(own_ns, _)| *own_ns)?;
    let (name, time) = (labels.of(&row.id), Marks::of_row(row, report).on_host().time(own_ns));
    Some((own_ns, format!("Host work: {name} took {time} besides its callees and waits. {REMEDY}")))
}

/// It names the function that makes the most of them itself.
fn allocating(report: &Report, labels: &Labels) -> Option<Finding> {
    let part = |figure: fn(HostParts) -> u64| move |row: &Row| row.host_parts.map_or(0, figure);
    let (time, count) = (part(|it| it.allocating_ns), part(|it| it.allocations));
    // Memory that is known to stay is a model being loaded. In an interval, more can be live than is new.
    let stays = |(live, all): (u64, u64)| (all - all / 10..=all).contains(&live) && all > 0;
    let is_loop = |row: &&Row| {
        count(row) >= MANY && !row.live_bytes.zip(row.allocated_bytes).is_some_and(stays)
    };
    let loops = report.outermost().filter(is_loop);
    let (all_ns, all) = (total(loops.clone().map(time)), total(loops.map(count)));
    let (id, _) = report.own(count).into_iter().max_by_key(|(_, count)| *count)?;
    let marks = Marks::of_allocating(report.function(id)?, report);
    let text = format!(
        "Allocation in a hot loop: {marks}{all} allocations took {}, most of all in {}. \
         Allocate once, and use the buffers again.",
        marks.time(all_ns),
        labels.of(id),
    );
    Some((all_ns, text))
}

/// A region cannot count its launches, and holds the gaps between them. But if it ends as soon as the
/// host has done, the GPU was keeping up.
fn kept_up(report: &Report, labels: &Labels) -> Option<Finding> {
    let candidates = report.functions.iter().filter_map(|row| {
        let gpu_ns = row.gpu_of_calls().filter(|_| row.run_ns.is_some())?;
        let own_regions = row.gpu_self_ns?.min(*row.kinds_ns.get(&OpKind::Region)?);
        let host_ns = row.host_ns.saturating_sub(row.wait_ns);
        let is_region = own_regions >= gpu_ns - gpu_ns / 10 && row.doubt_ns > gpu_ns / 2;
        let in_step = gpu_ns > host_ns / 2 && row.latency_ns.saturating_sub(host_ns) < host_ns / 5;
        (is_region && in_step).then_some((host_ns.min(gpu_ns), host_ns, gpu_ns, row))
    });
    let (at_stake, host_ns, gpu_ns, row) = candidates.max_by_key(|(at_stake, ..)| *at_stake)?;
    let marks = Marks::of_row(row, report);
    let text = format!(
        "{} is probably launch-bound, unless it syncs inside a library: its work ended almost as soon \
         as the host's {} did, so much of its {} may be gaps between launches. GPUTIME_ENGINE=cupti \
         tells them apart.",
        labels.of(&row.id),
        marks.on_host().time(host_ns),
        marks.time(gpu_ns),
    );
    Some((at_stake, text))
}

/// A sync costs only the time for which it leaves the GPU idle.
fn waiting(report: &Report, labels: &Labels, idle_ns: u64) -> Option<Finding> {
    // A caller's wait includes its callees', and the place to look is where the sync is.
    let waiting = |row: &Row| row.host_parts.map_or(row.wait_ns, |parts| parts.waiting_ns);
    let (id, wait_ns) = report.own(waiting).into_iter().max_by_key(|(_, ns)| *ns)?;
    let row = report.function(id)?;
    let marks = Marks::of_row(row, report).on_host();
    let text = format!(
        "Waiting on a sync: {} was blocked on the GPU for {}, {} of its host time, so the two take turns. \
         Sync later or less often.",
        labels.of(id),
        marks.time(wait_ns),
        marks.percent(wait_ns, row.host_ns),
    );
    Some((wait_ns.min(in_all(idle_ns, report)), text))
}

/// The sum of a part of the operations' time, its marks, and the operation with the most of it.
fn among_operations(
    report: &Report,
    part: fn(&Operation) -> Option<u64>,
) -> Option<(u64, Marks, &Operation)> {
    let ops = report.operations.iter().flatten().filter(|op| part(op).is_some());
    let sum_ns = total(ops.clone().filter_map(part));
    let bound = Quality::is_bound(sum_ns, total(ops.clone().map(|op| op.doubt_ns)));
    Some((sum_ns, Marks { bound, ..Marks::of_report(report) }, ops.max_by_key(|op| part(op))?))
}

fn pageable(report: &Report, labels: &Labels) -> Option<Finding> {
    /// Pinning does little for smaller ones.
    const LARGE: u64 = 64 << 10;
    let (copy_ns, marks, op) = among_operations(report, |op| {
        op.pageable_ns.filter(|_| op.bytes.unwrap_or(0) / op.count.max(1) >= LARGE)
    })?;
    let text = format!(
        "Pageable copies took {}, most of all in {}. They block the host, and are slower than the link. \
         Copy from pinned memory on a stream of its own, or keep the data on the device.",
        marks.time(copy_ns),
        labels.of(&op.function),
    );
    Some((copy_ns, text))
}

fn underfilled(report: &Report, labels: &Labels) -> Option<Finding> {
    let (small_ns, marks, op) = among_operations(report, |op| op.underfilled_ns)?;
    let text = format!(
        "Kernels too small to fill the device took {}, most of all {} in {}. They have blocks for at most \
         half of its multiprocessors: give them more, batch them, or run them side by side.",
        marks.time(small_ns),
        labels.of_operation(op),
        labels.of(&op.function),
    );
    // Those that overlapped may have filled it together.
    let overlap = report.devices.iter().map(|device| device.gpu_ns.saturating_sub(device.busy_ns));
    Some((small_ns.saturating_sub(total(overlap).saturating_mul(2)), text))
}

fn copies(report: &Report) -> Option<Finding> {
    // Without the operations, any doubt may be the copies', or else the other work's.
    let (copy_ns, most_doubt, least_doubt) = match &report.operations {
        Some(ops) => {
            let copies = ops.iter().filter(|op| op.kind.is_copy());
            let doubt_ns = total(copies.clone().map(|op| op.doubt_ns));
            (total(copies.map(|op| op.gpu_ns)), doubt_ns, doubt_ns)
        }
        None => {
            let kinds = report.outermost().flat_map(|row| &row.kinds_ns);
            (total(kinds.filter(|(kind, _)| kind.is_copy()).map(|(_, ns)| *ns)), report.doubt_ns, 0)
        }
    };
    // Operations arrive before their calls, so mid-run they can exceed the total.
    let gpu_ns = report.gpu_ns.filter(|gpu_ns| copy_ns <= *gpu_ns)?;
    let unseen_ns = total(report.own(|row| row.unexplained_wait_ns.unwrap_or(0)).into_values());
    let marks = Marks { bound: Quality::is_bound(copy_ns, most_doubt), ..Marks::of_report(report) };
    let text = format!(
        "Copies dominate: they took {}, {} of the GPU time. Keep data on the device, or copy on a \
         stream of its own, beside the kernels.",
        marks.time(copy_ns),
        marks.on_share(least_doubt, report).percent(copy_ns, gpu_ns),
    );
    (copy_ns > gpu_ns.saturating_add(unseen_ns) / 2).then_some((copy_ns, text))
}

fn slow_first_call(report: &Report, labels: &Labels) -> Option<Finding> {
    let slow = |row: &Row| {
        let (first, later) = (row.first?.total_ns, row.latency.as_ref()?);
        (later.count >= 3 && first / 5 > later.p50_ns && first / 2 > later.p95_ns)
            .then(|| (first - later.p50_ns, first, later.p50_ns))
    };
    let candidates = || report.functions.iter().filter_map(|row| Some((slow(row)?, row)));
    let most = candidates().map(|((excess, ..), _)| excess).max()?;
    // A slow callee makes its callers slow too. The shortest call that explains it is the cause.
    let ((excess, first, later), row) = candidates()
        .filter(|((excess, ..), _)| *excess >= most - most / 5)
        .min_by_key(|((_, first, _), _)| *first)?;
    let text = format!(
        "A slow first call: {} took {} at first, and then {}. Warm it up before the work that matters.",
        labels.of(&row.id),
        Time(first),
        Marks::of_row(row, report).on_latency().time(later),
    );
    Some((excess, text))
}
