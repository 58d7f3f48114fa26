//! Figures as text, each with its marks.

use unicode_width::UnicodeWidthStr;

use crate::base::grid::{Column, Ink};
use crate::model::report::{Marks, Report, Row, UNTIMED};

const BAR_CELLS: u64 = 6;

pub(super) fn time(ns: Option<u64>, marks: Marks) -> String {
    ns.map_or_else(|| "-".to_owned(), |ns| marks.time(ns))
}

/// A figure for which zero means that there was none.
pub(super) fn time_if_any(ns: u64, marks: Marks) -> String {
    time((ns > 0).then_some(ns), marks)
}

/// A GPU figure of `row`.
pub(super) fn gpu(row: &Row, ns: Option<u64>, report: &Report) -> String {
    time(ns.filter(|ns| *ns > 0 || row.gpu_ns == Some(0)), Marks::of_part(ns, row, report))
}

/// The `gpu` column, which says why it has no figure.
pub(super) fn gpu_or_reason(row: &Row, report: &Report) -> String {
    match row.gpu_ns {
        None if row.lost > 0 => "lost".to_owned(),
        None if row.captured > 0 => "captured".to_owned(),
        None if row.calls == 0 && row.id != UNTIMED => "running".to_owned(),
        gpu_ns => gpu(row, gpu_ns, report),
    }
}

/// It has the mark of an open call, which at the end of a name might be cut off.
pub(super) fn calls(row: &Row, marks: Marks) -> String {
    match (row.running, row.calls) {
        (true, 0) => "running".to_owned(),
        (true, calls) => count(calls, marks) + "+",
        (false, calls) => count(calls, marks),
    }
}

pub(super) fn count(count: u64, marks: Marks) -> String {
    match count {
        0 => "-".to_owned(),
        1..10_000_000 => format!("{marks}{count}"),
        10_000_000..10_000_000_000 => format!("{marks}{}M", count / 1_000_000),
        _ => format!("{marks}{}G", count / 1_000_000_000),
    }
}

/// A bar and a percentage for each part.
pub fn shares(parts: impl Iterator<Item = (Option<u64>, Marks)>, whole: Option<u64>) -> Column {
    let share = |(part, marks): (Option<u64>, Marks)| {
        let (part, whole) = part.zip(whole.filter(|whole| *whole > 0))?;
        let eighths =
            ((part as f64 / whole as f64).min(1.0) * (8 * BAR_CELLS) as f64).round() as usize;
        let tip = ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"][eighths % 8];
        Some(("█".repeat(eighths / 8) + tip, marks.percent(part, whole).replace("<0.1%", "0.0%")))
    };
    let shares: Vec<_> = parts.map(share).collect();
    let width = shares.iter().flatten().map(|(_, percent)| percent.width() + 1).fold(5, usize::max);
    let cell = move |(bar, percent)| format!("{bar:0$}{percent:>width$}", BAR_CELLS as usize);
    let cells = shares.into_iter().map(|share| share.map(cell).unwrap_or_default());
    Column::new("share", false, cells.map(|text| (text, Ink::Highlight)))
}
