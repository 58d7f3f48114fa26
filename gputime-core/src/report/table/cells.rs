//! Figures as text, each with the mark of its quality.

use crate::base::units::{Time, percent};
use crate::report::{Marks, Row};
use crate::schema::Quality;

const BAR_CELLS: u64 = 6;

pub(super) fn time(ns: Option<u64>) -> String {
    ns.map_or_else(|| "-".to_owned(), |ns| Time(ns).to_string())
}

/// A figure for which zero means that there was none.
pub(super) fn time_if_any(ns: u64) -> String {
    time((ns > 0).then_some(ns))
}

pub(super) fn marked(ns: u64, bound: bool, estimate: bool, partial: bool) -> String {
    format!("{}{}", Marks { partial, estimate, bound }, Time(ns))
}

/// A GPU figure of `row`. If over 1% of the row's GPU time is in doubt, all its figures are.
pub(super) fn gpu(row: &Row, ns: Option<u64>, sampled: bool) -> String {
    match ns {
        Some(0) if row.gpu_ns != Some(0) => "-".to_owned(),
        Some(ns) => marked(
            ns,
            Quality::is_bound(row.gpu_ns.unwrap_or(0), row.doubt_ns),
            sampled,
            row.lost > 0,
        ),
        None => "-".to_owned(),
    }
}

/// The `gpu` column, which says why it has no figure.
pub(super) fn gpu_or_reason(row: &Row, sampled: bool) -> String {
    match row.gpu_ns {
        None if row.lost > 0 => "lost".to_owned(),
        None if row.captured > 0 => "captured".to_owned(),
        None if row.calls == 0 => "running".to_owned(),
        gpu_ns => gpu(row, gpu_ns, sampled),
    }
}

pub(super) fn count(count: u64) -> String {
    match count {
        ..10_000_000 => count.to_string(),
        10_000_000..10_000_000_000 => format!("{}M", count / 1_000_000),
        _ => format!("{}G", count / 1_000_000_000),
    }
}

/// A bar and a percentage.
pub(super) fn share(part: Option<u64>, whole: Option<u64>) -> String {
    let (Some(part), Some(whole @ 1..)) = (part, whole) else {
        return String::new();
    };
    let eighths = ((part as f64 / whole as f64).min(1.0) * (8 * BAR_CELLS) as f64).round() as usize;
    let tip = ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"][eighths % 8];
    let bar = "█".repeat(eighths / 8) + tip;
    let percent = percent(part, whole).replace("<0.1%", "0.0%");
    format!("{bar:width$}{percent:>5}", width = BAR_CELLS as usize)
}
