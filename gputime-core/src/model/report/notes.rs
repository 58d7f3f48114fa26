//! What the reader must know to trust the figures, and what to do about it.

use std::collections::BTreeMap;

use super::unseen::untimed_threads;
use super::{Labels, Marks, Report, cost_notes, unseen_work};
use crate::base::sum::{add, total};
use crate::base::text::printable;
use crate::base::units::{Time, counted};
use crate::model::schema::{Blind, DriverStatus, Loss, OpKind, Quality};

/// A kernel this short reads over 5% high without calibration.
const SHORT_KERNEL_NS: u64 = 100_000;

/// Each is a paragraph.
pub fn notes(report: &Report, labels: &Labels) -> Vec<String> {
    let mut notes = Vec::new();
    let is_cut_short = report.ended() == Some(false);
    if is_cut_short {
        let which = if report.processes.is_some() { "One or more runs" } else { "The run" };
        let is_blind = report.functions.is_empty() && report.is_by_events() && !report.off;
        let hint = match is_blind && report.slowest.is_empty() {
            true => {
                " A `stream =` region is timed only when it ends, so time a loop's body instead."
            }
            false => "",
        };
        notes.push(format!("{which} had not ended at this save: still running, or killed.{hint}"));
    }
    notes.extend(driver(report));
    if report.functions.is_empty() && report.off {
        notes.push(
            "Timing is off, by GPUTIME=off, `enabled(false)` or `set_enabled(false)`.".to_owned(),
        );
    } else if report.functions.is_empty()
        && report.pending == 0
        && !is_cut_short
        && report.slowest.is_empty()
    {
        notes.push(format!(
            "No timed call reached the layer. If any ran, a filter hid them: {FILTER_REMEDY}"
        ));
    }
    if let Some(field) = &report.unmatched_group_by {
        notes.push(format!(
            "No timed call had the field `{}`, so there are no groups. GPUTIME_GROUP_BY takes a name \
             from the attribute's `fields(..)`.",
            printable(field)
        ));
    }
    if let Some(filter) = report.unmatched_spans.as_ref().filter(|_| !report.off) {
        notes.push(format!(
            "No span matched GPUTIME_SPANS={}. A target is a module's path, with `_` for `-`. Set \
             gputime up before the spans are made, and filter the other layers with \
             `.with_filter(..)` instead of the whole subscriber.",
            printable(filter)
        ));
    }
    if report.pending > 0 {
        let calls = counted(report.pending, "call");
        notes.push(format!(
            "{calls} pending: returned, but with GPU work to finish. Only finished work is counted."
        ));
    }
    if report.functions.iter().any(|row| row.running) {
        notes.push(
            "`running`, or `+` after a count, marks a call that has not ended, or whose event was filtered \
             out. Its finished work is counted. Its host time and lost work come at its end."
                .to_owned(),
        );
    }
    notes.extend(report.losses.iter().map(|(loss, count)| lost(*loss, *count)));
    notes.extend(captures(report));
    if report.unowned > 0 {
        notes.push(format!(
            "The calls that replay graphs keep {} with no known captor. A node has none if it was \
             captured outside any timed call or before gputime was set up, if it is in a child \
             graph, or after an update.",
            counted(report.unowned, "operation")
        ));
    }
    notes.extend(bounds(report));
    notes.extend(sampling(report));
    if Marks::of_report(report).unknown {
        notes.push("? marks a quality that only a newer gputime knows.".to_owned());
    }
    notes.extend(unseen_work(report, labels));
    notes.extend(untimed_threads(report));
    if report.is_by_events() {
        notes.extend(calibration(report));
    }
    if report.operations.is_none() {
        notes.push(format!(
            "`busy` and the operations are absent, because `gputime::op` events at TRACE did not arrive: \
             {FILTER_REMEDY}"
        ));
    }
    notes.extend(full_streams(report));
    notes.extend(pools(report));
    notes.extend(memory(report));
    notes.extend(cost_notes::notes(report));
    notes
}

