//! The CUPTI engine: the device's own records, matched to driver calls by correlation id.

mod matcher;
mod place;

use std::sync::OnceLock;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use self::matcher::Matcher;
pub(crate) use self::matcher::Ticket;
use super::{Outcome, names};
use crate::base::settings::{self, Engine};
use crate::base::{MILLISECOND, Nanos, warn};
use crate::driver::cupti::{ApiCall, Cupti, Delivery, Listener};
use crate::driver::{self, os, process};

/// Each flush takes a quarter of a millisecond, and makes CUPTI start new buffers.
const FLUSH_EVERY: Nanos = 10 * MILLISECOND;

static CUPTI: OnceLock<Option<&'static Cupti>> = OnceLock::new();
/// When a driver call last reported a kernel's fault.
static FAULT_SEEN: AtomicI64 = AtomicI64::new(0);

/// Attaches to CUPTI if the settings ask for it. Only the first call does anything.
#[inline]
pub(crate) fn attach_if_chosen(returned: fn(&ApiCall), delivered: fn()) {
    CUPTI.get_or_init(|| {
        let engine = Some(settings::engine()).filter(|engine| *engine != Engine::Events)?;
        // To trace graphs as a whole in a context that CUPTI did not see created can fault the
        // device. There a replay is put together from the records of its nodes.
        let whole_graphs = !settings::split_graphs() && !driver::is_initialised();
        let attached = Cupti::attach(
            Listener { returned, delivered, intern: names::kernel_name },
            whole_graphs,
        );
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

/// After a fault no record is ever completed, so the collector must stop waiting for them.
pub(crate) fn note_fault() {
    FAULT_SEEN.store(os::now(), Relaxed);
}

/// The collector's side. Each ticket has a `T` that says whose it is.
pub(crate) struct Reader<T> {
    matcher: Matcher<T>,
    delivery: Delivery,
    flushed: Nanos,
}

impl<T> Reader<T> {
    pub(crate) fn new() -> Self {
        Self { matcher: Matcher::new(), delivery: Delivery::default(), flushed: 0 }
    }

    pub(crate) fn add(&mut self, ticket: Ticket, owner: T) {
        self.matcher.add(ticket, owner);
    }

    /// When the oldest pending operation was enqueued.
    pub(crate) fn oldest(&self) -> Option<Nanos> {
        self.matcher.oldest()
    }

    /// Hands `done` each driver call whose records are all in.
    pub(crate) fn read(&mut self, hurry: bool, done: impl FnMut(T, Outcome)) {
        let Some(Some(cupti)) = CUPTI.get() else {
            return;
        };
        let fault_seen = FAULT_SEEN.load(Relaxed);
        // A long queue keeps buffers out, and frequent flushes would then only add to them.
        let period = FLUSH_EVERY * (1 + self.delivery.outstanding.len() as Nanos / 8);
        process::unless_exiting(|| {
            if let Some(oldest) =
                self.oldest().filter(|_| hurry || os::now() - self.flushed > period)
            {
                cupti.flush(oldest < fault_seen);
                self.flushed = os::now();
            }
            self.delivery.refresh();
            let split = settings::split_graphs();
            self.matcher.resolve(&mut self.delivery, os::now(), fault_seen, split, done);
        });
    }
}
