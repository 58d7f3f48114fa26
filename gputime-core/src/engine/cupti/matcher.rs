//! Matches records, which come in any order, to the driver calls that caused them.

use std::collections::{BTreeMap, VecDeque};

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::blocking;
use super::overlap::{MOST_STREAMS, Overlaps};
use super::place::place;
use super::replay;
use crate::base::{MICROSECOND, MILLISECOND, Nanos, warn_once};
use crate::cuda::cupti::{
    Activity, ApiCall, Content, Delivery, Effect, Replay, Serial, SerialRange,
};
use crate::engine::calibration::FLOOR;
use crate::engine::names::Names;
use crate::model::cost::Meter;
use crate::model::reading::{Blocking, Card, Finished, Outcome, Reading};
use crate::model::schema::{Loss, OpKind};
use crate::model::sight::Sight;

/// A record can beat its ticket to the collector, but not by long. The ones that never get a ticket
/// are those of calls left out of the sample.
const ORPHAN_LIFE: Nanos = 500 * MILLISECOND;
const MOST_ORPHANS: usize = 50_000;
/// In a crowd of them, how long a record waits for its call to return.
const LEAST_ORPHAN_LIFE: Nanos = 50 * MILLISECOND;

/// A driver call that will have records.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Ticket {
    stub: Stub,
    replay: Option<Replay>,
    /// How long its call took, if it is a copy that blocked.
    blocked: Nanos,
    /// It came so late that its records may have been taken for those of an untimed call.
    is_late: bool,
}

/// All of a ticket that is not for a replay. One is written for each launch, so it is small.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Stub {
    correlation: u32,
    /// That of its kernel, or else of the driver function.
    name: &'static str,
    effect: Effect,
    /// It has one record and no more, so it need not wait for any other buffer.
    is_single: bool,
    began: Nanos,
    buffers: SerialRange,
}

impl Stub {
    #[inline]
    pub(super) fn new(call: &ApiCall<'_>, kernel: Option<&'static str>) -> Self {
        let &ApiCall { correlation, function, effect, is_single, began, buffers, .. } = call;
        Self { correlation, name: kernel.unwrap_or(function), effect, is_single, began, buffers }
    }

    pub(super) fn ticket(self, replay: Option<Replay>, blocked: Nanos) -> Ticket {
        Ticket { stub: self, replay, blocked, is_late: false }
    }
}

/// How things stand as the collector reads.
pub(super) struct Pass<'a> {
    pub(super) names: &'a Names,
    pub(super) meter: &'a Meter,
    pub(super) now: Nanos,
    /// How far the records' clock is ahead of the host's.
    pub(super) lead: Nanos,
    pub(super) fault_seen: Nanos,
    /// No more records will come.
    pub(super) stopped: bool,
    pub(super) split: bool,
    /// What an empty kernel reads on each calibrated device.
    pub(super) biases: BTreeMap<u32, Nanos>,
}

struct Record {
    activity: Activity,
    /// When it was read.
    arrived: Nanos,
    lead: Nanos,
    overlap: Nanos,
    /// When the work before it on its stream ended, on its own clock.
    free: u64,
}

type Records = SmallVec<[Record; 1]>;

fn arrival(records: &Records) -> Nanos {
    records.last().map_or(0, |record| record.arrived)
}

/// Ids are 32 bits and wrap, so nothing is kept under one for longer than it is needed.
pub(crate) struct Matcher<T> {
    tickets: VecDeque<(Ticket, T)>,
    /// How many of them are known to await these buffers, which were out at the last look.
    awaiting: (usize, Vec<Serial>),
    /// When the oldest was enqueued.
    oldest: Option<Nanos>,
    /// For each pending ticket.
    records: FxHashMap<u32, Records>,
    /// The young, then the old.
    orphans: [FxHashMap<u32, Records>; 2],
    young_count: usize,
    young_since: Nanos,
    /// When the latest of the orphans that have been forgotten had arrived.
    forgotten: Nanos,
    overlaps: Overlaps,
    /// By device and stream, when the last replay of a graph of unknown content was enqueued, and
    /// when it ended.
    last_replays: FxHashMap<(u32, Option<u32>), (Nanos, Nanos)>,
    cards: FxHashMap<u32, &'static Card>,
}

impl<T> Matcher<T> {
    pub(super) fn new() -> Self {
        Self {
            tickets: VecDeque::new(),
            awaiting: Default::default(),
            oldest: None,
            records: FxHashMap::default(),
            orphans: Default::default(),
            young_count: 0,
            young_since: 0,
            forgotten: 0,
            overlaps: Overlaps::default(),
            last_replays: FxHashMap::default(),
            cards: FxHashMap::default(),
        }
    }

