//! What the figures suggest. A finding must account for a good part of the run, and gives its figure.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::{Labels, Marks, Report, Row};
use crate::base::units::Time;
use crate::model::schema::{OpKind, Quality};

const MOST_FINDINGS: usize = 3;
/// Less time than this is not worth anyone's attention, whatever its share.
const LEAST_NS: u64 = 1_000_000;
/// Fewer launches say nothing about a rate.
const MANY_LAUNCHES: u64 = 100;
/// A host that takes longer than this for each launch is busy with something else.
const SLOWEST_LAUNCH_NS: u64 = 50_000;

/// The time at stake, and the sentence.
type Finding = (u64, String);

/// Those with the most time at stake come first.
pub(super) fn findings(report: &Report, labels: &Labels) -> Vec<String> {
    let all = [
        launch_bound(report, labels),
        kept_up(report, labels),
        waiting(report, labels),
        copies(report),
        slow_first_call(report, labels),
    ];
    let least = LEAST_NS.max(report.wall_ns / 5).saturating_mul(report.processes.unwrap_or(1));
    let mut found: Vec<_> = all.into_iter().flatten().filter(|(ns, _)| *ns >= least).collect();
    found.sort_by_key(|(ns, _)| Reverse(*ns));
    found.into_iter().take(MOST_FINDINGS).map(|(_, text)| text).collect()
}

fn sum(times: impl Iterator<Item = u64>) -> u64 {
    times.fold(0, u64::saturating_add)
}

fn launch_bound(report: &Report, labels: &Labels) -> Option<Finding> {
    let mut launches = BTreeMap::<&str, u64>::new();
    for op in report.operations.iter().flatten().filter(|op| op.kind == OpKind::Kernel) {
        let count = launches.entry(&op.function).or_default();
        *count = count.saturating_add(op.count);
    }
    let candidates = report.functions.iter().filter(|row| row.lost == 0).filter_map(|row| {
        let count = *launches.get(row.id.as_str()).filter(|count| **count >= MANY_LAUNCHES)?;
        let (host_ns, gpu_ns) = (row.host_ns.saturating_sub(row.wait_ns), row.gpu_ns?);
        // `host_ns` includes callees, so it is the cost of these launches only if they did little.
        let are_own = row.gpu_self_ns? >= gpu_ns - gpu_ns / 10;
        (are_own && host_ns / 3 > gpu_ns / 2 && host_ns / count <= SLOWEST_LAUNCH_NS)
            .then_some((host_ns, gpu_ns, count, row))
    });
    let (host_ns, gpu_ns, count, row) = candidates.max_by_key(|(host_ns, ..)| *host_ns)?;
    let marks = Marks::of_row(row, report);
    let text = format!(
        "Launch-bound: {} took {} of host time for each of {}{count} launches, and gave the GPU {} of \
         work with each. Fuse the kernels, or replay them as a graph.",
        labels.of(&row.id),
        marks.on_host().time(host_ns / count),
        marks.on_host(),
        marks.time(gpu_ns / count),
    );
    Some((host_ns - gpu_ns, text))
}

/// A region cannot count its launches, and holds the gaps between them. But if it ends as soon as the
/// host has done, the GPU was keeping up.
fn kept_up(report: &Report, labels: &Labels) -> Option<Finding> {
    let candidates = report.functions.iter().filter_map(|row| {
        let gpu_ns = row.gpu_ns.filter(|_| row.run_ns.is_some())?;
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

fn waiting(report: &Report, labels: &Labels) -> Option<Finding> {
    // A caller's wait includes its callees', and the place to look is where the sync is.
    let (id, wait_ns) = report.own(|row| row.wait_ns).into_iter().max_by_key(|(_, ns)| *ns)?;
    let row = report.function(id)?;
    let marks = Marks::of_row(row, report).on_host();
    let text = format!(
        "Waiting on a sync: {} was blocked on the GPU for {}, {} of its host time. If the host has \
         other work, sync later or less often.",
        labels.of(id),
        marks.time(wait_ns),
        marks.percent(wait_ns, row.host_ns),
    );
    Some((wait_ns, text))
}

fn copies(report: &Report) -> Option<Finding> {
    let is_copy = |kind: &OpKind| matches!(kind, OpKind::H2d | OpKind::D2h | OpKind::D2d);
    // Without the operations, any doubt may be the copies', or else the other work's.
    let (copy_ns, most_doubt, least_doubt) = match &report.operations {
        Some(ops) => {
            let copies = ops.iter().filter(|op| is_copy(&op.kind));
            let doubt_ns = sum(copies.clone().map(|op| op.doubt_ns));
            (sum(copies.map(|op| op.gpu_ns)), doubt_ns, doubt_ns)
        }
        None => {
            let outermost = report.paths.iter().filter(|row| row.path.len() == 1);
            let kinds = outermost.flat_map(|row| &row.kinds_ns);
            (sum(kinds.filter(|(kind, _)| is_copy(kind)).map(|(_, ns)| *ns)), report.doubt_ns, 0)
        }
    };
    // Operations arrive before their calls, so mid-run they can exceed the total.
    let gpu_ns = report.gpu_ns.filter(|gpu_ns| copy_ns <= *gpu_ns)?;
    let unseen_ns = sum(report.own(|row| row.unexplained_wait_ns.unwrap_or(0)).into_values());
    let marks = Marks { bound: Quality::is_bound(copy_ns, most_doubt), ..Marks::of_report(report) };
    let text = format!(
        "Copies dominate: they took {}, {} of the GPU time. Keep data on the device, or copy from \
         pinned memory on a stream of its own.",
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
