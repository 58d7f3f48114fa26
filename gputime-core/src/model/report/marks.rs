//! The marks that stand before a figure, and before whatever is derived from it.

use std::fmt;

use super::{Device, Memory, Operation, Report, Row, SlowCall, UNTIMED};
use crate::base::units::{Bytes, Time, bandwidth, percent};
use crate::model::schema::{Blind, OpKind, Quality};

/// What is wrong with a figure. Unlike a [`Quality`], it can be several things at once.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Marks {
    /// A later release gave it a quality that this one does not know.
    pub unknown: bool,
    /// It lacks work that was lost.
    pub partial: bool,
    /// It comes from a sample.
    pub estimate: bool,
    /// It may be too high.
    pub bound: bool,
    /// It may be too low.
    pub floor: bool,
}

impl Marks {
    fn of(gpu_ns: Option<u64>, doubt_ns: u64, quality: Option<Quality>) -> Self {
        Self {
            unknown: quality.as_ref().is_some_and(Quality::is_unknown),
            partial: quality == Some(Quality::Partial),
            estimate: quality == Some(Quality::Estimate),
            bound: quality == Some(Quality::Bound)
                || gpu_ns.is_some_and(|ns| Quality::is_bound(ns, doubt_ns)),
            floor: false,
        }
    }

    /// A quality names only the last thing that applies, so the report must say what was sampled.
    fn in_function(self, id: &str, lost: u64, report: &Report) -> Self {
        let estimate =
            self.estimate || report.sample > 1 && (id != UNTIMED || report.windows.is_some());
        Self { partial: self.partial || lost > 0, estimate, ..self }
    }

    /// For the GPU figures of a row.
    pub fn of_row(row: &Row, report: &Report) -> Self {
        Self::of(row.gpu_ns, row.doubt_ns, row.quality).in_function(&row.id, row.lost, report)
    }

    /// For a part of a row's GPU time, which may hold all its doubt.
    pub fn of_part(part_ns: Option<u64>, row: &Row, report: &Report) -> Self {
        let marks = Self::of_row(row, report);
        let bound = part_ns.is_some_and(|ns| Quality::is_bound(ns, row.doubt_ns));
        Self { bound: marks.bound || bound, ..marks }
    }

    /// For the GPU figures of an operation.
    pub fn of_operation(op: &Operation, report: &Report) -> Self {
        let rows = if report.lost > 0 { &report.functions[..] } else { &[] };
        let owner = rows.iter().find(|row| row.id == op.function);
        let lost = owner.map_or(0, |row| row.lost);
        Self::of(Some(op.gpu_ns), op.doubt_ns, Some(op.quality)).in_function(
            &op.function,
            lost,
            report,
        )
    }

    /// For a slow call's GPU time, or a part of it. One call is no estimate, even in a sample.
    pub fn of_call(gpu_ns: Option<u64>, call: &SlowCall) -> Self {
        Self { partial: call.lost > 0, ..Self::of(gpu_ns, call.doubt_ns, None) }
    }

    /// For the GPU time of a whole report.
    pub fn of_report(report: &Report) -> Self {
        let marks = Self::of(report.gpu_ns, report.doubt_ns, None);
        let unknown = report.functions.iter().flat_map(|row| &row.quality).any(Quality::is_unknown);
        Self { unknown, partial: report.lost > 0, estimate: report.sample > 1, ..marks }
    }

    /// For the wall time of a report, and so for any figure that is cut off at it.
    pub fn of_wall(report: &Report) -> Self {
        Self { floor: report.sample > 1 && report.skipped.is_none(), ..Self::default() }
    }

    /// For a row's `total`.
    pub fn of_total(row: &Row, report: &Report) -> Self {
        let floor = Self::of_wall(report).floor && row.total_ns == report.wall_ns;
        Self { floor, ..Self::of_row(row, report).on_latency() }
    }

    /// For the time that a device was busy.
    pub fn of_device(device: &Device, report: &Report) -> Self {
        // Earlier releases gave the doubt of all the devices together.
        let is_shared_out = report.devices.iter().any(|device| device.doubt_ns > 0);
        let doubt_ns = if is_shared_out { device.doubt_ns } else { report.doubt_ns };
        let bound = Quality::is_bound(device.busy_ns, doubt_ns);
        Self { bound, floor: report.has_gaps(), ..Self::of_report(report) }
    }

    /// For a row's allocations, and their time.
    pub fn of_allocating(row: &Row, report: &Report) -> Self {
        let floor = row.host_parts.is_some_and(|parts| parts.lacks_pools);
        Self { floor, ..Self::of_row(row, report).on_host() }
    }

    /// For the host time that is left as the program's own.
    pub fn of_own_time(row: &Row, report: &Report) -> Self {
        Self::default().over(Self::of_allocating(row, report))
    }

    /// For a row's launches, which lack those that were lost.
    pub fn of_launches(row: &Row, report: &Report) -> Self {
        Self::of_row(row, report).on_latency()
    }

