//! The slowest outermost calls.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::base::text::printable;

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

    /// As in `id=7 user=ann`.
    #[doc(hidden)]
    pub fn fields_text(&self) -> String {
        let pairs = self.fields.iter().map(|(name, value)| format!("{name}={value}"));
        printable(&Vec::from_iter(pairs).join(" "))
    }
}
