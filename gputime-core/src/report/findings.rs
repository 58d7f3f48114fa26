//! What the figures suggest. A finding must account for a good part of the run, and gives its figure.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::{Labels, Report, Row};
use crate::base::units::{Time, percent};
use crate::schema::{OpKind, Quality};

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
    let text = format!(
        "Launch-bound: {} took {} of host time for each of {count} launches, and gave the GPU {} of \
         work with each. Fuse the kernels, or replay them as a graph.",
        labels.of(&row.id),
        Time(host_ns / count),
        Time(gpu_ns / count),
    );
    Some((host_ns - gpu_ns, text))
}

fn waiting(report: &Report, labels: &Labels) -> Option<Finding> {
    // A caller's wait includes its callees', and the place to look is where the sync is.
    let mut in_callees = BTreeMap::<&[String], u64>::new();
    for row in &report.paths {
        if let Some((_, callers)) = row.path.split_last() {
            let wait_ns = in_callees.entry(callers).or_default();
            *wait_ns = wait_ns.saturating_add(row.wait_ns);
        }
    }
    let mut own = BTreeMap::<&str, u64>::new();
    for row in &report.paths {
        let callees = in_callees.get(row.path.as_slice()).copied().unwrap_or(0);
        let wait_ns = own.entry(&row.id).or_default();
        *wait_ns = wait_ns.saturating_add(row.wait_ns.saturating_sub(callees));
    }
    let (id, wait_ns) = own.into_iter().max_by_key(|(_, wait_ns)| *wait_ns)?;
    let text = format!(
        "Waiting on a sync: {} was blocked on the GPU for {}, {} of its host time. If the host has \
         other work, sync later or less often.",
        labels.of(id),
        Time(wait_ns),
        percent(wait_ns, report.function(id)?.host_ns),
    );
    Some((wait_ns, text))
}

fn copies(report: &Report) -> Option<Finding> {
    let is_copy = |kind: &OpKind| matches!(kind, OpKind::H2d | OpKind::D2h | OpKind::D2d);
    let copy_ns = match &report.operations {
        Some(ops) => sum(ops.iter().filter(|op| is_copy(&op.kind)).map(|op| op.gpu_ns)),
        None => {
            let outermost = report.paths.iter().filter(|row| row.path.len() == 1);
            let kinds = outermost.flat_map(|row| &row.kinds_ns);
            sum(kinds.filter(|(kind, _)| is_copy(kind)).map(|(_, ns)| *ns))
        }
    };
    // Operations arrive before their calls, so mid-run they can exceed the total.
    let gpu_ns = report.gpu_ns.filter(|gpu_ns| (gpu_ns / 2 + 1..=*gpu_ns).contains(&copy_ns))?;
    let text = format!(
        "Copies dominate: they took {}{}, {} of the GPU time. Keep data on the device, or copy from \
         pinned memory on a stream of its own.",
        if Quality::is_bound(copy_ns, report.doubt_ns) { "up to " } else { "" },
        Time(copy_ns),
        percent(copy_ns, gpu_ns),
    );
    Some((copy_ns, text))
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
        Time(later),
    );
    Some((excess, text))
}
