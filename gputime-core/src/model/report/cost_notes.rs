//! The notes on what timing cost, and on what would cost less.

use super::Report;
use crate::base::units::{Time, counted, percent};

const WITH_GRAPHS: &str = "CUPTI slows each replay however little is timed, and with graphs it cannot be \
    detached. GPUTIME_ENGINE=events, with `stream =` round each replay, has no such cost.";

pub(super) fn notes(report: &Report) -> impl Iterator<Item = String> {
    [windows(report), while_off(report), while_on(report)].into_iter().flatten()
}

fn windows(report: &Report) -> Option<String> {
    let windows = report.windows.filter(|windows| windows.count > 0)?;
    let mut note = format!(
        "Timing was on for {}, in {}.",
        Time(windows.open_ns),
        counted(windows.count, "window")
    );
    if report.has_gaps() {
        note += " The wall time also holds time in which it was off, of which nothing is known.";
    }
    if windows.pause_ns > 0 {
        note += &format!(
            " Switching CUPTI held up the program for {} in all, and for {} at most.",
            Time(windows.pause_ns),
            Time(windows.longest_pause_ns)
        );
    }
    if windows.count >= 200 && windows.pause_ns > 0 && !report.overhead.graphs {
        note += " The driver keeps about 80 KB of memory each time that CUPTI is attached.";
    }
    Some(note)
}

fn while_off(report: &Report) -> Option<String> {
    let cost = report.overhead;
    let [cost_ns, off_ns] = cost.off_ns.filter(|[cost_ns, off_ns]| *cost_ns > off_ns / 200)?;
    let (about, remedy) = match cost.attached_ns {
        _ if cost.graphs => ("up to", ""),
        Some(_) if report.windows.is_none() => (
            "about",
            " CUPTI takes its share for as long as it is attached. To be rid of that, start with timing \
             off, and turn it on with `gputime::window`.",
        ),
        _ => ("about", ""),
    };
    let (cost, share, off) = (Time(cost_ns), percent(cost_ns, off_ns), Time(off_ns));
    Some(format!(
        "In the {off} for which it was off, timing still cost {about} {cost} ({share}).{remedy}"
    ))
}

fn while_on(report: &Report) -> Option<String> {
    let cost = Some(report.overhead).filter(|cost| cost.is_known() && report.wall_ns > 0)?;
    let share = |ns| format!("{} ({})", Time(ns), percent(ns, report.wall_ns));
    let mut note = format!("Timing cost about {} on the host", share(cost.host_ns));
    if cost.device_ns > 0 {
        note += &format!(" and {} on the GPU", share(cost.device_ns));
    }
    if let Some(ns) = cost.replay_ns.filter(|ns| *ns > cost.host_ns / 10) {
        note += &format!(", and up to {} more in launching replays beside their work", share(ns));
    }
    if let Some(ppm) = cost.budget_ppm {
        note += &format!(", under a budget of {}%", ppm as f64 / 1e4);
    }
    if cost.partial {
        note += ", besides CUPTI's own share, which could not be measured";
    }
    Some(note + &advice(report).unwrap_or_else(|| ".".to_owned()))
}

/// With the stop that comes before it.
fn advice(report: &Report) -> Option<String> {
    let cost = report.overhead;
    let limit_ns = report.wall_ns as f64 * cost.budget_ppm.unwrap_or(10_000) as f64 / 1e6;
    let all_ns = cost.host_ns.saturating_add(cost.replay_ns.unwrap_or(0)).max(cost.device_ns);
    Some(match cost.attached_ns {
        _ if all_ns as f64 <= limit_ns => return None,
        _ if cost.graphs => format!(". {WITH_GRAPHS}"),
        _ if cost.budget_ppm.is_some() => format!(
            ". A budget holds over a longer run, and cannot cut what it costs to pass over a call{}.",
            if report.is_by_events() { ", or to follow the GPU's clock" } else { "" }
        ),
        _ if report.windows.is_some() => return None,
        // Earlier releases advised sampling under CUPTI without knowing what stays.
        stays
            if cost.sample_for_one_percent > report.sample
                && (stays.is_some() || report.is_by_events()) =>
        {
            format!("; GPUTIME_SAMPLE={} would bring that under 1%.", cost.sample_for_one_percent)
        }
        stays => format!(
            ". Of that, {} stays while CUPTI is attached, however little is timed. GPUTIME_BUDGET=1% \
             detaches it between short windows.",
            Time(stays?)
        ),
    })
}
