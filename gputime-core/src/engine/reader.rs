//! The collector's side of the engines.

use super::state::{Engines, Pending, Token, Urgency};
use super::{cupti, events};
use crate::base::Nanos;
use crate::cuda::cupti::Detaching;
use crate::cuda::{self, Driver};
use crate::model::reading::Outcome;
use crate::sys;

/// The pending operations of every engine, each with a `T` that says whose it is.
pub(crate) struct Reader<T> {
    engines: &'static Engines,
    pairs: events::Reader<T>,
    tickets: cupti::Reader<T>,
}

impl<T> Reader<T> {
    pub(crate) fn new(engines: &'static Engines) -> Self {
        let (pairs, tickets) = (events::Reader::new(&engines.events), cupti::Reader::new(engines));
        Self { engines, pairs, tickets }
    }

    /// Each thread's operations must come in the order in which it enqueued them.
    pub(crate) fn add(&mut self, thread: u32, Pending(token): Pending, owner: T) {
        match token {
            Token::Pair(pair) => self.pairs.add(thread, pair, owner),
            Token::Ticket(ticket) => self.tickets.add(ticket, owner),
        }
    }

    /// When the oldest pending operation was enqueued.
    pub(crate) fn oldest(&self) -> Option<Nanos> {
        self.pairs.oldest().into_iter().chain(self.tickets.oldest()).min()
    }

    /// Hands `done` each operation that has finished, or never will. It must not block.
    ///
    /// All that was sent before `added_until` has been added.
    /// `is_half_full` says whether so many operations, or else the pending calls, near their cap.
    pub(crate) fn read(
        &mut self,
        added_until: Nanos,
        urgency: Urgency,
        is_half_full: impl Fn(usize) -> bool,
        mut done: impl FnMut(T, Outcome),
    ) {
        let meter = &self.engines.meter;
        with_driver(self.engines, |driver| self.pairs.read(driver, meter, added_until, &mut done));
        self.tickets.read(added_until, urgency, is_half_full, done);
    }

    /// Takes a step towards ending the engine's part in a window. Call it after each pass, until it
    /// says that no more can be done.
    pub(crate) fn end_window(&mut self) -> Detaching {
        self.tickets.end_window()
    }

    /// Whether we keep any context alive, or hold events in it.
    pub(crate) fn holds_context(&self) -> bool {
        sys::may_call_driver() && self.engines.events.contexts.any()
    }

    /// Gives up all that we hold in each context that has no work and was last used before `cutoff`.
    pub(crate) fn release(&self, cutoff: Nanos) {
        with_driver(self.engines, |driver| self.engines.events.contexts.release(driver, cutoff));
    }

    /// Frees what a backlog has left behind.
    pub(crate) fn trim(&mut self) {
        with_driver(self.engines, |driver| self.engines.events.contexts.trim(driver));
        self.tickets.shrink();
    }

    /// Forgets the work that ended before `time`, which is kept to judge later work by.
    pub(crate) fn forget_before(&mut self, time: Nanos) {
        self.pairs.forget_before(time);
    }
}

fn with_driver(engines: &Engines, work: impl FnOnce(&Driver)) {
    if engines.events.contexts.any() {
        sys::unless_exiting(|| {
            if let Some(driver) = cuda::driver() {
                work(driver);
            }
        });
    }
}
