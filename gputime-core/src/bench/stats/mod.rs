//! Statistics of durations in nanoseconds. All go by rank, so they assume no shape and resist outliers.

#[cfg(test)]
mod tests;

use crate::base::median::Confidence;

/// The step of the event clock on recent devices, and on older ones.
const FINEST_TICK: u64 = 32;
const COARSEST_TICK: u64 = 1_024;
/// A change in the median of less than this share is not worth a word.
const NEGLIGIBLE: f64 = 0.01;
const WINDOW: usize = 8;
pub(super) const FEWEST_FOR_DRIFT: usize = 3 * WINDOW;
/// How many samples there are when their precision is first looked at.
pub(super) const FIRST_LOOK: usize = 30;

/// Samples in rising order. Every figure of none is zero.
pub(super) struct Sorted(pub(super) Vec<u64>);

impl Sorted {
    pub(super) fn new(samples: &[u64]) -> Self {
        let mut sorted = samples.to_vec();
        sorted.sort_unstable();
        Self(sorted)
    }

    /// Ranks count from 1.
    fn at(&self, rank: usize) -> u64 {
        self.0.get(rank.saturating_sub(1)).copied().unwrap_or(0)
    }

    pub(super) fn percentile(&self, percent: usize) -> u64 {
        self.at((self.0.len() * percent).div_ceil(100))
    }

    pub(super) fn median(&self) -> u64 {
        self.percentile(50)
    }

    pub(super) fn quartiles(&self) -> (u64, u64) {
        (self.percentile(25), self.percentile(75))
    }

    /// The median's 95% interval. Under six samples it is their whole range, and less sure.
    pub(super) fn interval(&self) -> (u64, u64) {
        self.interval_at(Confidence::USUAL)
    }

    fn interval_at(&self, confidence: Confidence) -> (u64, u64) {
        let (low, high) = confidence.ranks(self.0.len() as u64);
        (self.at(low as usize), self.at(high as usize))
    }

    /// The step of the clock, as far as the samples show it.
    fn tick(&self) -> u64 {
        // A gap of a nanosecond or two is rounding.
        let gaps = self.0.windows(2).map(|pair| pair[1] - pair[0]).filter(|gap| *gap > 2);
        gaps.min().unwrap_or(0).clamp(FINEST_TICK, COARSEST_TICK)
    }

    /// Whether sampling may stop, for a `target` that is a share of the median.
    ///
    /// To stop as soon as the 95% interval is narrow enough would favour the runs in which it is
    /// narrow by luck. So the wider 99% interval must fit, and is tried only at [`next_look`].
    pub(super) fn is_precise(&self, target: f64) -> bool {
        let (median, (low, high)) = (self.median(), self.interval_at(Confidence::STRICT));
        let allowed = ((median as f64 * target) as u64).max(self.tick());
        self.0.len() >= FIRST_LOOK && (median - low).max(high - median) <= allowed
    }

    /// How many are beyond Tukey's outer fences.
    pub(super) fn outliers(&self) -> usize {
        let (low, high) = self.quartiles();
        let reach = (high - low).max(self.tick()).saturating_mul(3);
        let fences = low.saturating_sub(reach)..=high.saturating_add(reach);
        self.0.iter().filter(|ns| !fences.contains(ns)).count()
    }
}

/// How many samples to have at the look after this one.
pub(super) fn next_look(samples: usize) -> usize {
    samples + samples / 2
}

/// The change in the median as a share, unless it is negligible or noise could explain it.
fn change(before: &[u64], after: &[u64], confidence: Confidence) -> Option<f64> {
    let tick = Sorted::new(&[before, after].concat()).tick();
    let (before, after) = (Sorted::new(before), Sorted::new(after));
    let (old, new) = (before.interval_at(confidence), after.interval_at(confidence));
    let apart = old.1 < new.0 || new.1 < old.0;
    let share = after.median() as f64 / before.median().max(1) as f64 - 1.0;
    let shows = after.median().abs_diff(before.median()) > 2 * tick;
    (apart && shows && share.abs() > NEGLIGIBLE).then_some(share)
}

/// Whether the last three windows of samples agree.
pub(super) fn has_settled(samples: &[u64]) -> bool {
    let Some(recent) = samples.last_chunk::<{ 3 * WINDOW }>() else {
        return false;
    };
    // Narrow intervals, because a false alarm costs only a few more runs.
    let last = &recent[2 * WINDOW..];
    recent.chunks(WINDOW).take(2).all(|earlier| change(earlier, last, Confidence::LOOSE).is_none())
}

/// The change from the first third of the samples to the last, if there is one.
pub(super) fn drift(samples: &[u64]) -> Option<f64> {
    let third = (samples.len() >= FEWEST_FOR_DRIFT).then_some(samples.len() / 3)?;
    change(&samples[..third], &samples[samples.len() - third..], Confidence::STRICT)
}

/// One bar for the median of each run of samples, and the times of the lowest and highest bars.
pub(super) fn plot(samples: &[u64], columns: usize) -> (String, u64, u64) {
    const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let runs = samples.chunks(samples.len().div_ceil(columns).max(1));
    let medians: Vec<_> = runs.map(|run| Sorted::new(run).median()).collect();
    let low = medians.iter().copied().min().unwrap_or(0);
    let high = medians.iter().copied().max().unwrap_or(0);
    // A steady series should look flat, not be magnified until its noise fills the height.
    let span = (high - low).max(low / 50).max(7 * FINEST_TICK);
    let bar = |ns: &u64| BARS[((ns - low) as f64 / span as f64 * 7.0).round() as usize];
    (medians.iter().map(bar).collect(), low, low + span)
}
