//! What a report holds. The field names are those of the saved JSON.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Distribution, HostParts, Memory, Operation, Overhead, Run, SlowCall, Windows};
use crate::base::sum::add;
use crate::model::schema::{DriverStatus, Loss, OpKind, Quality};
use crate::model::sight::Sight;

/// The totals of a run. It displays as the table.
///
/// Durations are whole nanoseconds. A GPU figure is `None` where nothing was measured.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Report {
    /// The version of the saved format.
    pub version: u32,
    #[doc(hidden)]
    #[serde(default, skip_serializing_if = "Run::is_unknown")]
    pub run: Run,
    /// `events` or `cupti`, or `mixed` for a merge of both.
    pub engine: String,
    /// How many processes' reports were merged into this one, if it is a merge.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub processes: Option<u64>,
    /// What driver the program had loaded. A report rebuilt from a log does not know.
    pub driver: Option<DriverStatus>,
    /// From the first call to the end of the last call or timed work.
    #[serde(default)]
    pub wall_ns: u64,
    /// GPU-only time: every operation, counted once.
    pub gpu_ns: Option<u64>,
    /// Under sampling, the least and the most that `gpu_ns` can be.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gpu_range_ns: Option<[u64; 2]>,
    /// How much of `gpu_ns` is in doubt.
    #[serde(default)]
    pub doubt_ns: u64,
    /// How many operations and calls have no figure.
    pub lost: u64,
    /// `lost`, by reason.
    #[serde(default)]
    pub losses: BTreeMap<Loss, u64>,
    /// How many calls, in the whole process, had returned and had work still to finish.
    pub pending: u64,
    /// One in how many outermost calls was timed: 1 if all were. Under a budget it is the mean.
    #[serde(default)]
    pub sample: u64,
    /// How many outermost calls the sample left out. Without it, a sampled report's wall time is
    /// only that of the timed calls, and it has no ranges.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub skipped: Option<u64>,
    /// The run's windows, be they a budget's or on demand.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub windows: Option<Windows>,
    /// What timing cost, by estimate.
    #[serde(default)]
    pub overhead: Overhead,
    /// The devices that did timed work. Empty without operation events.
    #[serde(default)]
    pub devices: Vec<Device>,
    /// If one process used several devices, the time in which any of them was busy.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub any_busy_ns: Option<u64>,
    /// A row for each function, most GPU time first.
    pub functions: Vec<Row>,
    /// A row for each call path, callers before their callees.
    #[serde(default)]
    pub paths: Vec<Row>,
    /// A row for each function under each value of the field that calls were grouped by.
    #[serde(default)]
    pub groups: Vec<Row>,
    /// The operations, most GPU time first. `None` if operation events did not reach the layer.
    pub operations: Option<Vec<Operation>>,
    /// The same operations, with a row for each call path.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub path_operations: Vec<Operation>,
    /// Those of calls that had a group, with a row for each function and group.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub group_operations: Vec<Operation>,
    /// The ten outermost calls with the longest totals, longest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub slowest: Vec<SlowCall>,
    /// Under `GPUTIME_MEMORY`, each device that the process has asked for memory.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub memory: Vec<Memory>,
    /// Where the host was while a device had nothing to do, longest first. Empty unless the CUPTI
    /// engine timed every call, since nothing else sees all the work.
    #[serde(default)]
    pub idle: Vec<Idle>,
    /// Timing was turned off when the report was made.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub off: bool,
    /// The field to group by, if no timed call has had it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unmatched_group_by: Option<String>,
    /// The filter of `GPUTIME_SPANS`, if no span that it chooses has been entered.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unmatched_spans: Option<String>,
    /// The threads that enqueued work and made no timed call, most GPU time first. Only the CUPTI
    /// engine sees them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub untimed_threads: Vec<UntimedThreads>,
    /// How many operations of split replays no timed call is known to have captured. They stay with the
    /// calls that replay them.
    #[serde(default)]
    pub unowned: u64,
}

/// The threads of one name that enqueued work and made no timed call.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct UntimedThreads {
    /// As the system gives it. On Linux that is the first 15 bytes.
    pub name: String,
    /// The summed duration of their operations.
    pub gpu_ns: u64,
    /// How much of `gpu_ns` is in doubt.
    #[serde(default)]
    pub doubt_ns: u64,
}

