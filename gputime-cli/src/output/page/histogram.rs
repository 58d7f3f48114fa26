//! A distribution, in as many bars as a small chart has room for.

use gputime_core::Distribution;
use gputime_core::internal::{Marks, counted};
use serde::Serialize;

const BARS: usize = 32;
/// A report's buckets are up to 0.8% wide, and narrower bars would show false gaps.
const NARROWEST_BAR: f64 = 0.008;

/// A logarithmic axis, since a few slow calls are often a hundred times the rest.
#[derive(Clone, Copy)]
pub struct Scale {
    start: f64,
    length: f64,
}

impl Scale {
    pub fn holding<'a>(all: impl IntoIterator<Item = &'a Distribution>) -> Self {
        let ends = all.into_iter().flat_map(|each| [each.min_ns, each.max_ns]).map(logarithm);
        let (low, high) =
            ends.fold((f64::MAX, 0.0), |(low, high), end| (end.min(low), end.max(high)));
        let length = (high - low).max(NARROWEST_BAR * BARS as f64);
        Self { start: (low + high - length) / 2.0, length }
    }

    /// From 0 to 1, if it is on the axis.
    fn place(self, ns: u64) -> f64 {
        ((logarithm(ns) - self.start) / self.length * 1e3).round() / 1e3
    }

    fn edge(self, bar: usize) -> u64 {
        (self.start + self.length * bar as f64 / BARS as f64).exp().round() as u64
    }
}

fn logarithm(ns: u64) -> f64 {
    (ns.max(1) as f64).ln()
}

#[derive(Serialize)]
pub struct Histogram {
    title: String,
    ends: [String; 2],
    /// Where each starts, how many it holds, and the same in words.
    bars: Vec<(f64, u64, String)>,
    width: f64,
    /// A name, its figure, and its place if it is drawn.
    figures: Vec<(&'static str, String, Option<f64>)>,
    #[serde(skip)]
    scale: Scale,
}

impl Histogram {
    pub fn new(title: &str, of: &Distribution, marks: Marks, scale: Scale) -> Self {
        let mut counts = [0u64; BARS];
        for (ns, count) in &of.buckets {
            let sum = &mut counts[((scale.place(*ns) * BARS as f64) as usize).min(BARS - 1)];
            *sum = sum.saturating_add(*count);
        }
        let edge = |bar| marks.time(scale.edge(bar));
        let bars = counts.into_iter().enumerate().filter(|(_, count)| *count > 0);
        let bars = bars.map(|(bar, count)| {
            (
                bar as f64 / BARS as f64,
                count,
                format!("{count} from {} to {}", edge(bar), edge(bar + 1)),
            )
        });
        let drawn = |name, ns| (name, marks.time(ns), Some(scale.place(ns)));
        Self {
            title: format!("{title}, {}", counted(of.count, "sample")),
            ends: [edge(0), edge(BARS)],
            bars: bars.collect(),
            width: 1.0 / BARS as f64,
            figures: vec![
                drawn("p50", of.p50_ns),
                drawn("p95", of.p95_ns),
                drawn("p99", of.p99_ns),
                ("max", marks.on_longest().time(of.max_ns), None),
            ],
            scale,
        }
    }

    pub(super) fn alone(title: &str, of: &Distribution, marks: Marks) -> Self {
        Self::new(title, of, marks, Scale::holding([of]))
    }

    /// The first call is in no bar, and is often far off the axis.
    pub(super) fn with_first(mut self, ns: Option<u64>, marks: Marks) -> Self {
        let marks = Marks { estimate: false, ..marks };
        self.figures.extend(ns.map(|ns| ("first", marks.time(ns), Some(self.scale.place(ns)))));
        self
    }
}
