//! Matches records, which come in any order, to the driver calls that caused them.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::place::place;
use crate::base::{MILLISECOND, Nanos};
use crate::driver::cupti::{Activity, ApiCall, Delivery, Effect, SerialRange};
use crate::engine::{Finished, Outcome, Reading, names};
use crate::schema::{Loss, OpKind};

/// A record can beat its ticket to the collector, but not by long. The ones that never get a ticket
/// are those of calls left out of the sample.
const ORPHAN_LIFE: Nanos = 500 * MILLISECOND;
const MOST_ORPHANS: usize = 50_000;

/// A driver call that will have records.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Ticket {
    correlation: u32,
    function: &'static str,
    effect: Effect,
    began: Nanos,
    buffers: SerialRange,
}

impl Ticket {
    pub(crate) fn new(
        &ApiCall { correlation, function, effect, began, buffers, .. }: &ApiCall,
    ) -> Self {
        Self { correlation, function, effect, began, buffers }
    }
}

type Records = SmallVec<[(Activity, Nanos); 1]>;

/// Ids are 32 bits and wrap, so nothing is kept under one for longer than it is needed.
pub(crate) struct Matcher<T> {
    tickets: VecDeque<(Ticket, T)>,
    /// For each pending ticket.
    records: FxHashMap<u32, Records>,
    /// The young, then the old.
    orphans: [FxHashMap<u32, Records>; 2],
    young_count: usize,
    young_since: Nanos,
    device_names: FxHashMap<u32, &'static str>,
}

impl<T> Matcher<T> {
    pub(super) fn new() -> Self {
        Self {
            tickets: VecDeque::new(),
            records: FxHashMap::default(),
            orphans: Default::default(),
            young_count: 0,
            young_since: 0,
            device_names: FxHashMap::default(),
        }
    }

    pub(super) fn add(&mut self, ticket: Ticket, owner: T) {
        let early =
            self.orphans.iter_mut().filter_map(|orphans| orphans.remove(&ticket.correlation));
        self.records.insert(ticket.correlation, early.flatten().collect());
        self.tickets.push_back((ticket, owner));
    }

    pub(super) fn oldest(&self) -> Option<Nanos> {
        self.tickets.iter().map(|(ticket, _)| ticket.began).min()
    }

    pub(super) fn resolve(
        &mut self,
        delivery: &mut Delivery,
        now: Nanos,
        fault_seen: Nanos,
        split_graphs: bool,
        mut done: impl FnMut(T, Outcome),
    ) {
        if now - self.young_since > ORPHAN_LIFE || self.young_count > MOST_ORPHANS {
            self.orphans.swap(0, 1);
            self.orphans[0].clear();
            (self.young_count, self.young_since) = (0, now);
        }
        for record in delivery.activities.drain(..) {
            let records = self.records.get_mut(&record.0.correlation).unwrap_or_else(|| {
                self.young_count += 1;
                self.orphans[0].entry(record.0.correlation).or_default()
            });
            records.push(record);
        }

        for _ in 0..self.tickets.len() {
            let Some((ticket, owner)) = self.tickets.pop_front() else {
                break;
            };
            if delivery.awaits(ticket.buffers) {
                self.tickets.push_back((ticket, owner));
                continue;
            }
            let records = self.records.remove(&ticket.correlation).unwrap_or_default();
            let dropped = delivery.dropped_at.is_some_and(|serial| serial >= ticket.buffers.last);
            let outcome = self.outcome(&ticket, &records, dropped, split_graphs, now);
            let faulted = ticket.began < fault_seen;
            done(owner, outcome.map_err(|loss| if faulted { Loss::DeviceFault } else { loss }));
        }
    }

    fn outcome(
        &mut self,
        ticket: &Ticket,
        records: &Records,
        dropped: bool,
        split_graphs: bool,
        now: Nanos,
    ) -> Outcome {
        let is_whole = match ticket.effect {
            Effect::Launch => !records.is_empty(),
            Effect::Replay => {
                !dropped || records.iter().any(|(record, _)| record.kind == OpKind::Graph)
            }
            // A copy of no bytes has no record.
            _ => !dropped || !records.is_empty(),
        };
        if !is_whole {
            return Err(Loss::NoRecord);
        }
        let mut finished = SmallVec::<[Finished; 1]>::new();
        for (activity, wall_lead) in records {
            let (start, end) = place(activity, *wall_lead, ticket.began, now)?;
            let device = activity.device;
            let reading = Reading {
                enqueued: ticket.began,
                start,
                end,
                duration: end - start,
                device,
                device_name: self
                    .device_names
                    .entry(device)
                    .or_insert_with(|| names::device_name(device)),
                stream: activity.stream.into(),
                ..Reading::default()
            };
            let name = activity.name.unwrap_or(ticket.function);
            finished.push(Finished {
                name,
                kind: activity.kind,
                bytes: activity.bytes,
                launch: activity.launch,
                reading,
            });
        }
        if ticket.effect == Effect::Replay && !split_graphs {
            let whole = finished.iter().map(|node| node.reading).reduce(|whole, node| {
                let (start, end) = (whole.start.min(node.start), whole.end.max(node.end));
                Reading { start, end, duration: end - start, ..whole }
            });
            let graph = |reading| Finished {
                name: ticket.function,
                kind: OpKind::Graph,
                bytes: None,
                launch: None,
                reading,
            };
            return Ok(whole.map(graph).into_iter().collect());
        }
        Ok(finished)
    }
}

#[cfg(test)]
mod tests;
