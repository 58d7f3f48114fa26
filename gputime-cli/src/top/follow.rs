//! One process's file, and its last few saves.

use std::collections::{BTreeMap, VecDeque};
use std::io::ErrorKind;
use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime};

use gputime_core::Report;

use crate::input::Reader;

/// How far back "recent" goes.
const RECENT_NS: u64 = 5_000_000_000;
/// A process with news saves about once a second.
const QUIET: Duration = Duration::from_secs(3);
/// How many of a device's readings are kept, which is more than a screen is wide.
const MOST_READINGS: usize = 512;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum State {
    Running,
    /// It is idle, stuck or dead.
    Quiet,
    Ended,
    Missing,
    Failed,
}

#[derive(Clone)]
pub(super) struct Followed {
    pub(super) path: PathBuf,
    /// Why the file could not be read at the last look.
    pub(super) failure: Option<String>,
    is_missing: bool,
    stamp: Option<(Option<SystemTime>, u64)>,
    /// Oldest first.
    saves: VecDeque<Report>,
    /// When the latest was first seen, and how old it was then. Two machines' clocks may differ, so
    /// only a file that was there at the first look is dated by the other's.
    seen: (Instant, Duration),
    /// By device: when each save was seen, and the share of the time since the last for which it was busy.
    readings: BTreeMap<u64, VecDeque<(Instant, f64)>>,
    since: Instant,
    /// When its clock stopped, if it is a copy for a pause.
    frozen: Option<Instant>,
}

impl Followed {
    pub(super) fn new(path: PathBuf) -> Self {
        let (failure, is_missing, stamp, saves, readings, frozen) = Default::default();
        let since = Instant::now();
        Self {
            path,
            failure,
            is_missing,
            stamp,
            saves,
            seen: (since, Duration::ZERO),
            readings,
            since,
            frozen,
        }
    }

    /// Reads the file if it has changed.
    pub(super) fn look(&mut self) {
        let (found, name) = (self.path.metadata(), self.path.display());
        // On Windows, a pattern that has not matched yet is no valid name.
        let absent = [ErrorKind::NotFound, ErrorKind::InvalidFilename];
        self.is_missing = found.as_ref().is_err_and(|error| absent.contains(&error.kind()));
        let stamp = found.as_ref().ok().map(|found| (found.modified().ok(), found.len()));
        if stamp.is_some() && stamp == self.stamp {
            return;
        }
        let read = match found {
            Err(error) => Err(format!("{name}: cannot read it: {error}")),
            Ok(found) if found.is_file() || found.is_dir() => Reader::read_saved(&self.path),
            Ok(_) => Err(format!("{name}: only a regular file can be followed")),
        };
        self.stamp = stamp;
        self.failure = read.map(|report| self.add(report)).err();
    }

    fn add(&mut self, mut report: Report) {
        // They are most of a report, and are not shown.
        (report.operations, report.path_operations, report.group_operations) = Default::default();
        let (now, saved) = (Instant::now(), Duration::from_nanos(saved_ns(&report)));
        let age = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().saturating_sub(saved);
        let is_first = self.saves.is_empty() && self.failure.is_none();
        let run = |report: &Report| (report.run.pid, report.run.started_ns);
        match self.saves.back().filter(|last| run(last) == run(&report) && !saved.is_zero()) {
            Some(last) if saved_ns(last) >= saved_ns(&report) => return,
            Some(last) => {
                let span_ns = saved_ns(&report) - saved_ns(last);
                for device in &report.devices {
                    let before = last.devices.iter().find(|it| it.index == device.index);
                    let busy_ns = device.busy_ns.saturating_sub(before.map_or(0, |it| it.busy_ns));
                    let readings = self.readings.entry(device.index).or_default();
                    readings.push_back((now, busy_ns as f64 / span_ns as f64));
                    readings.drain(..readings.len().saturating_sub(MOST_READINGS));
                }
            }
            None => {
                (self.saves, self.readings, self.since) = (VecDeque::new(), BTreeMap::new(), now)
            }
        }
        self.seen = (now, if is_first { age } else { Duration::ZERO });
        let horizon = saved_ns(&report).saturating_sub(RECENT_NS);
        self.saves.push_back(report);
        while self.saves.get(1).is_some_and(|next| saved_ns(next) <= horizon) {
            self.saves.pop_front();
        }
    }

    pub(super) fn frozen(&self) -> Self {
        Self { frozen: Some(Instant::now()), ..self.clone() }
    }

    fn now(&self) -> Instant {
        self.frozen.unwrap_or_else(Instant::now)
    }

    pub(super) fn latest(&self) -> Option<&Report> {
        self.saves.back()
    }

    /// The save that recent figures are counted from, and the time from that to the latest.
    pub(super) fn baseline(&self) -> Option<(&Report, u64)> {
        let first = self.saves.front().filter(|_| self.saves.len() > 1)?;
        Some((first, saved_ns(self.latest()?) - saved_ns(first)))
    }

    /// Since the latest save.
    pub(super) fn age(&self) -> Duration {
        self.now().duration_since(self.seen.0).saturating_add(self.seen.1)
    }

    pub(super) fn state(&self) -> State {
        // A merge may have a run that had not ended, but nothing will save it again.
        match self.latest().filter(|it| saved_ns(it) > 0).map(Report::ended) {
            _ if self.is_missing => State::Missing,
            _ if self.failure.is_some() => State::Failed,
            Some(Some(false)) if self.age() < QUIET => State::Running,
            Some(Some(false)) => State::Quiet,
            _ => State::Ended,
        }
    }

    /// How busy a device was that long ago.
    pub(super) fn busy(&self, device: u64, ago: Duration) -> Option<f64> {
        let (time, readings) = (self.now().checked_sub(ago)?, self.readings.get(&device)?);
        let next = readings.get(readings.partition_point(|(seen, _)| *seen < time));
        let reading = next.or(readings.back().filter(|_| self.state() == State::Running));
        reading.filter(|_| time >= self.since).map(|(_, share)| *share)
    }
}

fn saved_ns(report: &Report) -> u64 {
    report.run.saved_ns.unwrap_or(0)
}
