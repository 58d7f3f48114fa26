//! Decides whether one function got slower.

use clap::ValueEnum;
use gputime_core::internal::Marks;
use gputime_core::{Report, Row};

use super::median::{FEWEST_SAMPLES, Range, Typical};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum Metric {
    /// GPU-only time per call
    #[value(alias = "gpu_per_call", alias = "gpu-per-call")]
    Gpu,
    /// Host-inclusive time per call
    #[value(alias = "total")]
    Latency,
}

/// In the order that they are listed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Verdict {
    Slower,
    /// A regression can be neither shown nor ruled out.
    Unclear,
    Faster,
    /// A regression is ruled out.
    Within,
    /// Neither run has the figure, and neither lost it.
    NoFigure,
}

/// One function in one run.
pub(super) struct Side {
    pub(super) typical: Option<Typical>,
    pub(super) marks: Marks,
}

impl Side {
    /// For a function that the other run lacks.
    pub(super) fn alone(row: &Row, report: &Report, metric: Metric) -> Self {
        let typical = metric.median(row).or_else(|| metric.mean(row, report));
        Self { typical, marks: metric.marks(row) }
    }
}

pub(super) struct Comparison {
    pub(super) old: Side,
    pub(super) new: Side,
    /// It is of sums over calls, for want of a distribution.
    pub(super) of_means: bool,
    pub(super) verdict: Verdict,
    /// Why the verdict is unclear, or what else the reader should know of it.
    pub(super) caveats: Vec<&'static str>,
}

impl Metric {
    fn median(self, row: &Row) -> Option<Typical> {
        Typical::median(if self == Self::Gpu { &row.gpu_per_call } else { &row.latency }.as_ref()?)
    }

    fn mean(self, row: &Row, report: &Report) -> Option<Typical> {
        let sum_ns = match self {
            Self::Gpu => row.gpu_ns?,
            // `latency_ns` is optional in the format, and never less than `total_ns`.
            Self::Latency => row.latency_ns.max(row.total_ns),
        };
        Typical::mean(sum_ns, row.calls, row.calls / report.sample.max(1))
    }

    fn marks(self, row: &Row) -> Marks {
        let marks = Marks::of_row(row);
        // When work ended is known, even where its duration is in doubt.
        Marks { bound: marks.bound && self == Self::Gpu, ..marks }
    }
}

impl Comparison {
    /// `threshold` is a fraction.
    pub(super) fn new(runs: [(&Row, &Report); 2], metric: Metric, threshold: f64) -> Self {
        // A median is never set against a mean.
        let of_means = runs.iter().any(|(row, _)| metric.median(row).is_none());
        let [old, new] = runs.map(|(row, report)| Side {
            typical: if of_means { metric.mean(row, report) } else { metric.median(row) },
            marks: metric.marks(row),
        });
        let (partial, bound) =
            (old.marks.partial || new.marks.partial, old.marks.bound || new.marks.bound);
        let caveats = [(partial, "partial"), (bound, "bound")];
        let caveats = caveats.into_iter().filter_map(|(applies, word)| applies.then_some(word));
        let mut this =
            Self { old, new, of_means, verdict: Verdict::Unclear, caveats: caveats.collect() };
        match (this.old.typical, this.new.typical) {
            (Some(old), Some(new)) => this.judge(old, new, doubt(runs[1].0), 1.0 + threshold),
            (None, None) if partial => {}
            (None, None) => this.verdict = Verdict::NoFigure,
            (None, _) => this.caveats.push("no old figure"),
            (_, None) => this.caveats.push("no new figure"),
        }
        this
    }

    fn judge(&mut self, old: Typical, new: Typical, new_doubt: f64, limit: f64) {
        if old.samples.min(new.samples) < FEWEST_SAMPLES {
            return self.caveats.push("too few samples");
        }
        let (old_marks, new_marks) = (self.old.marks, self.new.marks);
        // Two bounds are like for like. But a bound that follows a measurement may have risen by
        // its doubt alone.
        let certain = if new_marks.bound && !old_marks.bound { 1.0 - new_doubt } else { 1.0 };
        // Lost work is missing from a sum, whereas a distribution leaves out the whole call.
        let old_reads_low = old_marks.partial && self.of_means;
        let exceeds = |more: Typical, less: Typical, share: f64| {
            more.bucket.low * share > less.bucket.high * limit
                && more.interval.low * share > less.interval.high
        };
        if exceeds(new, old, certain) && !old_reads_low {
            self.verdict = Verdict::Slower;
        } else if !self.caveats.is_empty() {
            // No regression shows, but these figures could hide one.
        } else if exceeds(old, new, 1.0) {
            self.verdict = Verdict::Faster;
        } else if new.interval.high <= old.interval.low * limit {
            self.verdict = Verdict::Within;
        } else {
            self.caveats.push("noise");
        }
        if self.of_means {
            self.caveats.push("means, noise unknown");
        }
    }

    /// As a fraction of the old figure.
    pub(super) fn change(&self) -> Option<f64> {
        let (old, new) = (self.old.typical?, self.new.typical?);
        (old.ns > 0).then(|| new.ns as f64 / old.ns as f64 - 1.0)
    }

    /// The changes that the two intervals allow.
    pub(super) fn change_range(&self) -> Option<Range> {
        let (old, new) = (self.old.typical?, self.new.typical?);
        let is_known = !self.of_means && old.samples.min(new.samples) >= FEWEST_SAMPLES;
        let (old, new) = (old.interval, new.interval);
        (is_known && old.low > 0.0)
            .then(|| Range { low: new.low / old.high - 1.0, high: new.high / old.low - 1.0 })
    }
}

/// The share of a bound that is in doubt: all of it, if the report does not say.
fn doubt(row: &Row) -> f64 {
    match (row.doubt_ns, row.gpu_ns) {
        (doubt @ 1.., Some(gpu @ 1..)) => (doubt as f64 / gpu as f64).min(1.0),
        _ => 1.0,
    }
}