impl UntimedThreads {
    /// Adds up those of one name, and puts the most GPU time first.
    #[doc(hidden)]
    pub fn joined(all: impl IntoIterator<Item = Self>) -> Vec<Self> {
        /// Nobody reads further.
        const MOST: usize = 256;
        let mut by_name = BTreeMap::<String, Self>::new();
        for Self { name, gpu_ns, doubt_ns } in all {
            let sum = by_name.entry(name.clone()).or_insert(Self { name, ..Self::default() });
            add(&mut sum.gpu_ns, gpu_ns);
            add(&mut sum.doubt_ns, doubt_ns);
        }
        let mut joined = Vec::from_iter(by_name.into_values());
        joined.sort_by_key(|threads| std::cmp::Reverse(threads.gpu_ns));
        joined.truncate(MOST);
        joined
    }
}

impl Report {
    /// The function with this id, or else the first with this name or whose id ends in `::name`.
    pub fn function(&self, name: &str) -> Option<&Row> {
        let is_named = |row: &&Row| {
            row.name == name || row.id.strip_suffix(name).is_some_and(|rest| rest.ends_with("::"))
        };
        let by_id = self.functions.iter().find(|row| row.id == name);
        by_id.or_else(|| self.functions.iter().find(is_named))
    }

    /// For a report read from the file that `GPUTIME_JSON` names, whether its run had ended. If not,
    /// the program is still running, or was killed. `None` for any other report.
    pub fn ended(&self) -> Option<bool> {
        self.run.ended
    }

    /// By function, the part of a figure that is not its callees'.
    #[doc(hidden)]
    pub fn own(&self, figure: impl Fn(&Row) -> u64) -> BTreeMap<&str, u64> {
        let mut in_callees = BTreeMap::<&[String], u64>::new();
        for row in &self.paths {
            if let Some((_, callers)) = row.path.split_last() {
                add(in_callees.entry(callers).or_default(), figure(row));
            }
        }
        let mut own = BTreeMap::new();
        for row in &self.paths {
            let callees = in_callees.get(row.path.as_slice()).copied().unwrap_or(0);
            add(own.entry(row.id.as_str()).or_default(), figure(row).saturating_sub(callees));
        }
        own
    }

    pub(crate) fn sight(&self) -> &'static Sight {
        Sight::of(&self.engine)
    }

    /// The peak bandwidth that all its devices have, if that is known.
    #[doc(hidden)]
    pub fn peak_bandwidth(&self) -> Option<u64> {
        let peak = self.devices.first()?.peak_bandwidth;
        peak.filter(|_| self.devices.iter().all(|device| device.peak_bandwidth == peak))
    }

    pub(super) fn outermost(&self) -> impl Iterator<Item = &Row> + Clone {
        self.paths.iter().filter(|row| row.path.len() == 1)
    }

    pub(super) fn has_gaps(&self) -> bool {
        self.windows.is_some_and(|windows| windows.has_gaps)
    }

    /// Whether some figures come from pairs of CUDA events.
    #[doc(hidden)]
    pub fn is_by_events(&self) -> bool {
        self.sight().has_pairs
    }
}

