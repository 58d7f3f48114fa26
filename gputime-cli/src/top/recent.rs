//! What the processes have done between two saves, as one tree of rates.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use gputime_core::internal::{Recorder, add, add_some};
use gputime_core::{Report, Row};

use super::follow::Followed;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(super) enum Order {
    Gpu,
    #[value(name = "self")]
    GpuSelf,
    Calls,
    P50,
    P99,
    /// Device memory that is live
    Memory,
    Name,
}

/// One process's latest save, and what to count from.
pub(super) struct Stretch<'a> {
    pub(super) now: &'a Report,
    pub(super) before: Option<&'a Report>,
    pub(super) span_ns: u64,
}

impl<'a> Stretch<'a> {
    /// The whole run, unless it is to be recent and there are two saves.
    pub(super) fn of(process: &'a Followed, is_recent: bool) -> Option<Self> {
        let (now, (before, span_ns)) =
            (process.latest()?, process.baseline().filter(|_| is_recent).unzip());
        Some(Self { now, before, span_ns: span_ns.unwrap_or(now.wall_ns).max(1) })
    }

    /// An estimate can fall, which reads as no growth.
    fn per_second(&self, now: u64, before: Option<u64>) -> f64 {
        now.saturating_sub(before.unwrap_or(0)) as f64 * 1e9 / self.span_ns as f64
    }

    fn add_time(&self, sum: &mut Option<u64>, now: Option<u64>, before: Option<u64>) {
        add_some(sum, now.map(|now| self.per_second(now, before) as u64));
    }

    fn add_doubt(&self, sum: &mut u64, now: u64, before: Option<u64>) {
        add(sum, self.per_second(now, before) as u64);
    }
}

/// Its GPU times are nanoseconds a second, summed over the processes.
pub(super) struct Recent {
    pub(super) report: Report,
    calls: BTreeMap<Vec<String>, f64>,
}

impl Recent {
    pub(super) fn new(stretches: &[Stretch<'_>]) -> Self {
        let (mut report, mut calls) = (Report::default(), BTreeMap::new());
        let mut rows = BTreeMap::<&[String], (Row, Recorder)>::new();
        for stretch @ Stretch { now, before, .. } in stretches {
            stretch.add_time(&mut report.gpu_ns, now.gpu_ns, before.and_then(|it| it.gpu_ns));
            stretch.add_doubt(&mut report.doubt_ns, now.doubt_ns, before.map(|it| it.doubt_ns));
            add(&mut report.lost, now.lost.saturating_sub(before.map_or(0, |it| it.lost)));
            (report.sample, report.windows) =
                (report.sample.max(now.sample), report.windows.or(now.windows));
            report.memory.extend_from_slice(&now.memory);
            let earlier = before.iter().flat_map(|before| &before.paths);
            let earlier = BTreeMap::from_iter(earlier.map(|row| (&row.path, row)));
            for row in &now.paths {
                let old = earlier.get(&row.path).copied();
                let (sum, latency) =
                    rows.entry(&row.path).or_insert_with(|| (named(row), Recorder::default()));
                stretch.add_time(&mut sum.gpu_ns, row.gpu_ns, old.and_then(|it| it.gpu_ns));
                stretch.add_time(
                    &mut sum.gpu_self_ns,
                    row.gpu_self_ns,
                    old.and_then(|it| it.gpu_self_ns),
                );
                stretch.add_doubt(&mut sum.doubt_ns, row.doubt_ns, old.map(|it| it.doubt_ns));
                add(&mut sum.lost, row.lost.saturating_sub(old.map_or(0, |it| it.lost)));
                add_some(&mut sum.live_bytes, row.live_bytes);
                add_some(&mut sum.missed_allocations, row.missed_allocations);
                sum.running |= row.running;
                latency.absorb_since(row.latency.as_ref(), old.and_then(|it| it.latency.as_ref()));
                *calls.entry(row.path.clone()).or_default() +=
                    stretch.per_second(row.calls, old.map(|it| it.calls));
            }
        }
        for (mut row, latency) in rows.into_values() {
            row.latency = latency.distribution();
            report.functions.push(named(&row));
            report.paths.push(row);
        }
        Self { report, calls }
    }

    pub(super) fn calls_a_second(&self, row: &Row) -> f64 {
        self.calls.get(&row.path).copied().unwrap_or(0.0)
    }

    pub(super) fn sort(&mut self, order: Order) {
        let mut rows = std::mem::take(&mut self.report.paths);
        let size = |row: &Row| match order {
            Order::Gpu => row.gpu_ns,
            Order::GpuSelf => row.gpu_self_ns,
            Order::Calls => Some((self.calls_a_second(row) * 1e6) as u64),
            Order::P50 => row.latency.as_ref().map(|latency| latency.p50_ns),
            Order::P99 => row.latency.as_ref().map(|latency| latency.p99_ns),
            Order::Memory => row.live_bytes,
            Order::Name => None,
        };
        let compare = |left: &Row, right: &Row| -> Ordering {
            size(right)
                .cmp(&size(left))
                .then_with(|| (&left.name, &left.id).cmp(&(&right.name, &right.id)))
        };
        Row::sort_tree(&mut rows, compare);
        self.report.paths = rows;
    }
}

fn named(row: &Row) -> Row {
    let mut names = Row::default();
    (names.id, names.name, names.path) = (row.id.clone(), row.name.clone(), row.path.clone());
    names
}