    /// For a row's bytes of memory. In a call that a sample leaves out, all is the outermost function's.
    pub fn of_held(row: &Row, report: &Report) -> Self {
        let lacks_calls = report.sample > 1 && Self::has_path(row, report, |depth| depth > 1);
        let is_stale = report.memory.iter().any(|memory| Self::of_memory(memory).bound);
        let floor = lacks_calls || is_stale || row.missed_allocations.is_some();
        Self { floor, bound: is_stale, ..Self::default() }
    }

    /// For the part of those that is not its callees', and for that part's share of the peak.
    pub fn of_held_itself(row: &Row, report: &Report) -> [Self; 2] {
        let mut own = Self::of_held(row, report);
        own.bound |= report.sample > 1
            && row.id != UNTIMED
            && Self::has_path(row, report, |depth| depth == 1);
        [own, report.memory.iter().map(Self::of_memory).fold(own, Self::over)]
    }

    fn has_path(row: &Row, report: &Report, has_depth: fn(usize) -> bool) -> bool {
        report.paths.iter().any(|path| has_depth(path.path.len()) && path.id == row.id)
    }

    /// For a device's bytes of memory. Once CUPTI has stopped, frees are missed too.
    pub fn of_memory(memory: &Memory) -> Self {
        let bound = memory.missed.contains_key(&Blind::Stopped);
        Self { floor: !memory.missed.is_empty(), bound, ..Self::default() }
    }

    /// Those that also apply to the same calls' count and host time.
    pub fn on_host(self) -> Self {
        Self { estimate: self.estimate, ..Self::default() }
    }

    /// Those that also apply to latency. When work ended is known, even if its duration is in doubt.
    pub fn on_latency(self) -> Self {
        Self { bound: false, floor: false, ..self }
    }

    /// For the longest of some durations: that of a sample may not be that of all.
    pub fn on_longest(self) -> Self {
        Self { floor: self.estimate, estimate: false, ..self }
    }

    /// For a figure with these marks, divided by one with those of `divisor`.
    pub fn over(self, divisor: Self) -> Self {
        Self {
            unknown: self.unknown || divisor.unknown,
            partial: self.partial || divisor.partial,
            estimate: self.estimate || divisor.estimate,
            bound: self.bound || divisor.floor,
            floor: self.floor || divisor.bound,
        }
    }

    /// For the share of a report's GPU time that has these marks, and this much of its doubt.
    pub fn on_share(self, doubt_ns: u64, report: &Report) -> Self {
        let elsewhere = report.doubt_ns.saturating_sub(doubt_ns);
        let bound = Quality::is_bound(report.gpu_ns.unwrap_or(0), elsewhere);
        self.over(Self { bound, ..Self::of_report(report) })
    }

    /// A duration, behind these marks.
    pub fn time(self, ns: u64) -> String {
        format!("{self}{}", Time(ns))
    }

    /// An amount of memory, behind these marks.
    pub fn bytes(self, bytes: u64) -> String {
        format!("{self}{}", Bytes(bytes))
    }

    /// The rate of `bytes` in a time that has these marks, and its share of a `peak` in bytes a second.
    pub fn bandwidth(self, bytes: u64, ns: u64, peak: Option<u64>) -> String {
        let marks = Self::default().over(self);
        let most = peak.map(|peak| (peak as f64 * ns as f64 / 1e9) as u64);
        let share = most.map(|most| format!(" ({})", marks.percent(bytes, most)));
        format!("{marks}{}{}", bandwidth(bytes, ns), share.unwrap_or_default())
    }

    /// The same for a copy or a fill. Only one within the device is limited by its memory, and a copy there
    /// both reads and writes each byte.
    pub fn bandwidth_of(op: &Operation, report: &Report) -> Option<String> {
        let peak = report.peak_bandwidth().and_then(|peak| match op.kind {
            OpKind::D2d => Some(peak / 2),
            OpKind::Memset => Some(peak),
            _ => None,
        });
        let marks = Self { partial: false, ..Self::of_operation(op, report) };
        Some(marks.bandwidth(op.bytes?, op.gpu_ns, peak))
    }

    /// A share, behind these marks.
    pub fn percent(self, part: u64, whole: u64) -> String {
        format!("{self}{}", percent(part, whole)).replace("≥<0.1", "≥0")
    }

    /// Each mark that applies, with its meaning.
    pub fn each(self) -> impl Iterator<Item = (&'static str, &'static str)> {
        let all = [
            (self.unknown, ("?", "has a quality that only a newer gputime knows")),
            (self.partial, ("*", "lacks work that was lost")),
            (self.estimate, ("~", "is estimated from a sample")),
            (self.bound && !self.floor, ("≤", "is an upper bound")),
            (self.floor && !self.bound, ("≥", "is a lower bound")),
            (self.bound && self.floor, ("≈", "comes from bounds, and may be off either way")),
        ];
        all.into_iter().filter_map(|(applies, mark)| applies.then_some(mark))
    }
}

impl fmt::Display for Marks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.each().try_for_each(|(mark, _)| f.write_str(mark))
    }
}
