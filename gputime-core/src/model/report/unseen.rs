//! Names the work that is in no function's figure: what the events engine may not have seen, and what
//! came from threads with no timed call.

use std::cmp::Reverse;

use super::{Labels, Marks, Report, Row, UntimedThreads};
use crate::base::text::printable;
use crate::base::units::Time;
use crate::model::schema::{DriverStatus, Quality};

const REMEDY: &str = "The attribute sees the cudarc 0.19 calls in a function's own body; for work in \
    a helper or a library, set GPUTIME_ENGINE=cupti, or add `stream = ..` for a bound.";

/// The note on unseen work, if there is any sign of some.
pub fn unseen_work(report: &Report, labels: &Labels) -> Option<String> {
    let no_driver = matches!(report.driver, Some(DriverStatus::Missing | DriverStatus::Stub));
    if !report.is_by_events() || no_driver {
        return None;
    }
    let signs = [unexplained_waits(report, labels), no_work(report, labels)];
    let signs: Vec<_> = signs.into_iter().flatten().collect();
    (!signs.is_empty()).then(|| format!("{} {REMEDY}", signs.join(" ")))
}

fn unexplained_waits(report: &Report, labels: &Labels) -> Option<String> {
    let mut waits = Vec::from_iter(report.own(|row| row.unexplained_wait_ns.unwrap_or(0)));
    // A caller's may exceed its callees' by waits that are too short to show anything.
    let most = waits.iter().map(|(_, ns)| *ns).max()?;
    waits.retain(|(_, ns)| *ns > most / 20);
    waits.sort_by_key(|(_, ns)| Reverse(*ns));
    let names = listed(waits.iter().map(|(id, _)| labels.of(id)).collect())?;
    let wait_ns = waits.iter().fold(0u64, |sum, (_, ns)| sum.saturating_add(*ns));
    Some(format!(
        "Unseen work in or before {names}: for {} the host was blocked on the GPU while no timed work \
         ran. No `gpu` figure holds that work, even one marked ≤, and it may have held up \
         timed work on other streams.",
        Time(wait_ns)
    ))
}

fn no_work(report: &Report, labels: &Labels) -> Option<String> {
    let saw_nothing = |row: &&Row| {
        row.calls > 0 && row.quality.is_none() && row.captured == 0 && row.wait_ns == 0
    };
    let names = report.functions.iter().filter(saw_nothing).map(|row| labels.of(&row.id));
    Some(format!("No GPU work was seen in {}.", listed(names.collect())?))
}

/// The note on threads with no timed call, if they gave the GPU a tenth of its work.
pub(super) fn untimed_threads(report: &Report) -> Option<String> {
    report.functions.iter().find(|row| row.calls > 0)?;
    let threads = &report.untimed_threads;
    let sum = |figure: fn(&UntimedThreads) -> u64| {
        threads.iter().map(figure).fold(0, u64::saturating_add)
    };
    let (gpu_ns, doubt_ns) = (sum(|threads| threads.gpu_ns), sum(|threads| threads.doubt_ns));
    let name = |name: &str| if name.is_empty() { "(unnamed)".to_owned() } else { printable(name) };
    let names = listed(threads.iter().map(|threads| name(&threads.name)).collect())?;
    let marks = Marks { bound: Quality::is_bound(gpu_ns, doubt_ns), ..Marks::default() };
    (gpu_ns > report.gpu_ns? / 10).then(|| {
        format!(
            "Threads with no timed call enqueued {}: {names}. If a timed call blocks while they work \
             for it, set GPUTIME_ADOPT=on. Otherwise have them enter its span or its `CallHandle`.",
            marks.time(gpu_ns)
        )
    })
}

fn listed(names: Vec<String>) -> Option<String> {
    match names.as_slice() {
        [] => None,
        [first, second, _, _, ..] => {
            Some(format!("{first}, {second} and {} more", names.len() - 2))
        }
        few => Some(few.join(", ")),
    }
}
