//! The top of a report's page: the totals, the verdict and the findings.

use gputime_core::internal::{
    Labels, Marks, Shares, Verdict, findings, percent, printable, time_range,
};
use gputime_core::{Device, Report};
use maud::{Markup, html};

pub(super) fn summary(report: &Report, labels: &Labels) -> Markup {
    let (verdict, findings) = (Verdict::of(report), findings(report, labels));
    html! {
        div.summary {
            div {
                @if let Some(verdict) = &verdict {
                    h1 { (verdict.heading) }
                    p.reason { (prose(&capitalised(&verdict.reason))) }
                    // With no verdict, the shares are what cannot be trusted.
                    @if verdict.limit.is_some() { (shares(verdict, report)) }
                } @else {
                    h1 { "Timing report" }
                }
            }
            (totals(report))
        }
        @if !findings.is_empty() {
            ul.findings aria-label="Findings" {
                @for finding in &findings { li { (prose(finding)) } }
            }
        }
    }
}

/// A browser would break a line between the mark `?` and its figure.
pub(super) fn prose(text: &str) -> Markup {
    let is_marked = |word: &str| word.len() < 16 && word.trim_start_matches('(').starts_with('?');
    html! {
        @for word in printable(text).split_inclusive(' ') {
            @if is_marked(word) { span.unbroken { (word) } } @else { (word) }
        }
    }
}

fn capitalised(text: &str) -> String {
    let mut rest = text.chars();
    rest.next().into_iter().flat_map(char::to_uppercase).chain(rest).collect()
}

fn totals(report: &Report) -> Markup {
    html! {
        div.totals {
            dl {
                div { dt { "Wall time" } dd { (Marks::of_wall(report).time(report.wall_ns)) } }
                div {
                    dt { "GPU-only" }
                    dd {
                        @match report.gpu_ns {
                            Some(ns) => (Marks::of_report(report).time(ns)),
                            None => small { "none measured" },
                        }
                        @if let Some(range) = report.gpu_range_ns { small { (time_range(range)) } }
                    }
                }
                div { dt { "Engine" } dd { (printable(&report.engine)) } }
                @if let Some(count) = report.processes { div { dt { "Processes" } dd { (count) } } }
            }
            // A long list scrolls, and the keyboard must reach it.
            ul.devices tabindex=[(report.devices.len() > 1).then_some(0)] {
                @for each in &report.devices { li { (device(each, report)) } }
            }
        }
    }
}

fn device(device: &Device, report: &Report) -> Markup {
    let marks = Marks::of_device(device, report);
    html! {
        "GPU " (device.index) " (" (printable(&device.name)) ") was busy"
        @if report.is_by_events() { " with timed work" }
        " for "
        @if Marks::of_wall(report).floor {
            // It is no share of the wall time of the timed calls alone, and may be cut off at it.
            b { (Marks { floor: device.busy_ns >= report.wall_ns, ..marks }.time(device.busy_ns)) }
        } @else {
            b { (marks.time(device.busy_ns)) } ", "
            b { (marks.percent(device.busy_ns, report.wall_ns)) } " of the wall time"
        }
        @if let Some([low, high]) = device.busy_range_ns {
            " (" (percent(low, report.wall_ns)) " to " (percent(high, report.wall_ns)) ")"
        }
    }
}

fn shares(verdict: &Verdict, report: &Report) -> Markup {
    let (Shares { kernels_ns, copies_ns, launching_ns, other_ns }, busy) =
        (verdict.shares, verdict.marks);
    // Gaps are longer by whatever is in doubt.
    let gaps = Marks { bound: busy.floor, floor: busy.bound, ..busy };
    let rest = if report.is_by_events() { "No timed work" } else { "Long gaps" };
    let mut parts = vec![
        ("kernel", "Kernels", kernels_ns, busy),
        ("copy", "Copies", copies_ns, busy),
        ("host", "Awaiting a launch", launching_ns, gaps),
        ("idle", rest, other_ns, gaps),
    ];
    parts.retain(|(_, _, ns, _)| *ns > 0);
    let across = |ns: u64| format!("{:.2}%", 100.0 * ns as f64 / report.wall_ns as f64);
    let start = |index: usize| parts[..index].iter().map(|(_, _, ns, _)| ns).sum();
    html! {
        svg.stack aria-hidden="true" {
            @for (index, (tone, _, ns, _)) in parts.iter().enumerate() {
                rect class=(tone) x=(across(start(index))) width=(across(*ns)) height="100%" {}
            }
        }
        ul.key aria-label="The wall time, as the busiest GPU spent it" {
            @for (tone, name, ns, marks) in &parts {
                li class=(tone) title=(marks.time(*ns)) {
                    (name) " " b { (marks.percent(*ns, report.wall_ns)) }
                }
            }
        }
    }
}
