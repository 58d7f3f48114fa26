//! The frames of the flame graphs. They take their figures from the lists, and so have the same marks.

use std::collections::BTreeMap;

use gputime_core::internal::{Labels, Marks};
use gputime_core::{OpKind, Operation, Report, Row};
use serde::Serialize;

use super::list::List;

#[derive(Serialize)]
pub(super) struct Flame {
    title: &'static str,
    /// How to read it, or else why it has no frames.
    caption: &'static str,
    /// The first holds all the others, and each comes after its parent.
    frames: Vec<Frame>,
}

#[derive(Default, Serialize)]
struct Frame {
    name: String,
    figure: String,
    weight: f64,
    parent: usize,
    /// Its class in the style sheet.
    tone: &'static str,
    /// The title of a list, and the line there that tells the rest.
    line: Option<(&'static str, usize)>,
    /// Its callees add up to more than its own figure.
    widened: bool,
}

impl Frame {
    fn root(name: &str, figure: String, weight: u64) -> Self {
        Self {
            name: name.to_owned(),
            figure,
            weight: weight as f64,
            tone: "root",
            ..Self::default()
        }
    }

    /// `columns` are those of its name, its figure and any share.
    fn of(list: &List, line: usize, columns: &[&str], tone: &'static str) -> Self {
        let text = |column: &&str| Some(list.field(line, column)?.text.clone());
        Self {
            name: text(&columns[0]).unwrap_or_default(),
            figure: Vec::from_iter(columns[1..].iter().filter_map(text)).join(" · "),
            weight: list.field(line, columns[1]).and_then(|field| field.value).unwrap_or(0.0),
            parent: list.lines[line].parent.map_or(0, |parent| parent + 1),
            tone,
            line: Some((list.title, line)),
            widened: false,
        }
    }
}

impl Flame {
    fn new(
        title: &'static str,
        caption: &'static str,
        mut frames: Vec<Frame>,
        if_empty: &'static str,
    ) -> Self {
        let mut in_callees = vec![0.0; frames.len()];
        for (index, frame) in frames.iter_mut().enumerate().rev() {
            frame.widened = index > 0 && in_callees[index] > frame.weight * 1.01;
            frame.weight = frame.weight.max(in_callees[index]);
            in_callees[frame.parent] += frame.weight;
        }
        match frames[1..].iter().any(|frame| frame.weight > 0.0) {
            true => Self { title, caption, frames },
            false => Self { title, caption: if_empty, frames: Vec::new() },
        }
    }

    pub(super) fn has_frames(&self) -> bool {
        !self.frames.is_empty()
    }

    /// Each list comes with the rows that it was made from.
    pub(super) fn of_gpu(
        (tree, paths): (&List, &[Row]),
        (list, operations): (&List, &[Operation]),
        report: &Report,
    ) -> Self {
        let figure = report.gpu_ns.map(|ns| Marks::of_report(report).time(ns)).unwrap_or_default();
        let mut frames = vec![Frame::root("All GPU time", figure, report.gpu_ns.unwrap_or(0))];
        let call = |line| Frame::of(tree, line, &["function", "gpu", "share"], "gpu");
        frames.extend((0..paths.len()).map(call));
        let owners: BTreeMap<_, _> = paths.iter().map(|row| &row.path).zip(1..).collect();
        frames.extend(operations.iter().enumerate().filter_map(|(line, op)| {
            let is_copy = matches!(op.kind, OpKind::H2d | OpKind::D2h | OpKind::D2d);
            let tone = if is_copy { "copy" } else { "kernel" };
            let frame = Frame::of(list, line, &["operation", "gpu", "share"], tone);
            Some(Frame { parent: *owners.get(&op.path)?, ..frame })
        }));
        let caption = match operations.is_empty() {
            true => "Width is GPU-only time. Each function is above its callees.",
            false => {
                "Width is GPU-only time. Functions are blue, copies purple, and other work green."
            }
        };
        Self::new("GPU", caption, frames, "No call path has any GPU time.")
    }

    pub(super) fn of_host(tree: &List) -> Self {
        // Threads overlap, so their sum is no figure of the run.
        let mut frames = vec![Frame::root("All timed calls", String::new(), 0)];
        let call = |line| Frame::of(tree, line, &["function", "host"], "host");
        frames.extend((0..tree.lines.len()).map(call));
        let caption = "Width is time from entry to return, summed over threads.";
        Self::new("Host", caption, frames, "No call has returned.")
    }

    pub(super) fn of_idle(report: &Report, labels: &Labels, functions: (&List, &[Row])) -> Self {
        let whole = report.idle.iter().map(|row| row.idle_ns).fold(0, u64::saturating_add);
        // Work that is lost or still to be reported looks like a gap.
        let marks = Marks { bound: report.lost > 0 || report.pending > 0, ..Marks::default() };
        let lines: BTreeMap<_, _> = functions.1.iter().map(|row| &row.id).zip(0..).collect();
        let mut frames = vec![Frame::root("All idle time", marks.time(whole), whole)];
        frames.extend(report.idle.iter().map(|row| {
            let share = marks.over(marks).percent(row.idle_ns, whole);
            Frame {
                name: labels.of(&row.function),
                figure: format!("{} · {share}", marks.time(row.idle_ns)),
                weight: row.idle_ns as f64,
                tone: "idle",
                line: lines.get(&row.function).map(|line| (functions.0.title, *line)),
                ..Frame::default()
            }
        }));
        let caption = "Width is time in which a GPU had nothing to do, by the innermost function that \
                       the host was in. It is not known by call path, so there is one level.";
        Self::new(
            "Idle",
            caption,
            frames,
            "It is known only when the CUPTI engine times every call.",
        )
    }
}
