//! The slowest outermost calls.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Labels, Marks, Report};
use crate::base::text::printable;
use crate::model::schema::Quality;

const MOST_CALLS: usize = 10;

/// One of the slowest outermost calls that were timed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct SlowCall {
    /// The id of its function.
    pub function: String,
    /// The fields of its span, as text.
    pub fields: BTreeMap<String, String>,
    /// Its entry, since the Unix epoch.
    pub start_ns: u64,
    /// From entry to the end of its last work.
    pub total_ns: u64,
    /// From entry to return.
    pub host_ns: u64,
    /// The part of `host_ns` spent blocked on the GPU.
    pub wait_ns: u64,
    /// The summed duration of its operations and its callees'.
    pub gpu_ns: Option<u64>,
    /// How much of `gpu_ns` is in doubt.
    pub doubt_ns: u64,
    /// The time for which it had work enqueued and none of it ran.
    pub queue_ns: Option<u64>,
    /// How many of its operations and callees have no figure.
    pub lost: u64,
    /// The eight functions, its own among them, that took the most time. Empty if that is not known.
    pub parts: Vec<CallPart>,
}

/// What one function took of a [`SlowCall`], without its callees.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct CallPart {
    /// Its id.
    pub function: String,
    /// How many calls.
    pub calls: u64,
    /// The operations that it owns.
    pub gpu_ns: u64,
    /// Its time on the host, without its waits for the GPU.
    pub host_ns: u64,
}

impl SlowCall {
    pub(crate) fn would_stay(slowest: &[Self], total_ns: u64) -> bool {
        slowest.get(MOST_CALLS - 1).is_none_or(|last| total_ns > last.total_ns)
    }

    /// Puts a call in its place among the slowest, if it has one.
    #[doc(hidden)]
    pub fn keep(slowest: &mut Vec<Self>, call: Self) {
        slowest.insert(slowest.partition_point(|kept| kept.total_ns >= call.total_ns), call);
        slowest.truncate(MOST_CALLS);
    }

    /// For its GPU time. One call is no estimate, even in a sample.
    #[doc(hidden)]
    pub fn marks(&self, gpu_ns: Option<u64>) -> Marks {
        let bound = gpu_ns.is_some_and(|ns| Quality::is_bound(ns, self.doubt_ns));
        Marks { partial: self.lost > 0, bound, ..Marks::default() }
    }

    /// Its function's label, which says if this call paid for start-up.
    #[doc(hidden)]
    pub fn label(&self, report: &Report, labels: &Labels) -> String {
        let first = report.function(&self.function).and_then(|row| row.first);
        let is_first = first.is_some_and(|first| first.total_ns == self.total_ns);
        labels.of(&self.function) + if is_first { " (first)" } else { "" }
    }

    /// As in `id=7 user=ann`.
    #[doc(hidden)]
    pub fn fields_text(&self) -> String {
        let pairs = self.fields.iter().map(|(name, value)| format!("{name}={value}"));
        printable(&Vec::from_iter(pairs).join(" "))
    }

    /// As in `40.00 ms gpu in attn`.
    #[doc(hidden)]
    pub fn largest_part(&self, labels: &Labels) -> Option<String> {
        let CallPart { function, gpu_ns, host_ns, .. } = self.parts.first()?;
        let time = match gpu_ns >= host_ns {
            true => self.marks(Some(*gpu_ns)).time(*gpu_ns) + " gpu",
            false => Marks::default().time(*host_ns) + " host",
        };
        Some(format!("{time} in {}", labels.of(function)))
    }
}