/// The figures of a function: in all, on one call path, or in one group.
///
/// `calls`, `gpu_self_ns` and `host_self_ns` count every call. The other figures include callees, and so leave out
/// a call that is inside another of the same function.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Row {
    /// Module, type and name.
    pub id: String,
    /// The name of its span.
    pub name: String,
    /// In [`Report::paths`], the ids of its callers and then its own.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub path: Vec<String>,
    /// In [`Report::groups`], the value of the field.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    /// How many calls have ended, scaled up if they were sampled.
    pub calls: u64,
    /// Some call has not ended. Its finished work is in the GPU figures and in `total_ns`, and in no others.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub running: bool,
    /// The GPU time of the calls that `calls` counts, if an open call makes `gpu_ns` differ from it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ended_gpu_ns: Option<u64>,
    /// From entry to return.
    pub host_ns: u64,
    /// The part of `host_ns` spent blocked on the GPU.
    pub wait_ns: u64,
    /// The part of `host_ns` in which no timed callee was under way.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host_self_ns: Option<u64>,
    /// What `host_ns` was spent on. Only the CUPTI engine knows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host_parts: Option<HostParts>,
    /// How many kernels and graphs it launched. `None` if none was seen, or a region may hold others.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub launches: Option<u64>,
    /// GPU-only: the summed duration of its operations and its callees'.
    pub gpu_ns: Option<u64>,
    /// The operations that it owns. Only this figure adds up across functions.
    pub gpu_self_ns: Option<u64>,
    /// The union of its operations' intervals. It needs operation events, and groups have none.
    pub busy_ns: Option<u64>,
    /// Host-inclusive: the union, over its calls, of entry to the end of the last work.
    pub total_ns: u64,
    /// How far `gpu_ns` can be trusted. `None` if no GPU work was seen.
    pub quality: Option<Quality>,
    /// How many operations went into a graph instead of running.
    pub captured: u64,
    /// How many operations and calls have no figure.
    pub lost: u64,
    /// How much of `gpu_ns` is in doubt.
    #[serde(default)]
    pub doubt_ns: u64,
    /// Under sampling, the least and the most that `gpu_ns` can be.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gpu_range_ns: Option<[u64; 2]>,
    /// The part of `wait_ns` in which no timed work ran, if that is enough to show unseen work.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unexplained_wait_ns: Option<u64>,
    /// `gpu_ns`, by kind of operation.
    #[serde(default)]
    pub kinds_ns: BTreeMap<OpKind, u64>,
    /// Thread CPU time, under the `cpu` argument.
    pub cpu_ns: Option<u64>,
    /// The sum of its calls' latencies. It exceeds `total_ns` where calls overlap.
    #[serde(default)]
    pub latency_ns: u64,
    /// The part of `latency_ns` in which a call had work enqueued and none of it ran.
    pub queue_ns: Option<u64>,
    /// The part of `latency_ns` in which some of a call's work ran.
    pub run_ns: Option<u64>,
    /// The sum of the `bytes` argument.
    pub bytes: Option<u64>,
    /// The sum of the `flops` argument.
    pub flops: Option<u64>,
    /// Under `GPUTIME_MEMORY`, all the device memory that it has allocated. Groups have none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub allocated_bytes: Option<u64>,
    /// How much of that has not been freed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub live_bytes: Option<u64>,
    /// How much of it was live when its device's memory was at its peak.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub peak_bytes: Option<u64>,
    /// How many of its allocations are missing from those figures.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub missed_allocations: Option<u64>,
    /// The first call, which is in the sums but not in the distributions.
    pub first: Option<FirstCall>,
    /// The latency of each later call.
    pub latency: Option<Distribution>,
    /// The GPU time of each later call that lost no work.
    pub gpu_per_call: Option<Distribution>,
    /// The same with each call's doubt taken off, if any had some.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub least_gpu_per_call: Option<Distribution>,
}

impl Row {
    /// The GPU time that goes with `calls`, `launches`, `bytes` and `flops`.
    #[doc(hidden)]
    pub fn gpu_of_calls(&self) -> Option<u64> {
        self.ended_gpu_ns.map_or(self.gpu_ns, |ns| (ns > 0).then_some(ns))
    }

    /// What follows its name.
    #[doc(hidden)]
    pub fn running_mark(&self) -> &'static str {
        if self.running { " (running)" } else { "" }
    }

    /// With a decimal only where it matters.
    #[doc(hidden)]
    pub fn launches_per_call(&self) -> Option<String> {
        let each = self.launches.filter(|_| self.calls > 0)? as f64 / self.calls as f64;
        Some(format!("{each:.*}", if each < 10.0 && each.fract() > 0.0 { 2 } else { 0 }))
    }
}

/// A function's first call, which often pays for start-up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FirstCall {
    /// Its latency.
    pub total_ns: u64,
    /// From entry to return.
    pub host_ns: u64,
    /// Its GPU time.
    pub gpu_ns: Option<u64>,
}

/// One GPU.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Device {
    /// Its ordinal.
    pub index: u64,
    /// Its name.
    pub name: String,
    /// As `nvidia-smi -L` gives it. Unlike the ordinal, it is the same in every process.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uuid: Option<String>,
    /// The summed duration of its operations.
    pub gpu_ns: u64,
    /// How much of `gpu_ns` is in doubt.
    #[serde(default)]
    pub doubt_ns: u64,
    /// The union of their intervals.
    pub busy_ns: u64,
    /// Under sampling, the least and the most that `busy_ns` can be.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub busy_range_ns: Option<[u64; 2]>,
    /// The part of `busy_ns` in which something other than a copy ran.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub computing_ns: Option<u64>,
    /// The time besides that in which a copy ran, or was being staged by the host.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub copying_ns: Option<u64>,
    /// The time between its operations that launching explains: up to 25 µs of each gap.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub launch_gaps_ns: Option<u64>,
    /// In a merge, the wall time of its own process.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wall_ns: Option<u64>,
    /// The peak bandwidth of its memory, in bytes a second.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub peak_bandwidth: Option<u64>,
}

/// The time for which devices were idle while the host was in one function.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Idle {
    /// The id of the innermost timed function, or `(untimed)` if there was none.
    pub function: String,
    /// Summed over the devices.
    pub idle_ns: u64,
}
