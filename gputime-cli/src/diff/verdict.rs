//! Decides whether one function got slower.

use clap::ValueEnum;
use gputime_core::internal::Marks;
use gputime_core::{Distribution, OpKind, Report, Row};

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

impl Verdict {
    pub(super) fn word(self) -> &'static str {
        match self {
            Self::Slower => "slower",
            Self::Unclear => "unclear",
            Self::Faster => "faster",
            Self::Within => "ok",
            Self::NoFigure => "no figure",
        }
    }
}

/// One function in one run.
pub(super) struct Side {
    pub(super) typical: Option<Typical>,
    pub(super) distribution: Option<Distribution>,
    pub(super) marks: Marks,
    /// The share of the typical call that may not be its work.
    doubt: f64,
}

impl Side {
    /// For a function that the other run lacks.
    pub(super) fn alone(row: &Row, report: &Report, metric: Metric) -> Self {
        Self::new(row, report, metric, metric.median(row).is_none())
    }

    fn new(row: &Row, report: &Report, metric: Metric, of_means: bool) -> Self {
        let typical = if of_means { metric.mean(row, report) } else { metric.median(row) };
        // The calls of one window are neighbours, and may all be of one phase of the run.
        let draws = report.windows.filter(|it| it.are_sample && report.sample > 1);
        let draws = draws.map_or(u64::MAX, |it| it.count);
        let typical = typical.map(|it| Typical { samples: it.samples.min(draws), ..it });
        let marks = Marks::of_row(row, report);
        let marks = if metric == Metric::Gpu { marks } else { marks.on_latency() };
        // The doubt is often in a few slow calls, and then says nothing of the median.
        let least = row.least_gpu_per_call.as_ref().filter(|_| !of_means).and_then(Typical::median);
        let doubt = match (least.zip(typical), row.doubt_ns, row.gpu_ns) {
            _ if !marks.bound => 0.0,
            (Some((least, typical)), ..) => 1.0 - least.ns as f64 / typical.ns.max(1) as f64,
            (_, doubt @ 1.., Some(gpu @ 1..)) => doubt as f64 / gpu as f64,
            // The report does not say how much.
            _ => 1.0,
        };
        let distribution = metric.distribution(row).cloned();
        Self { typical, distribution, marks, doubt: doubt.clamp(0.0, 1.0) }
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
    fn distribution(self, row: &Row) -> Option<&Distribution> {
        if self == Self::Gpu { &row.gpu_per_call } else { &row.latency }.as_ref()
    }

    fn median(self, row: &Row) -> Option<Typical> {
        Typical::median(self.distribution(row)?)
    }

    fn mean(self, row: &Row, report: &Report) -> Option<Typical> {
        let sum_ns = match self {
            Self::Gpu => row.gpu_of_calls()?,
            // `latency_ns` is optional in the format, and never less than `total_ns`.
            Self::Latency if row.running => row.latency_ns,
            Self::Latency => row.latency_ns.max(row.total_ns),
        };
        Typical::mean(sum_ns, row.calls, row.calls / report.sample.max(1))
    }
}

impl Comparison {
    /// `threshold` is a fraction.
    pub(super) fn new(runs: [(&Row, &Report); 2], metric: Metric, threshold: f64) -> Self {
        // A median is never set against a mean.
        let of_means = runs.iter().any(|(row, _)| metric.median(row).is_none());
        let [mut old, mut new] = runs.map(|(row, report)| Side::new(row, report, metric, of_means));
        if runs.iter().all(|(row, _)| is_replay(row)) {
            (old.doubt, new.doubt) = (0.0, 0.0);
        }
        let partial = old.marks.partial || new.marks.partial;
        let unseen = runs.iter().any(|(row, _)| row.unexplained_wait_ns.is_some());
        let caveats = [
            (partial, "partial"),
            (old.marks.unknown || new.marks.unknown, "unknown quality"),
            (unseen && metric == Metric::Gpu, "unseen work"),
        ];
        let may_lack_work = caveats.iter().any(|(applies, _)| *applies);
        let caveats = caveats.into_iter().chain([(old.marks.bound || new.marks.bound, "bound")]);
        let caveats = caveats.filter_map(|(applies, word)| applies.then_some(word)).collect();
        let mut this = Self { old, new, of_means, verdict: Verdict::Unclear, caveats };
        match (this.old.typical, this.new.typical) {
            (Some(old), Some(new)) => this.judge(old, new, may_lack_work, 1.0 + threshold),
            (None, None) if may_lack_work => {}
            (None, None) => this.verdict = Verdict::NoFigure,
            (None, _) => this.caveats.push("no old figure"),
            (_, None) => this.caveats.push("no new figure"),
        }
        this
    }

    fn judge(&mut self, old: Typical, new: Typical, may_lack_work: bool, limit: f64) {
        if old.samples.min(new.samples) < FEWEST_SAMPLES {
            return self.caveats.push("too few samples");
        }
        let (old_doubt, new_doubt) = (self.old.doubt, self.new.doubt);
        // A figure may have risen by its doubt alone. If both are mostly doubt, that is all there is.
        let added_doubt = (new_doubt - old_doubt * old.ns as f64 / new.ns.max(1) as f64).max(0.0);
        let not_added = if old_doubt.min(new_doubt) > 0.5 { 1.0 } else { 1.0 - added_doubt };
        // Lost work is missing from a sum, whereas a distribution leaves out the whole call.
        let old_reads_low = self.old.marks.partial && self.of_means;
        let exceeds = |more: Typical, less: Typical, share: f64| {
            more.bucket.low * share > less.bucket.high * limit
                && more.interval.low * share > less.interval.high
        };
        if exceeds(new, old, not_added) && !old_reads_low {
            self.verdict = Verdict::Slower;
        } else if may_lack_work {
            // No regression shows, but these figures could hide one.
        } else if exceeds(old, new, 1.0 - old_doubt) {
            self.verdict = Verdict::Faster;
        } else if new.interval.high <= old.interval.low * (1.0 - old_doubt) * limit {
            self.verdict = Verdict::Within;
        } else if old_doubt.max(new_doubt) == 0.0 {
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

    /// The changes that the two intervals allow, each reaching down by its doubt.
    pub(super) fn change_range(&self) -> Option<Range> {
        let (old, new) = (self.old.typical?, self.new.typical?);
        let is_known = !self.of_means && old.samples.min(new.samples) >= FEWEST_SAMPLES;
        let (old, new) = (old.interval, new.interval);
        let (old_low, new_low) =
            (old.low * (1.0 - self.old.doubt), new.low * (1.0 - self.new.doubt));
        (is_known && old_low > 0.0)
            .then(|| Range { low: new_low / old.high - 1.0, high: new.high / old_low - 1.0 })
    }
}

/// Whether a row is a region whose work far outlasts its enqueueing, as a graph's replay does.
///
/// Nearly all of a region is in doubt, since its stream may have waited. But the host does not set
/// the pace of one like this, so two of them can be compared as they read.
fn is_replay(row: &Row) -> bool {
    let (gpu_ns, first) = (row.gpu_ns.unwrap_or(0), row.first.unwrap_or_default());
    let is_region = row.kinds_ns.get(&OpKind::Region).is_some_and(|ns| *ns > gpu_ns / 2);
    // The first call may have uploaded the graph.
    let enqueueing = row.host_ns.saturating_sub(row.wait_ns).saturating_sub(first.host_ns);
    is_region && enqueueing / 2 < row.latency_ns.saturating_sub(first.total_ns) / 3
}
