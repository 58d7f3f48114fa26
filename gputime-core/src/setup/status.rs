//! A layer's report, with how things stand in the process.

use std::io::Write;
use std::time::Duration;

use crate::base::terminal::takes_colour;
use crate::layer::{Aggregator, Totals};
use crate::model::report::{Report, Table};
use crate::{process, sys};

/// Waits for pending work for under a second, to leave time for building the report.
pub(super) fn catch_up() {
    process::flush(Duration::from_millis(950));
}

pub(super) fn read(totals: &Totals, report: fn(&Totals) -> Report) -> Report {
    if sys::is_forked_child() {
        return Report { off: true, ..Aggregator::default().report() };
    }
    let unmatched_group_by =
        process::runtime().group_by.get().filter(|_| totals.lacks_groups()).cloned();
    process::with_status(Report { unmatched_group_by, ..report(totals) })
}

pub(super) fn print(report: &Report, mut stderr: impl Write) {
    let table = Table::new(report).with_colour(takes_colour(&std::io::stderr())).to_string();
    let _ = stderr.write_all(table.as_bytes());
}
