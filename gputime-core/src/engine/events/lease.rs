//! Lends a context's events to operations, through a share that each thread keeps at hand.

use std::sync::Arc;

use super::context::Context;
use super::pool::{BATCH, Events, Slot};
use crate::base::lock;
use crate::cuda::{CudaError, Driver, EventHandle, RawStream};
use crate::sys;

/// One operation's hold on a context, perhaps with two of its events, which go to the pool when it
/// is dropped.
pub(super) struct Lease {
    pub(super) context: Arc<Context>,
    pub(super) events: Option<Events>,
    /// `None` for events that we did not make.
    slot: Option<Slot>,
}

impl Drop for Lease {
    fn drop(&mut self) {
        // In a forked child the pool may be locked for ever.
        if let Some(events) = self.events.take().filter(|_| !sys::is_forked_child()) {
            lock(&self.context.pool).put(events, self.slot);
        }
    }
}

/// What one thread has taken from a context's pool, so that it seldom has to lock that. Both lists
/// are used from their ends.
pub(super) struct Share {
    /// A copy, as is the next, because the collector writes to the context.
    pub(super) id: u64,
    is_kept_alive: bool,
    pub(super) context: Arc<Context>,
    ready: Vec<Lease>,
    spent: Vec<Events>,
    /// How many pairs it takes next. This starts at one and doubles, so that a thread which then
    /// lies idle holds no more than it has used.
    portion: usize,
    /// It has been to the pool since the collector last looked.
    pub(super) is_busy: bool,
}

impl Share {
    pub(super) fn new(context: Arc<Context>) -> Self {
        let (id, ready, spent) = (context.id, Vec::new(), Vec::new());
        Self { id, is_kept_alive: false, context, ready, spent, portion: 1, is_busy: true }
    }

    fn next_portion(&mut self) -> usize {
        let portion = self.portion;
        (self.portion, self.is_busy) = (BATCH.min(2 * portion), true);
        portion
    }

    pub(super) fn give_back(&mut self) {
        self.ready.clear();
        self.spent.drain(..).for_each(|events| lock(&self.context.pool).put(events, None));
        self.portion = 1;
    }

    #[inline(always)]
    pub(super) fn lease(
        &mut self,
        driver: &Driver,
        stream: RawStream<'_>,
        with_events: bool,
    ) -> Result<Lease, CudaError> {
        if let (false, Some(owner)) = (self.is_kept_alive, stream.owner) {
            self.context.keep_alive.get_or_init(|| owner.keep_context());
            self.is_kept_alive = true;
        }
        if !with_events {
            return Ok(self.without_events(driver));
        }
        let lease = self.ready.pop().map_or_else(|| self.refill(driver), Ok);
        if let Some(Lease { events: Some([next_start, _]), .. }) = self.ready.last() {
            next_start.prefetch();
        }
        lease
    }

    #[cold]
    fn refill(&mut self, driver: &Driver) -> Result<Lease, CudaError> {
        let portion = self.next_portion();
        self.ready.reserve(portion);
        let lease = |(events, slot)| Lease {
            context: Arc::clone(&self.context),
            events: Some(events),
            slot: Some(slot),
        };
        self.ready.extend(lock(&self.context.pool).take_batch(portion).map(lease));
        if let Some(ready) = self.ready.pop() {
            return Ok(ready);
        }
        let events = driver.create_events()?;
        let slot = lock(&self.context.pool).add_slot();
        Ok(lease((events, slot)))
    }

    /// Whoever brings two events destroys two, or they would pile up. On the collector that would
    /// contend for the driver's lock.
    fn without_events(&mut self, driver: &Driver) -> Lease {
        if self.spent.is_empty() {
            let portion = self.next_portion();
            self.spent.reserve(portion);
            self.spent.extend(lock(&self.context.pool).take_spent(portion));
        }
        self.spent.pop().into_iter().flatten().for_each(|event| driver.destroy_event(event));
        self.spent.last().into_iter().flatten().for_each(EventHandle::prefetch);
        Lease { context: Arc::clone(&self.context), events: None, slot: None }
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        if !sys::is_forked_child() {
            self.give_back();
        }
    }
}
