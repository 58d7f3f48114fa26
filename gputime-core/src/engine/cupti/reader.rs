//! The collector's side: has CUPTI give its buffers back, and shows their records to the matcher.

use std::sync::atomic::Ordering::Relaxed;

use super::matcher::{Matcher, Pass, Ticket};
use crate::base::{MILLISECOND, Nanos, lock, warn_once};
use crate::cuda::cupti::{Cupti, Delivery, Detaching};
use crate::engine::{Engines, Urgency};
use crate::model::reading::Outcome;
use crate::sys;

/// Each flush takes a quarter of a millisecond, and makes CUPTI start new buffers.
const FLUSH_EVERY: Nanos = 10 * MILLISECOND;
/// While so many operations are pending, it is done less often.
const MANY: usize = 256;
const BUSY_FLUSH_EVERY: Nanos = 250 * MILLISECOND;
/// When no record is wanted, a flush only brings memory back.
const FLUSH_AT_LEAST_EVERY: Nanos = 100 * MILLISECOND;
/// Work that has been the oldest for this long is holding up the records behind it.
const STUCK: Nanos = 50 * MILLISECOND;
/// Well over what a stream can queue. With fewer pending, they may all be waiting their turn.
const LEAST_WITHHELD: usize = 4096;

/// Each ticket has a `T` that says whose it is.
pub(crate) struct Reader<T> {
    engines: &'static Engines,
    matcher: Matcher<T>,
    delivery: Delivery,
    flushed: Nanos,
    /// All tickets that were sent before this have been added.
    added_until: Nanos,
    /// How far the records' clock was ahead of the host's when that was last asked.
    lead: Nanos,
    /// When the oldest pending operation was enqueued, and since when it has been the oldest.
    oldest_since: (Option<Nanos>, Nanos),
}

impl<T> Reader<T> {
    pub(crate) fn new(engines: &'static Engines) -> Self {
        Self {
            engines,
            matcher: Matcher::new(),
            delivery: Delivery::default(),
            flushed: 0,
            added_until: 0,
            lead: 0,
            oldest_since: (None, 0),
        }
    }

    pub(crate) fn add(&mut self, ticket: Ticket, owner: T) {
        self.matcher.add(ticket, owner);
    }

    /// When the oldest pending operation was enqueued.
    pub(crate) fn oldest(&self) -> Option<Nanos> {
        self.matcher.oldest()
    }

    /// Hands `done` each driver call whose records are all in.
    pub(crate) fn read(
        &mut self,
        added_until: Nanos,
        urgency: Urgency,
        is_half_full: impl Fn(usize) -> bool,
        mut done: impl FnMut(T, Outcome),
    ) {
        let Some(cupti) = self.engines.cupti.attached() else {
            return;
        };
        self.added_until = added_until;
        let (oldest, fault_seen) = (self.oldest(), self.engines.cupti.fault_seen.load(Relaxed));
        let tickets = self.matcher.pending();
        let period = match oldest {
            Some(_) if urgency == Urgency::Awaited => 0,
            // Full buffers come back by themselves, and a flush holds up the threads that launch.
            Some(_) if urgency == Urgency::Low && tickets >= MANY && !is_half_full(2 * tickets) => {
                BUSY_FLUSH_EVERY
            }
            // A long queue keeps buffers out, and frequent flushes would then only add to them.
            Some(_) => FLUSH_AT_LEAST_EVERY
                .min(FLUSH_EVERY * (1 + self.delivery.outstanding.len() as Nanos / 8)),
            None => FLUSH_AT_LEAST_EVERY,
        };
        let is_due = sys::now() - self.flushed >= period
            && (oldest.is_some() || !self.delivery.outstanding.is_empty());
        sys::unless_exiting(|| {
            if is_due {
                cupti.flush(oldest.is_some_and(|oldest| oldest < fault_seen));
                self.flushed = sys::now();
            }
            self.resolve(cupti, fault_seen, &mut done);
            if is_due && !cupti.has_stopped() && self.is_jammed(is_half_full) {
                warn_once!(
                    "CUPTI withholds a thread's records while earlier work of that thread runs; to \
                     free them, the work that was still running is counted as lost. Launch long \
                     kernels from a thread of their own, or raise GPUTIME_MAX_PENDING"
                );
                cupti.flush(true);
                self.resolve(cupti, fault_seen, &mut done);
            }
        });
    }

    /// See [`Engines::end_window`].
    pub(crate) fn end_window(&mut self) -> Detaching {
        let outcome = self.engines.end_window(self.matcher.pending() == 0);
        let Some(cupti) = self.engines.cupti.cupti.get() else {
            return outcome;
        };
        // The ids of calls and of streams begin anew with the next attach.
        if !cupti.is_attached() {
            self.delivery.refresh(&cupti.buffers);
            self.delivery.activities.clear();
            self.delivery.shrink(&cupti.buffers);
            self.matcher = Matcher::new();
        } else if outcome == Detaching::Kept {
            self.shrink();
        }
        if !self.engines.sees_all_always() {
            lock(&cupti.buffers).drop_spares();
        }
        outcome
    }

    /// Gives back the memory that a busy spell took.
    pub(crate) fn shrink(&mut self) {
        if let Some(cupti) = self.engines.cupti.attached() {
            self.matcher.shrink(self.added_until);
            self.delivery.shrink(&cupti.buffers);
        }
    }

    fn resolve(&mut self, cupti: &Cupti, fault_seen: Nanos, done: impl FnMut(T, Outcome)) {
        let stopped = cupti.has_stopped();
        self.delivery.refresh(&cupti.buffers);
        if self.lead == 0 || !self.delivery.activities.is_empty() {
            self.lead = cupti.clock_lead().unwrap_or(self.lead);
        }
        let Engines { choice, names, meter, cupti: shared, .. } = self.engines;
        shared.calibrator.note(&self.delivery.activities);
        let (split, biases) = (choice.splits_graphs(), lock(&shared.calibrator.biases).clone());
        let pass = Pass {
            names,
            meter,
            now: sys::now(),
            lead: self.lead,
            fault_seen,
            stopped,
            split,
            biases,
        };
        self.matcher.resolve(&mut self.delivery, &pass, done);
    }

    /// Whether a cap will soon be reached, behind work that is not ending. Call it after a flush.
    fn is_jammed(&mut self, is_half_full: impl Fn(usize) -> bool) -> bool {
        let (oldest, now) = (self.oldest(), sys::now());
        if self.oldest_since.0 != oldest {
            self.oldest_since = (oldest, now);
        }
        let tickets = self.matcher.pending();
        self.delivery.is_overdrawn
            || tickets >= LEAST_WITHHELD
                && now - self.oldest_since.1 > STUCK
                && is_half_full(tickets)
    }
}
