//! Scales the calls that were timed up to all, and says how far off that may be.
//!
//! Each outermost function, or root, is sampled by itself, so each has its own scale. How many of
//! its calls were left out is known, and so is their host time. Their GPU time is not, and no sample
//! rules out a rare long call. Only the time that there was for one does: the calls' own host time if
//! they wait for their work, and otherwise the wall time.
//!
//! The calls of one window are neighbours, and so may be much alike. They count as one draw.

#[cfg(test)]
mod tests;

use rustc_hash::FxHashSet;

use crate::base::sum::add;
use crate::model::schema::{CallEvent, OpEvent, SkippedEvent};

/// Each end of a range is wrong about once in a thousand times. These are the normal deviate for
/// that, and how many calls of some sort a sample may then be expected to hold and yet hold none.
const DEVIATE: f64 = 3.3;
const MISSED: f64 = 7.0;
/// Work may seem to end this long after the sync that waited for it.
const CLOCK_ERROR_NS: u64 = 10_000;
const MOST_STREAMS: usize = 1024;

/// What is known of the sample so far.
#[derive(Default)]
pub(super) struct Sample {
    roots: Vec<Root>,
    streams: FxHashSet<(u64, u64)>,
    threads: FxHashSet<u64>,
    /// Sums of left-out calls come in batches, which straddle the start of an interval.
    is_interval: bool,
}

#[derive(Clone, Default)]
struct Root {
    one_in: u64,
    /// Each timed call, once.
    timed: Calls,
    /// Each timed call, once for each other call that it stands for.
    others: Calls,
    /// How many were drawn at random, which the first is not.
    drawn: u64,
    /// The window of the last that was.
    window: Option<u64>,
    /// A budget left some out, so weights may be whole windows behind the count.
    has_budget: bool,
    /// It is the work outside any call, and whether some of that stands for the time between windows.
    is_untimed: bool,
    has_weights: bool,
    shortest_gpu: Option<f64>,
    longest_gpu: f64,
    /// Some call returned without having waited for all its work.
    leaves_work: bool,
    skipped: u64,
    skipped_host: u64,
    longest_skipped: u64,
}

#[derive(Clone, Copy, Default)]
struct Calls {
    count: f64,
    host: f64,
    gpu: f64,
    gpu_squared: f64,
    busy: f64,
}

impl Calls {
    fn add(&mut self, call: &CallEvent, times: f64) {
        let gpu = call.gpu_ns.unwrap_or(0) as f64;
        self.count += times;
        self.host += times * call.host_ns as f64;
        self.gpu += times * gpu;
        self.gpu_squared += times * gpu * gpu;
        self.busy += times * call.busy_ns.map_or(gpu, |busy| busy as f64);
    }
}

impl Sample {
    pub(super) fn next() -> Self {
        Self { is_interval: true, ..Self::default() }
    }

    fn root(&mut self, root: usize) -> &mut Root {
        if self.roots.len() <= root {
            self.roots.resize(root + 1, Root::default());
        }
        &mut self.roots[root]
    }

    /// Counts an outermost call that was timed.
    pub(super) fn add_call(&mut self, root: usize, call: &CallEvent) {
        if self.threads.len() < MOST_STREAMS {
            self.threads.insert(call.thread);
        }
        let (root, gpu) = (self.root(root), call.gpu_ns.unwrap_or(0) as f64);
        root.one_in = root.one_in.max(call.weight).max(call.sample.unwrap_or(1));
        root.timed.add(call, 1.0);
        root.others.add(call, call.weight.saturating_sub(1) as f64);
        if call.weight > 1 && (call.window.is_none() || call.window > root.window) {
            (root.drawn, root.window) = (root.drawn + 1, call.window);
        }
        root.shortest_gpu = Some(root.shortest_gpu.map_or(gpu, |shortest| shortest.min(gpu)));
        root.longest_gpu = root.longest_gpu.max(gpu);
        let outlasts = call.total_ns.saturating_sub(call.host_ns) > CLOCK_ERROR_NS;
        root.leaves_work |= call.gpu_ns.is_some() && (call.wait_ns == 0 || outlasts);
    }

    pub(super) fn add_op(&mut self, op: &OpEvent) {
        if self.streams.len() < MOST_STREAMS {
            self.streams.insert((op.device, op.stream));
        }
    }

    pub(super) fn add_untimed(&mut self, root: usize, weight: u64) {
        let root = self.root(root);
        (root.is_untimed, root.has_weights) = (true, root.has_weights || weight > 1);
    }