    pub(super) fn add(&mut self, mut ticket: Ticket, owner: T) {
        ticket.is_late = ticket.stub.began < self.forgotten;
        let early =
            self.orphans.iter_mut().filter_map(|orphans| orphans.remove(&ticket.stub.correlation));
        self.records.insert(ticket.stub.correlation, early.flatten().collect());
        self.oldest = Some(self.oldest.map_or(ticket.stub.began, |it| it.min(ticket.stub.began)));
        self.tickets.push_back((ticket, owner));
    }

    pub(super) fn oldest(&self) -> Option<Nanos> {
        self.oldest
    }

    pub(super) fn pending(&self) -> usize {
        self.tickets.len()
    }

    /// All tickets that were sent before `added_until` have been added. A collector that lags has
    /// thousands of records for later ones.
    pub(super) fn shrink(&mut self, added_until: Nanos) {
        let cutoff = added_until - LEAST_ORPHAN_LIFE;
        self.tickets.shrink_to_fit();
        self.records.shrink_to_fit();
        for orphans in &mut self.orphans {
            if orphans.len() > MOST_ORPHANS / 10 {
                let stale = orphans.extract_if(|_, records| arrival(records) < cutoff);
                self.forgotten = stale.map(|(_, it)| arrival(&it)).fold(self.forgotten, Nanos::max);
            }
            orphans.shrink_to_fit();
        }
        self.last_replays = FxHashMap::default();
    }

    pub(super) fn resolve(
        &mut self,
        delivery: &mut Delivery,
        pass: &Pass<'_>,
        mut done: impl FnMut(T, Outcome),
    ) {
        // Most passes bring no buffer back, and then only the new tickets need a look.
        let (awaiting, out) = &self.awaiting;
        let has_news = pass.stopped
            || !delivery.activities.is_empty()
            || !delivery.outstanding.starts_with(out);
        let (known, before) = (if has_news { 0 } else { *awaiting }, self.tickets.len());
        self.take_records(&mut delivery.activities, pass);
        self.tickets.rotate_left(known);
        for _ in known..before {
            let Some((ticket, owner)) = self.tickets.pop_front() else {
                break;
            };
            let awaits = delivery.awaits(ticket.stub.buffers) && !self.has_only_record(&ticket);
            if awaits && !pass.stopped {
                self.tickets.push_back((ticket, owner));
                continue;
            }
            let records = self.records.remove(&ticket.stub.correlation).unwrap_or_default();
            let dropped =
                ticket.is_late || delivery.dropped_at.is_some_and(|at| at >= ticket.stub.began);
            let outcome = self.outcome(&ticket, &records, dropped || awaits, pass);
            let cause = |loss| match loss {
                _ if ticket.stub.began < pass.fault_seen => Loss::DeviceFault,
                Loss::NoRecord if pass.stopped => Loss::EngineFailed,
                loss => loss,
            };
            done(owner, outcome.map_err(cause));
        }
        self.awaiting.0 = self.tickets.len();
        self.awaiting.1.clone_from(&delivery.outstanding);
        if self.tickets.len() < before {
            self.oldest = self.tickets.iter().map(|(ticket, _)| ticket.stub.began).min();
        }
    }

    fn take_records(&mut self, activities: &mut Vec<Activity>, pass: &Pass<'_>) {
        if pass.now - self.young_since > ORPHAN_LIFE || self.young_count > MOST_ORPHANS {
            self.orphans.swap(0, 1);
            let stale = self.orphans[0].drain();
            self.forgotten = stale.map(|(_, it)| arrival(&it)).fold(self.forgotten, Nanos::max);
            (self.young_count, self.young_since) = (0, pass.now);
        }
        activities.sort_unstable_by_key(|activity| activity.start);
        for activity in activities.drain(..) {
            let records = self.records.get_mut(&activity.correlation).unwrap_or_else(|| {
                self.young_count += 1;
                self.orphans[0].entry(activity.correlation).or_default()
            });
            records.push(Record {
                activity,
                arrived: pass.now,
                lead: pass.lead,
                overlap: self.overlaps.of(&activity),
                free: self.overlaps.free_before(&activity),
            });
        }
    }

    fn has_only_record(&self, ticket: &Ticket) -> bool {
        let first = self.records.get(&ticket.stub.correlation).and_then(|records| records.first());
        first.is_some_and(|record| ticket.stub.is_single || record.activity.kind == OpKind::Graph)
    }

