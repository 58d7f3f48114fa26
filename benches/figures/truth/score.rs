//! What the readings of one kernel in one condition come to.

use std::fmt;

use crate::readings::Reading;
use crate::support::median;

/// What is asked of a condition, besides that every mark is true.
#[derive(Clone, Copy, PartialEq)]
pub enum Aim {
    Honest,
    /// 95% are measured, with a median error within 0.5 µs.
    Exact,
    /// The sum is within 10%.
    Close,
    /// The sum is no more than that of the raw pairs.
    NoWorseThanRaw,
}

pub struct Score {
    truth: f64,
    launched: usize,
    read: usize,
    /// Those of the measured readings, the smallest in size first.
    errors: Vec<f64>,
    bounds_below: usize,
    mean: f64,
    raw_mean: Option<f64>,
}

fn tolerance(truth: f64) -> f64 {
    f64::max(5.0, 0.02 * truth)
}

impl Score {
    pub fn new(readings: &[Reading], truth: f64, launched: usize) -> Self {
        let (measured, bounds): (Vec<_>, Vec<_>) = readings.iter().partition(|r| r.is_measured());
        let mut errors: Vec<_> = measured.iter().map(|reading| reading.gpu - truth).collect();
        errors.sort_by(|a, b| a.abs().total_cmp(&b.abs()));
        let count = readings.len() as f64;
        Self {
            truth,
            launched,
            read: readings.len(),
            errors,
            bounds_below: bounds.iter().filter(|b| b.gpu < truth - tolerance(truth)).count(),
            mean: readings.iter().map(|reading| reading.gpu).sum::<f64>() / count,
            raw_mean: readings.iter().map(|reading| Some(reading.raw? / count)).sum(),
        }
    }

    pub fn headings() -> String {
        let names = ["count", "measured", "median", "99.9%", "worst", "low ≤", "sum", "raw sum"];
        names.map(|name| format!("{name:>9}")).concat()
    }

    pub fn misses(&self, aim: Aim) -> Vec<&'static str> {
        let tail = self.tail().unwrap_or(0.0);
        let is_centred = self.median().is_some_and(|median| median.abs() <= 0.5);
        let checks = [
            ("count", self.read == self.launched),
            ("tail", tail.abs() <= tolerance(self.truth)),
            ("bounds", self.bounds_below == 0),
            ("measured", aim != Aim::Exact || self.share_measured() >= 0.95),
            ("median", aim != Aim::Exact || is_centred),
            ("sum", aim != Aim::Close || (self.mean / self.truth - 1.0).abs() <= 0.1),
            ("raw", aim == Aim::Honest || self.raw_mean.is_none_or(|raw| self.mean <= raw)),
        ];
        checks.into_iter().filter(|(_, holds)| !holds).map(|(name, _)| name).collect()
    }

    fn share_measured(&self) -> f64 {
        self.errors.len() as f64 / self.launched as f64
    }

    fn median(&self) -> Option<f64> {
        (!self.errors.is_empty()).then(|| median(self.errors.clone()))
    }

    /// The error that 99.9% of the measured readings are within.
    fn tail(&self) -> Option<f64> {
        self.errors.iter().rev().nth(self.errors.len() / 1000).copied()
    }
}

impl fmt::Display for Score {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let error = |error: Option<f64>| error.map_or("-".into(), |error| format!("{error:+.1}"));
        let excess = |mean: Option<f64>| {
            mean.map_or("-".into(), |mean| format!("{:+.1}%", (mean / self.truth - 1.0) * 100.0))
        };
        let cells = [
            self.read.to_string(),
            format!("{:.1}%", self.share_measured() * 100.0),
            error(self.median()),
            error(self.tail()),
            error(self.errors.last().copied()),
            self.bounds_below.to_string(),
            excess(Some(self.mean)),
            excess(self.raw_mean),
        ];
        cells.iter().try_for_each(|cell| write!(f, "{cell:>9}"))
    }
}