    pub(super) fn add_skipped(&mut self, root: usize, skipped: &SkippedEvent) {
        let root = self.root(root);
        root.one_in = root.one_in.max(skipped.sample);
        root.has_budget |= skipped.budget;
        add(&mut root.skipped, skipped.calls);
        add(&mut root.skipped_host, skipped.host_ns);
        root.longest_skipped = root.longest_skipped.max(skipped.max_host_ns);
    }

    /// How many calls were left out. `None` if the sample implies some, and no event has told of any.
    pub(super) fn skipped(&self) -> Option<u64> {
        let skipped = self.roots.iter().fold(0u64, |sum, root| sum.saturating_add(root.skipped));
        (skipped > 0 || self.roots.iter().all(|root| root.drawn == 0)).then_some(skipped)
    }

    /// How many outermost functions have had a call timed.
    pub(super) fn roots(&self) -> usize {
        self.roots.iter().filter(|root| root.timed.count > 0.0).count()
    }

    /// Under a budget that has left some out, one in how many outermost calls was timed.
    pub(super) fn mean_rate(&self) -> Option<u64> {
        let timed: f64 = self.roots.iter().map(|root| root.timed.count).sum();
        let skipped = self.skipped().filter(|_| self.roots.iter().any(|root| root.has_budget))?;
        Some(((1.0 + skipped as f64 / timed.max(1.0)).round() as u64).max(2))
    }

    /// Each root of which a budget has timed no call, with the count and the host time of its calls.
    pub(super) fn never_drawn(&self) -> impl Iterator<Item = (usize, u64, u64)> {
        let unknown = self
            .roots
            .iter()
            .enumerate()
            .filter(|(_, root)| root.has_budget && root.timed.count == 0.0);
        unknown.map(|(index, root)| (index, root.skipped, root.skipped_host))
    }

    /// Under a budget with windows, `tail_ns` is the time since the last, for which no weight stands yet.
    pub(super) fn scales(&self, wall_ns: u64, is_sampled: bool, tail_ns: Option<u64>) -> Scales {
        let is_told = self.skipped().is_some();
        let scale = |root: &Root| match root.is_untimed && (root.has_weights || tail_ns.is_some()) {
            true => {
                let seen_ns = wall_ns.saturating_sub(tail_ns.unwrap_or(0));
                let (more, lanes) =
                    (wall_ns as f64 / seen_ns.max(1) as f64, self.streams.len().max(1) as f64);
                Scale { count: more, gpu: more, by_time: true, lanes, ..Scale::BY_WEIGHT }
            }
            false => self.scale(root, wall_ns as f64, is_told),
        };
        let roots: Vec<_> = self.roots.iter().map(scale).collect();
        let lanes = roots.iter().map(|scale| scale.lanes).fold(1.0, f64::max);
        Scales {
            wall_ns,
            has_ranges: is_sampled && is_told,
            has_unseen: tail_ns.is_some(),
            is_whole: roots.iter().all(|scale| scale.is_whole),
            lanes,
            room: wall_ns as f64 * lanes + roots.iter().map(|scale| scale.tail).sum::<f64>(),
            roots,
        }
    }

    fn scale(&self, root: &Root, wall: f64, is_told: bool) -> Scale {
        if root.timed.count == 0.0 || root.one_in <= 1 {
            return Scale::BY_WEIGHT;
        }
        let basis = if root.drawn > 0 { root.others } else { root.timed };
        // One call is drawn from each run, so a larger difference means that events are still to come.
        let (skipped, two_runs) = (root.skipped as f64, 2.0 * root.one_in as f64);
        let is_whole = root.has_budget
            || is_told && !self.is_interval && (skipped - root.others.count).abs() < two_runs;
        let left_out = if is_whole { skipped } else { root.others.count };
        let count = left_out / basis.count;
        let host = root.skipped_host as f64 * left_out / skipped / basis.host;

        // How many operations can run at once: within one call, and in all.
        let overlap = (root.timed.gpu / root.timed.busy.max(1.0)).max(1.0);
        let lanes = match self.streams.len() {
            0 => overlap * self.threads.len() as f64,
            streams => overlap.max(streams as f64),
        };
        // The work of the calls after the last timed one may outlast the wall time.
        let late = left_out.min(two_runs);
        let waits = is_whole && !root.leaves_work;
        let (most, likely_most) = match root.skipped_host as f64 * overlap {
            in_calls if waits => (in_calls, in_calls),
            _ => (
                wall * lanes + late * root.longest_gpu,
                (wall * lanes - root.timed.gpu).max(0.0) + late * root.shortest_gpu.unwrap_or(0.0),
            ),
        };
        let mut scale = Scale {
            count,
            host: if host.is_finite() { host } else { count },
            gpu: if is_told && basis.gpu > 0.0 {
                count.min(likely_most / basis.gpu)
            } else {
                count
            },
            from_first: root.drawn == 0,
            is_whole,
            waits,
            by_time: false,
            left_out,
            basis,
            rarity: 1.0 / root.drawn.max(1) as f64 + 1.0 / left_out.max(1.0),
            longest_gpu: root.longest_gpu,
            lanes,
            tail: late * root.longest_gpu,
            most,
            hidden: 0.0,
        };
        scale.hidden = (most - scale.range(basis.gpu)[0]).max(0.0);
        if waits {
            let missed = left_out * MISSED * scale.rarity;
            scale.hidden = scale.hidden.min(missed * root.longest_skipped as f64 * overlap);
        }
        scale
    }
}

