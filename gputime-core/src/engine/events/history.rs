//! Turns one thread's pairs on one stream into readings, each in the light of those before it.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;

use super::correct::{Biases, Fired, correct};
use super::crowd::Crowd;
use super::neighbours::{Company, Neighbours, Stretch};
use super::pair::{Enqueue, Pair};
use super::sharing::RegionId;
use super::toll::Toll;
use crate::base::{MICROSECOND, MILLISECOND, Nanos, warn_once};
use crate::model::reading::Reading;

const OPEN_REGIONS: usize = 1024;
/// How long the work of each other stream can keep the device from stamping our events.
const INTERFERENCE: Nanos = 4 * MICROSECOND;
/// A stream holds about 1,020 entries, and a timed launch takes three of them.
const FULL_STREAM: usize = 320;

#[derive(Default)]
pub(super) struct History {
    /// For each region still to come, the time of the operations inside it so far.
    inside: Vec<(RegionId, Nanos)>,
    pub(super) last_end: Nanos,
    /// When the last few hundred operations ended.
    backlog: VecDeque<Nanos>,
    crowd: Crowd,
    toll: Toll,
}

/// When a pair's events fired, as well as is known.
pub(super) fn stretch(pair: &Pair, fired: Fired, last_end: Nanos) -> Stretch {
    let enqueued = pair.enqueue.began;
    let end = fired.end.map_or(enqueued.max(last_end) + fired.raw, |placed| placed.time);
    Stretch { enqueued, start: end - fired.raw, end, load: pair.work.load }
}

impl History {
    pub(super) fn awaits_region(&self) -> bool {
        !self.inside.is_empty()
    }

    /// Is shown each pair before [`Self::read`] is.
    pub(super) fn foresee(&mut self, pair: &Pair, fired: Fired, biases: Option<Biases>) {
        let bias = biases.and_then(|biases| biases.of(pair.work.shape));
        self.crowd.note(correct(fired, pair.work.shape, &pair.enqueue, bias, 0).stalled);
    }

    pub(super) fn read(
        &mut self,
        pair: &Pair,
        fired: Fired,
        biases: Option<Biases>,
        neighbours: &Neighbours,
    ) -> Reading {
        let (context, enqueue) = (&pair.lease.context, &pair.enqueue);
        let inside = pair.region.map_or(0, |region| self.take_inside(region));
        let stretch = stretch(pair, fired, self.last_end);
        let place = (pair.stream, context.device);
        let mut company =
            neighbours.company(place, stretch, enqueue.closed, context.card.multiprocessors.max(1));
        company.beside = company.beside.max(usize::from(self.crowd.next()));
        let bias = biases.and_then(|biases| biases.of(pair.work.shape));
        let corrected = correct(fired, pair.work.shape, enqueue, bias, delay(pair, fired, company));

        // Whatever the clock says, the work followed its enqueue.
        let end = stretch.end.max(enqueue.began + corrected.duration);
        let is_full = self.was_full(enqueue, end);
        let cost = [
            self.toll.on_host(pair.work.shape, enqueue, context.fresh_pair.load(Relaxed), is_full),
            self.toll.on_stream(enqueue, self.last_end, stretch.start),
        ];
        self.last_end = end;
        if let Some(region) = pair.within {
            self.add_inside(region, corrected.duration.max(inside));
        }
        let duration = (corrected.duration - inside).max(0);
        Reading {
            enqueued: enqueue.began,
            start: end - corrected.duration,
            end,
            duration,
            doubt: corrected.doubt.min(duration),
            raw: Some(fired.raw),
            calibrated: corrected.calibrated,
            blocked: if is_full { blocked(pair) } else { 0 },
            cost: cost.map(|time| time.try_into().unwrap_or(0)),
            device: context.device,
            card: context.card,
            stream: pair.stream.stream,
        }
    }

    /// Whether the stream had no room for an enqueue, whose work ended at `end`.
    fn was_full(&mut self, enqueue: &Enqueue, end: Nanos) -> bool {
        let holds = if enqueue.padded { FULL_STREAM / 2 } else { FULL_STREAM };
        let is_full =
            self.backlog.iter().nth_back(holds - 1).is_some_and(|end| *end > enqueue.began);
        if self.backlog.len() == FULL_STREAM {
            self.backlog.pop_front();
        }
        self.backlog.push_back(end);
        is_full
    }

    fn add_inside(&mut self, region: RegionId, time: Nanos) {
        match self.inside.iter_mut().rfind(|(id, _)| *id == region) {
            Some((_, sum)) => *sum += time,
            None => {
                // Regions that were lost never come to take their sums away.
                if self.inside.len() == OPEN_REGIONS {
                    self.inside.remove(0);
                }
                self.inside.push((region, time));
            }
        }
    }

    fn take_inside(&mut self, region: RegionId) -> Nanos {
        let position = self.inside.iter().rposition(|(id, _)| *id == region);
        position.map_or(0, |position| self.inside.remove(position).1)
    }
}

/// How long an enqueue into a full stream waited for room.
fn blocked(pair: &Pair) -> Nanos {
    let took = pair.enqueue.closed - pair.enqueue.began;
    if pair.region.is_some()
        || took <= MILLISECOND
        || std::env::var_os("CUDA_SCALE_LAUNCH_QUEUES").is_some()
    {
        return 0;
    }
    warn_once!(
        "a launch waited for room in its stream, which holds a third as many launches when they are \
         timed. Set CUDA_SCALE_LAUNCH_QUEUES=4x, or GPUTIME_ENGINE=cupti"
    );
    took
}

/// The most that other streams can have added to a pair.
fn delay(pair: &Pair, fired: Fired, company: Company) -> Nanos {
    let seats = &pair.lease.context.seats;
    if company.outstanding >= seats.queues {
        seats.note_sharing();
    }
    if seats.cast_doubt_on(pair.enqueue.began) {
        return fired.raw;
    }
    company.wait + company.beside as Nanos * INTERFERENCE
}
