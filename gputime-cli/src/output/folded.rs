//! Folded stacks, which flamegraph.pl, inferno and speedscope read.

use gputime_core::Report;
use gputime_core::internal::{Labels, Marks, printable};

use super::select::By;
use crate::message::warn;

/// A line for each row that owns GPU time. It is self time, because the viewer adds up the callees.
pub(super) fn stacks(report: &Report, by: By, labels: &Labels) -> String {
    let mut text = String::new();
    let mut add = |frames: Vec<&String>, ns: u64| {
        if ns > 0 {
            let frames: Vec<_> = frames.into_iter().map(|name| frame(name)).collect();
            text += &format!("{} {ns}\n", frames.join(";"));
        }
    };
    for row in by.rows(report) {
        let callers = &row.path[..row.path.len().saturating_sub(1)];
        let frames = row.group.iter().chain(callers).chain([&row.id]);
        add(frames.collect(), row.gpu_self_ns.unwrap_or(0));
    }
    for op in report.operations.iter().flatten().filter(|_| by == By::Operation) {
        let (callers, name) =
            (&op.path[..op.path.len().saturating_sub(1)], labels.of_operation(op));
        add(op.group.iter().chain(callers).chain([&op.function, &name]).collect(), op.gpu_ns);
    }
    if text.is_empty() {
        warn("there are no stacks, because no GPU time was measured");
    } else if Marks::of_report(report) != Marks::default() {
        warn("some figures are bounds, estimates or partial; the table shows which");
    }
    text
}

/// The format has no escapes, so what a reader would take for syntax is replaced.
fn frame(name: &str) -> String {
    let frame = printable(name.trim()).replace(';', ",");
    // A number at the end would be read as a second count, and `# ` at the start as a comment.
    let ends_in_number =
        frame.rsplit(char::is_whitespace).next().is_some_and(|word| word.parse::<f64>().is_ok());
    match frame.as_str() {
        "" => "(unnamed)".to_owned(),
        _ if ends_in_number || frame.starts_with("# ") => frame.replace(char::is_whitespace, "_"),
        _ => frame,
    }
}
