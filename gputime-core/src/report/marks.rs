//! The marks that stand before a GPU figure.

use std::fmt;

use super::{Report, Row};
use crate::schema::Quality;

/// What is wrong with a GPU figure. Unlike a [`Quality`], it can be several things at once.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Marks {
    /// It lacks work that was lost.
    pub partial: bool,
    /// It is scaled up from a sample.
    pub estimate: bool,
    /// It is an upper bound.
    pub bound: bool,
}

impl Marks {
    /// For a figure with this doubt and quality.
    pub fn of(gpu_ns: Option<u64>, doubt_ns: u64, quality: Option<Quality>) -> Self {
        Self {
            partial: quality == Some(Quality::Partial),
            estimate: quality == Some(Quality::Estimate),
            bound: quality == Some(Quality::Bound)
                || gpu_ns.is_some_and(|ns| Quality::is_bound(ns, doubt_ns)),
        }
    }

    /// For the GPU figures of a row.
    pub fn of_row(row: &Row) -> Self {
        let marks = Self::of(row.gpu_ns, row.doubt_ns, row.quality);
        Self { partial: marks.partial || row.lost > 0, ..marks }
    }

    /// For the GPU time of a whole report.
    pub fn of_report(report: &Report) -> Self {
        let marks = Self::of(report.gpu_ns, report.doubt_ns, None);
        Self { partial: report.lost > 0, estimate: report.sample > 1, ..marks }
    }

    /// Each mark that applies, with its meaning.
    pub fn each(self) -> impl Iterator<Item = (&'static str, &'static str)> {
        let all = [
            (self.partial, ("*", "lacks work that was lost")),
            (self.estimate, ("~", "is estimated from a sample")),
            (self.bound, ("≤", "is an upper bound")),
        ];
        all.into_iter().filter_map(|(applies, mark)| applies.then_some(mark))
    }
}

impl fmt::Display for Marks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.each().try_for_each(|(mark, _)| f.write_str(mark))
    }
}