const FILTER_REMEDY: &str = "filter the other layers with `.with_filter(..)` instead of the whole \
    subscriber, or add `info,gputime=trace` to the filter.";

fn driver(report: &Report) -> Option<String> {
    let note = match report.driver? {
        DriverStatus::Old => {
            "The driver is older than CUDA 12.0, so kernels are named by source text."
        }
        DriverStatus::Stub => {
            "The CUDA library in use is the toolkit's stub, so only the host was timed."
        }
        DriverStatus::Missing => "No CUDA driver is loaded, so only the host was timed.",
        _ => return None,
    };
    (!report.functions.is_empty()).then(|| note.to_owned())
}

fn lost(loss: Loss, count: u64) -> String {
    let why = match loss {
        Loss::UnknownStream => {
            "the attribute cannot tell the stream of a graph, or of a builder made elsewhere. Set \
             GPUTIME_ENGINE=cupti, or add `stream = ..`"
        }
        Loss::NoDriver => "no usable CUDA driver was loaded",
        Loss::DriverError => "a driver call that timing needs failed",
        Loss::DeviceFault => "a kernel faulted, which ends all work in its context",
        Loss::BadReading => "the driver gave an impossible time",
        Loss::CaptureBoundary => "a graph capture began or ended inside a region",
        Loss::ContextReset => "the device was reset first. Call `gputime::flush` before a reset",
        Loss::NoRecord => "CUPTI delivered no record",
        Loss::BorrowedStream => {
            "a region cannot keep a bare `&CudaStream` alive. Give it the `Arc<CudaStream>`"
        }
        Loss::EngineFailed => "CUPTI met a fatal error and stopped. Set GPUTIME_ENGINE=events",
        Loss::SharedQueue => {
            "more streams were at work than can be timed without holding each other up. Set \
             CUDA_DEVICE_MAX_CONNECTIONS=32, or GPUTIME_ENGINE=cupti"
        }
        Loss::Backlog | Loss::DroppedCall => {
            "too many were pending. Check for a slow subscriber or a long kernel, or set \
             GPUTIME_SAMPLE or GPUTIME_MAX_PENDING"
        }
        Loss::Outlasted => {
            "they outlasted their window, or what a budget can spend on one call. Under a budget their \
             later callees are listed as outermost calls"
        }
        Loss::NeverDrawn => {
            "the budget timed no call of that function. A longer run or a larger budget is likelier to"
        }
        _ => &format!("`{loss}`, which a newer gputime can explain"),
    };
    let what = counted(
        count,
        if matches!(loss, Loss::DroppedCall | Loss::Outlasted | Loss::NeverDrawn) {
            "call"
        } else {
            "operation"
        },
    );
    format!("{what} lost (* marks the figures that lack them): {why}.")
}

fn captures(report: &Report) -> Option<String> {
    report.functions.iter().find(|row| row.captured > 0)?;
    let is_split = report.sight().sees_all
        && report.operations.iter().flatten().all(|op| op.kind != OpKind::Graph);
    let remedy = match is_split {
        true => "",
        false => {
            " With GPUTIME_ENGINE=cupti, GPUTIME_SPLIT_GRAPHS=on breaks a replay down by \
             the functions that captured it."
        }
    };
    Some(format!(
        "Work that was captured into a graph is timed where the graph is replayed.{remedy}"
    ))
}

fn bounds(report: &Report) -> Option<String> {
    let mut rows = report
        .functions
        .iter()
        .map(|row| Marks::of_part(row.gpu_self_ns.filter(|ns| *ns > 0), row, report));
    let mut operations = report.operations.iter().flatten();
    let in_doubt = rows.any(|marks| marks.bound)
        || operations.any(|op| Quality::is_bound(op.gpu_ns, op.doubt_ns));
    let why = if report.is_by_events() {
        ": the events may also hold host time (a slow launch, a region, a copy of pageable memory) or \
         other streams' work. GPUTIME_ENGINE=cupti measures it exactly"
    } else {
        ""
    };
    in_doubt.then(|| {
        format!(
            "≤ marks an upper bound on the work that was seen{why}. A share or a rate from a bound is \
             marked ≤, ≥, or ≈ if it may be off either way."
        )
    })
}

