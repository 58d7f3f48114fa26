//! What a report says of timing itself. The field names are those of the saved JSON.

use serde::{Deserialize, Serialize};

use crate::base::sum::add;

/// What timing added to the whole process, from measurements made as it ran.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Overhead {
    /// On the program's threads, while timing was on.
    pub host_ns: u64,
    /// On the streams.
    pub device_ns: u64,
    /// The `GPUTIME_SAMPLE` that would bring both under 1% of the wall time, or 0 if none would.
    pub sample_for_one_percent: u64,
    /// How long launches were seen to wait for room in a stream that timing had helped to fill.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub blocked_ns: Option<u64>,
    /// Further host time in launching replays. It may have run beside their work, and not slowed the program.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replay_ns: Option<u64>,
    /// The part of `host_ns` and `replay_ns` that CUPTI takes for as long as it is attached.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub attached_ns: Option<u64>,
    /// On the program's threads while timing was off, and how long it was off.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub off_ns: Option<[u64; 2]>,
    /// The budget, in parts per million.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub budget_ppm: Option<u64>,
    /// The program uses graphs, so CUPTI cannot be detached.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub graphs: bool,
    /// CUPTI's own cost could not be measured, and is missing.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub partial: bool,
}

impl Overhead {
    /// Takes in another process's. It is read as a share of the wall time, so it is no more summed
    /// than that is: the costlier stands for both.
    #[doc(hidden)]
    pub fn join(&mut self, other: Self) {
        let rates = [&*self, &other].map(|it| it.is_known().then_some(it.sample_for_one_percent));
        let is_out_of_reach = rates.contains(&Some(0));
        *self = Self {
            device_ns: self.device_ns.max(other.device_ns),
            sample_for_one_percent: if is_out_of_reach {
                0
            } else {
                rates[0].max(rates[1]).unwrap_or(0)
            },
            blocked_ns: self.blocked_ns.max(other.blocked_ns),
            off_ns: self.off_ns.max(other.off_ns),
            partial: self.partial || other.partial,
            ..if other.host_ns > self.host_ns { other } else { *self }
        };
    }

    pub(super) fn is_known(&self) -> bool {
        self.host_ns > 0
    }
}

/// The windows of a run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Windows {
    /// How many have ended.
    pub count: u64,
    /// Their summed length.
    pub open_ns: u64,
    /// How long attaching CUPTI for them, and detaching it, held up the program's driver calls.
    pub pause_ns: u64,
    /// The longest of those pauses.
    pub longest_pause_ns: u64,
    /// The wall time holds a stretch after one of them in which timing was off.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_gaps: bool,
    /// A budget chose when they opened, and what they saw stands for the whole run.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub are_sample: bool,
}

impl Windows {
    /// Adds more windows, of this process or another.
    #[doc(hidden)]
    pub fn join(&mut self, other: Self) {
        self.has_gaps |= other.has_gaps;
        self.are_sample |= other.are_sample;
        add(&mut self.count, other.count);
        add(&mut self.open_ns, other.open_ns);
        add(&mut self.pause_ns, other.pause_ns);
        self.longest_pause_ns = self.longest_pause_ns.max(other.longest_pause_ns);
    }
}