/// The scale of each root, for one report.
pub(super) struct Scales {
    roots: Vec<Scale>,
    pub(super) wall_ns: u64,
    pub(super) has_ranges: bool,
    /// Between windows, work outside any call may have run that no window has met.
    has_unseen: bool,
    /// Every call that was left out is accounted for.
    pub(super) is_whole: bool,
    /// The most operations that can have run at once.
    pub(super) lanes: f64,
    /// The most GPU time that fits in the run.
    pub(super) room: f64,
}

impl Scales {
    /// For sums that are whole already.
    pub(super) const NONE: Self = Self {
        roots: Vec::new(),
        wall_ns: u64::MAX,
        has_ranges: false,
        has_unseen: false,
        is_whole: true,
        lanes: 1.0,
        room: 0.0,
    };

    /// For the range of all the work of a device, or of the process.
    pub(super) fn with_unseen(&self, [low, high]: [u64; 2]) -> [u64; 2] {
        [low, if self.has_unseen { high.max(self.room as u64) } else { high }]
    }

    pub(super) fn of(&self, root: usize) -> &Scale {
        self.roots.get(root).unwrap_or(&Scale::BY_WEIGHT)
    }
}

/// What to multiply a sum over the basis by, to have that over the calls that were left out.
pub(super) struct Scale {
    pub(super) count: f64,
    pub(super) host: f64,
    pub(super) gpu: f64,
    /// None was drawn, so the basis is the first call.
    pub(super) from_first: bool,
    /// The work of a call is within its host time.
    pub(super) waits: bool,
    /// It is work outside any call, of which there may have been any amount between windows.
    pub(super) by_time: bool,
    is_whole: bool,
    left_out: f64,
    basis: Calls,
    /// Times a variance, that of the difference between the drawn calls' mean and the others'.
    rarity: f64,
    longest_gpu: f64,
    lanes: f64,
    tail: f64,
    /// The most GPU time that the left-out calls can have had.
    most: f64,
    /// The most of it that can be in calls unlike any that was timed.
    hidden: f64,
}

impl Scale {
    /// For a root of which no call has ended, or that is not sampled.
    const BY_WEIGHT: Self = Self {
        count: 1.0,
        host: 1.0,
        gpu: 1.0,
        from_first: false,
        waits: false,
        by_time: false,
        is_whole: true,
        left_out: 0.0,
        basis: Calls { count: 1.0, host: 0.0, gpu: 0.0, gpu_squared: 0.0, busy: 0.0 },
        rarity: 1.0,
        longest_gpu: 0.0,
        lanes: 1.0,
        tail: 0.0,
        most: 0.0,
        hidden: 0.0,
    };

    /// What the left-out calls add to a part of the GPU time whose sum over the basis is `sum`.
    pub(super) fn range(&self, sum: f64) -> [f64; 2] {
        if self.by_time {
            return [0.0, f64::INFINITY];
        } else if self.left_out == 0.0 {
            return [0.0; 2];
        }
        let mean = sum / self.basis.count;
        // In each call the part is at most the whole, which limits how much it can vary.
        let square = (self.longest_gpu * mean).min(self.basis.gpu_squared / self.basis.count);
        let margin = DEVIATE * ((square - mean * mean).max(0.0) * self.rarity).sqrt();
        let low = self.left_out * (mean - margin - MISSED * self.rarity * mean).max(0.0);
        let high = (self.left_out * (mean + margin) + self.hidden).min(self.most);
        [low.min(high), high]
    }
}