    /// `some_missing` says that records of any call may have been dropped, or will never come.
    fn outcome(
        &mut self,
        ticket: &Ticket,
        records: &Records,
        some_missing: bool,
        pass: &Pass<'_>,
    ) -> Outcome {
        let is_traced_whole = records.iter().any(|record| record.activity.kind == OpKind::Graph);
        let is_whole = match ticket.stub.effect {
            Effect::Launch => !records.is_empty(),
            Effect::Replay => !some_missing || is_traced_whole,
            // A copy of no bytes, or within the host, has no record.
            _ => !some_missing || !records.is_empty(),
        };
        if !is_whole {
            return Err(Loss::NoRecord);
        }
        let mut ops = SmallVec::<[Finished; 1]>::new();
        for record in records {
            ops.push(self.finished(ticket, record, pass)?);
        }
        let Some(mut replay) = ticket.replay else {
            return Ok(ops);
        };
        if replay.content == Content::Conditional {
            warn_once!(
                "a graph with a conditional node can only be timed whole, so its replays are lost: \
                 set gputime up before CUDA is first used, and leave GPUTIME_SPLIT_GRAPHS off"
            );
            return Err(Loss::NoRecord);
        }
        if is_traced_whole {
            replay.content = Content::Plain;
        }
        ops.sort_unstable_by_key(|op| op.reading.start);
        pass.meter.note_delay(replay::delay(&replay, &ops, ticket.stub.began));
        let earliest = self.earliest_start(ticket, &replay, &ops);
        if pass.split && !replay::may_hide_laps(&replay, &ops, earliest) {
            return Ok(ops);
        }
        let graph =
            |reading| Finished::new(Sight::OF_RECORDS, ticket.stub.name, OpKind::Graph, reading);
        Ok(replay::whole(&replay, &ops, earliest).map(graph).into_iter().collect())
    }

    fn finished(
        &mut self,
        ticket: &Ticket,
        record: &Record,
        pass: &Pass<'_>,
    ) -> Result<Finished, Loss> {
        let Record { activity, lead, overlap, free, .. } = *record;
        let (start, end) = place(&activity, lead, ticket.stub.began, pass.now)?;
        let device = activity.device.or(ticket.replay.map(|replay| replay.device));
        let device = device.ok_or(Loss::BadReading)?;
        let card = self.cards.entry(device).or_insert_with(|| pass.names.card(device));
        let bias = pass.biases.get(&device).filter(|_| activity.kind == OpKind::Kernel);
        let end = bias.map_or(end, |bias| (end - bias).max(end.min(start + FLOOR)));
        let reading = Reading {
            enqueued: ticket.stub.began,
            start,
            end,
            duration: end - start,
            doubt: overlap.min(end - start),
            calibrated: bias.is_some(),
            device,
            card,
            stream: activity.stream.into(),
            ..Reading::default()
        };
        let Activity { kind, bytes, launch, is_pageable, node, name, .. } = activity;
        Ok(Finished {
            sight: Sight::OF_RECORDS,
            name: name.unwrap_or(ticket.stub.name),
            kind,
            bytes,
            launch,
            blocks: launch.map_or(0, |[grid, _]| grid.into_iter().fold(1, u32::saturating_mul)),
            is_pageable,
            blocking: match (ticket.stub.began, ticket.blocked) {
                (_, 0) => Blocking::default(),
                (began, took) => {
                    let free = (free as Nanos).saturating_sub(lead);
                    blocking::divide([began, began + took], [start, end], free, bytes.unwrap_or(0))
                }
            },
            node,
            reading,
        })
    }

    /// A replay begins after its call does, and after the replay before it on its stream has ended.
    fn earliest_start(&mut self, ticket: &Ticket, replay: &Replay, nodes: &[Finished]) -> Nanos {
        if self.last_replays.len() > MOST_STREAMS {
            self.last_replays.clear();
        }
        let end = nodes.iter().map(|node| node.reading.end).max();
        let last = end.filter(|_| replay.stream.is_some()).and_then(|end| {
            self.last_replays.insert((replay.device, replay.stream), (ticket.stub.began, end))
        });
        // Where replays of an old loop are queued together, one may have been given another's times.
        let is_clear = |end| nodes.iter().all(|node| node.reading.start + MICROSECOND >= end);
        let before = last.filter(|&(enqueued, end)| enqueued < ticket.stub.began && is_clear(end));
        before.map_or(ticket.stub.began, |(_, end)| end.max(ticket.stub.began))
    }
}

#[cfg(test)]
mod tests;
