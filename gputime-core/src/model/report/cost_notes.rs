//! The notes on what timing cost, and on what would cost less.

use super::Report;
use crate::base::units::{Time, counted, percent};

const NO_DETACHING: &str = "With graphs it cannot be detached; GPUTIME_ENGINE=events, with `stream =` \
    round each replay, has no such cost.";

pub(super) fn notes(report: &Report) -> impl Iterator<Item = String> {
    [windows(report), while_off(report), while_on(report)].into_iter().flatten()
}

fn windows(report: &Report) -> Option<String> {
    let windows = report.windows?;
    let mut note = format!(
        "Timing was on for {}, in {}.",
        Time(windows.open_ns),
        counted(windows.count, "window")
    );
    if report.has_gaps() {
        note += " The wall time also holds the time between them, of which nothing is known.";
    }
    if windows.pause_ns > 0 {
        note += &format!(
            " Switching CUPTI held up the program for {} in all, and for {} at most.",
            Time(windows.pause_ns),
            Time(windows.longest_pause_ns)
        );
    }
    Some(note)
}

fn while_off(report: &Report) -> Option<String> {
    let [cost_ns, off_ns] =
        report.overhead.off_ns.filter(|[cost_ns, off_ns]| *cost_ns > off_ns / 1000)?;
    let remedy = match (report.overhead.attached_ns, report.overhead.graphs) {
        _ if cost_ns < off_ns / 100 => "",
        (_, true) => {
            &format!(" CUPTI takes its share for as long as it is attached. {NO_DETACHING}")
        }
        (Some(_), _) if report.windows.is_none() => {
            " CUPTI takes its share for as long as it is attached. To be rid of that, start with timing \
             off, and turn it on with `gputime::window`."
        }
        _ => "",
    };
    let (cost, share, off) = (Time(cost_ns), percent(cost_ns, off_ns), Time(off_ns));
    Some(format!(
        "In the {off} for which it was off, timing still cost about {cost} ({share}).{remedy}"
    ))
}

fn while_on(report: &Report) -> Option<String> {
    let cost = Some(report.overhead).filter(|cost| cost.is_known() && report.wall_ns > 0)?;
    let share = |ns| format!("{} ({})", Time(ns), percent(ns, report.wall_ns));
    let mut note = format!("Timing cost about {} on the host", share(cost.host_ns));
    if cost.device_ns > 0 {
        note += &format!(" and {} on the GPU", share(cost.device_ns));
    }
    let limit_ppm = cost.budget_ppm.unwrap_or(10_000);
    if cost.budget_ppm.is_some() {
        note += &format!(", under a budget of {}%", limit_ppm as f64 / 1e4);
    }
    if cost.partial {
        note += ", besides CUPTI's own share, which could not be measured";
    }
    let exceeds = |ns: u64| ns as f64 > report.wall_ns as f64 * limit_ppm as f64 / 1e6;
    let stays = |ns| {
        format!(". Of that, {} stays while CUPTI is attached, however little is timed.", share(ns))
    };
    note += &match cost.attached_ns.filter(|ns| exceeds(*ns)) {
        Some(ns) if cost.graphs => format!("{} {NO_DETACHING}", stays(ns)),
        _ if cost.budget_ppm.is_some() && exceeds(cost.host_ns.max(cost.device_ns)) => {
            ". A budget holds over a longer run, and cannot cut what it costs to pass over a call."
                .to_owned()
        }
        _ if cost.budget_ppm.is_some() || report.windows.is_some() => ".".to_owned(),
        Some(ns) => format!("{} GPUTIME_BUDGET=1% detaches it between short windows.", stays(ns)),
        // Earlier releases advised sampling under CUPTI without knowing what stays.
        None if cost.sample_for_one_percent > report.sample
            && (cost.attached_ns.is_some() || report.is_by_events()) =>
        {
            format!("; GPUTIME_SAMPLE={} would bring that under 1%.", cost.sample_for_one_percent)
        }
        None => ".".to_owned(),
    };
    Some(note)
}