fn sampling(report: &Report) -> Option<String> {
    let rest = if report.skipped.is_some() {
        "A range allows for rare long calls that the sample missed, and narrows as more are timed."
    } else {
        "Nothing is known of the calls that were left out, so the wall time lacks them, and there are \
         no ranges."
    };
    let one_in = report.sample;
    let about = if report.overhead.budget_ppm.is_some() { "about " } else { "" };
    (one_in > 1).then(|| {
        format!("~ marks an estimate: {about}1 in {one_in} outermost calls was timed. {rest}")
    })
}

fn calibration(report: &Report) -> Option<String> {
    let kernels = report.operations.as_ref()?.iter().filter(|op| op.kind == OpKind::Kernel);
    let short = kernels.filter(|op| {
        !op.calibrated && op.doubt_ns < op.gpu_ns / 4 && op.duration.p50_ns < SHORT_KERNEL_NS
    });
    (short.map(|op| op.gpu_ns).fold(0, u64::saturating_add) > report.gpu_ns? / 20).then(|| {
        "Short kernels read about 4 to 7 µs high. Call `gputime::calibrate(&stream)` once to remove that.".to_owned()
    })
}

fn full_streams(report: &Report) -> Option<String> {
    report.overhead.blocked_ns.map(|ns| {
        format!(
            "Launches waited {} for room in their stream, which holds a third as many when they are \
             timed. Set CUDA_SCALE_LAUNCH_QUEUES=4x, or GPUTIME_ENGINE=cupti.",
            Time(ns)
        )
    })
}

fn pools(report: &Report) -> Option<String> {
    report.functions.iter().find(|row| row.host_parts.is_some_and(|parts| parts.lacks_pools))?;
    let note = "`own` host time holds the calls to memory pools. GPUTIME_MEMORY=on counts them as allocating.";
    Some(note.to_owned())
}

fn memory(report: &Report) -> Vec<String> {
    let mut missed = BTreeMap::new();
    for (why, count) in report.memory.iter().flat_map(|memory| &memory.missed) {
        add(missed.entry(*why).or_default(), *count);
    }
    let lack = |(why, count): (Blind, u64)| {
        let allocations = counted(count, "allocation");
        let what = match why {
            Blind::Earlier => "whatever was allocated before gputime was set up".to_owned(),
            Blind::Stopped => "all that was allocated and freed after CUPTI stopped".to_owned(),
            Blind::Graph => format!("{allocations} in graphs, which hold memory only as they run"),
            Blind::Indirect => format!("{allocations} of managed memory, arrays or mapped memory"),
            Blind::Overflow => format!("{allocations} that came while too many were live"),
            _ => format!("{allocations} (`{why}`, which a newer gputime can explain)"),
        };
        format!("Memory marked {} lacks {what}.", if why == Blind::Stopped { "≈" } else { "≥" })
    };
    let mut notes = Vec::from_iter(missed.into_iter().map(lack));
    if report.sample > 1 && !report.memory.is_empty() {
        let note = "The memory of a call that the sample left out counts for its outermost function alone.";
        notes.push(note.to_owned());
    }
    let failures = total(report.memory.iter().map(|memory| memory.failures));
    if failures > 0 {
        notes
            .push(format!("{} failed for want of device memory.", counted(failures, "allocation")));
    }
    notes
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The spare variants need a wildcard, so the compiler does not check this.
    #[test]
    fn every_known_loss_has_its_own_explanation() {
        for loss in Loss::ALL {
            assert!(!lost(loss, 1).contains("newer gputime"), "{loss}");
        }
    }
}
