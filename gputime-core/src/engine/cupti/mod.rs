//! The CUPTI engine: the device's own records, matched to driver calls by correlation id.

mod calibrate;
mod matcher;
mod overlap;
mod place;
mod replay;

use std::sync::OnceLock;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

pub(super) use self::calibrate::calibrate;
pub(crate) use self::calibrate::claims;
pub(crate) use self::matcher::Ticket;
use self::matcher::{Matcher, Pass};
use super::{Outcome, names};
use crate::base::settings::{self, Engine};
use crate::base::{MILLISECOND, Nanos, warn, warn_once};
use crate::driver::cupti::{ApiCall, Cupti, Delivery, Listener, Tracing};
use crate::driver::{self, os, process};

/// Each flush takes a quarter of a millisecond, and makes CUPTI start new buffers.
const FLUSH_EVERY: Nanos = 10 * MILLISECOND;
/// When no record is wanted, a flush only brings memory back.
const FLUSH_AT_LEAST_EVERY: Nanos = 100 * MILLISECOND;
/// Work that has been the oldest for this long is holding up the records behind it.
const STUCK: Nanos = 50 * MILLISECOND;
/// Well over what a stream can queue. With fewer pending, they may all be waiting their turn.
const LEAST_WITHHELD: usize = 4096;

static CUPTI: OnceLock<Option<&'static Cupti>> = OnceLock::new();
/// When a driver call last reported a kernel's fault.
static FAULT_SEEN: AtomicI64 = AtomicI64::new(0);

/// Attaches to CUPTI if the settings ask for it. Only the first call does anything.
#[inline]
pub(crate) fn attach_if_chosen(returned: fn(&ApiCall<'_>), wake: fn()) {
    CUPTI.get_or_init(|| {
        let engine = Some(settings::engine()).filter(|engine| *engine != Engine::Events)?;
        let graphs = if settings::split_graphs() {
            Tracing::Split
        } else if driver::is_initialised() {
            // To trace whole graphs in a context that CUPTI did not see created can fault the device.
            Tracing::Joined
        } else {
            Tracing::Whole
        };
        let attached =
            Cupti::attach(Listener { returned, wake, intern: names::kernel_name }, graphs);
        if let (Err(reason), Engine::Cupti) = (&attached, engine) {
            warn(format_args!("using the events engine, because {reason}"));
        }
        attached.ok()
    });
}

#[inline]
pub(crate) fn is_attached() -> bool {
    matches!(CUPTI.get(), Some(Some(_)))
}

/// Whether this is the engine in use, and it no longer sees any work.
#[inline]
pub(crate) fn has_stopped() -> bool {
    let Some(cupti) = CUPTI.get().copied().flatten().filter(|cupti| cupti.has_stopped()) else {
        return false;
    };
    if cupti.is_inherited() {
        warn_once!(
            "CUPTI does not survive a fork, so GPU work in this process is lost: set gputime up \
             after the fork"
        );
    }
    true
}

/// After a fault no record is ever completed, so the collector must stop waiting for them.
pub(crate) fn note_fault() {
    FAULT_SEEN.store(os::now(), Relaxed);
}

/// The collector's side. Each ticket has a `T` that says whose it is.
pub(crate) struct Reader<T> {
    matcher: Matcher<T>,
    delivery: Delivery,
    flushed: Nanos,
    /// How far the records' clock was ahead of the host's when that was last asked.
    lead: Nanos,
    /// When the oldest pending operation was enqueued, and since when it has been the oldest.
    oldest_since: (Option<Nanos>, Nanos),
}

impl<T> Reader<T> {
    pub(crate) fn new() -> Self {
        Self {
            matcher: Matcher::new(),
            delivery: Delivery::default(),
            flushed: 0,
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

    /// Hands `done` each driver call whose records are all in. `calls` counts the timed calls that
    /// are pending.
    pub(crate) fn read(
        &mut self,
        hurry: bool,
        calls: fn() -> u64,
        mut done: impl FnMut(T, Outcome),
    ) {
        let Some(Some(cupti)) = CUPTI.get() else {
            return;
        };
        let (oldest, fault_seen) = (self.oldest(), FAULT_SEEN.load(Relaxed));
        let period = match oldest {
            Some(_) if hurry => 0,
            // A long queue keeps buffers out, and frequent flushes would then only add to them.
            Some(_) => FLUSH_EVERY * (1 + self.delivery.outstanding.len() as Nanos / 8),
            None => FLUSH_AT_LEAST_EVERY,
        };
        let is_due = os::now() - self.flushed >= period.min(FLUSH_AT_LEAST_EVERY)
            && (oldest.is_some() || !self.delivery.outstanding.is_empty());
        process::unless_exiting(|| {
            if is_due {
                cupti.flush(oldest.is_some_and(|oldest| oldest < fault_seen));
                self.flushed = os::now();
            }
            self.resolve(cupti, fault_seen, &mut done);
            if is_due && !cupti.has_stopped() && self.is_jammed(calls) {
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

    /// Gives back the memory that a busy spell took.
    pub(crate) fn shrink(&mut self) {
        if is_attached() {
            self.matcher.shrink();
            self.delivery.shrink();
        }
    }

    fn resolve(&mut self, cupti: &Cupti, fault_seen: Nanos, done: impl FnMut(T, Outcome)) {
        let stopped = cupti.has_stopped();
        self.delivery.refresh();
        if self.lead == 0 || !self.delivery.activities.is_empty() {
            self.lead = cupti.clock_lead().unwrap_or(self.lead);
        }
        calibrate::note(&self.delivery.activities);
        let (split, biases) = (settings::split_graphs(), calibrate::biases());
        let pass = Pass { now: os::now(), lead: self.lead, fault_seen, stopped, split, biases };
        self.matcher.resolve(&mut self.delivery, &pass, done);
    }

    /// Whether a cap will soon be reached, behind work that is not ending. Call it after a flush.
    fn is_jammed(&mut self, calls: fn() -> u64) -> bool {
        let (oldest, now) = (self.oldest(), os::now());
        if self.oldest_since.0 != oldest {
            self.oldest_since = (oldest, now);
        }
        let tickets = self.matcher.pending();
        self.delivery.is_overdrawn
            || tickets >= LEAST_WITHHELD
                && now - self.oldest_since.1 > STUCK
                && tickets.max(calls() as usize) > settings::max_pending() / 2
    }
}
