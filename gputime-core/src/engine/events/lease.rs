//! Lends a context's events to operations, through a share that each thread keeps at hand.

use std::sync::{Arc, Mutex};

use super::context::{self, Context};
use super::pool::{BATCH, Events, Pool, Slot};
use crate::base::brief_lock::BriefLock;
use crate::base::lock;
use crate::driver::{ContextHandle, CudaError, Driver, EventHandle, RawStream, process};

/// One thread's share of a context's pool. Both lists are used from their ends.
struct Share {
    /// A copy, because the collector writes to the context.
    id: u64,
    is_kept_alive: bool,
    context: Arc<Context>,
    ready: Vec<Lease>,
    spent: Vec<Events>,
    /// How many pairs it takes next. This starts at one and doubles, so that a thread which then
    /// lies idle holds no more than it has used.
    portion: usize,
    /// It has been to the pool since the collector last looked.
    is_busy: bool,
}

/// Only its thread locks this, until the collector releases a context.
type Shares = Arc<BriefLock<Vec<Share>>>;

static ALL_SHARES: Mutex<Vec<Shares>> = Mutex::new(Vec::new());

thread_local! {
    static SHARES: Shares = {
        let shares = Shares::default();
        let mut all = lock(&ALL_SHARES);
        all.retain(|shares| Arc::strong_count(shares) > 1);
        all.push(Arc::clone(&shares));
        shares
    };
}

/// A hold on a context, perhaps with two of its events, which go to the pool when dropped.
pub(super) struct Lease {
    pub(super) context: Arc<Context>,
    pub(super) events: Option<Events>,
    /// `None` for events that we did not make.
    slot: Option<Slot>,
}

impl Drop for Lease {
    #[inline]
    fn drop(&mut self) {
        if let Some(events) = self.events.take().filter(|_| !process::is_forked_child()) {
            self.context.put(events, self.slot);
        }
    }
}

impl Lease {
    /// `handle` and `id` are those of the context of `stream`, which must be current.
    #[inline(always)]
    pub(super) fn take(
        driver: &Driver,
        stream: RawStream<'_>,
        (handle, id): (ContextHandle, u64),
        with_events: bool,
    ) -> Result<Self, CudaError> {
        let take = |shares: &Shares| {
            let mut shares = shares.lock();
            let share = match shares.iter_mut().find(|share| share.id == id) {
                Some(share) => share,
                None => Share::add(&mut shares, driver, handle, id)?,
            };
            if !share.is_kept_alive {
                share.keep_alive(stream);
            }
            if !with_events {
                return Ok(share.without_events(driver));
            }
            let lease = share.ready.pop().map_or_else(|| share.refill(driver), Ok);
            share.ready.last().into_iter().for_each(Self::prefetch);
            lease
        };
        SHARES.try_with(take).map_err(|_| CudaError::NOT_SUPPORTED)?
    }

    /// Lets many leases give their events back under one lock. `pool` must be that of the context.
    #[inline]
    pub(super) fn return_to(&mut self, pool: &mut Pool) {
        self.events.take().into_iter().for_each(|events| pool.put(events, self.slot));
    }

    #[inline]
    pub(super) fn prefetch(&self) {
        self.events.iter().flatten().for_each(EventHandle::prefetch);
    }
}

impl Share {
    #[cold]
    fn add<'a>(
        shares: &'a mut Vec<Self>,
        driver: &Driver,
        handle: ContextHandle,
        id: u64,
    ) -> Result<&'a mut Self, CudaError> {
        let context = context::find_or_add(driver, handle, id)?;
        let (ready, spent) = (Vec::new(), Vec::new());
        shares.push(Self {
            id,
            is_kept_alive: false,
            context,
            ready,
            spent,
            portion: 1,
            is_busy: true,
        });
        shares.last_mut().ok_or(CudaError::NOT_SUPPORTED)
    }

    fn keep_alive(&mut self, stream: RawStream<'_>) {
        if let Some(owner) = stream.owner {
            self.context.keep_alive.get_or_init(|| owner.keep_context());
            self.is_kept_alive = true;
        }
    }

    fn next_portion(&mut self) -> usize {
        let portion = self.portion;
        (self.portion, self.is_busy) = (BATCH.min(2 * portion), true);
        portion
    }

    fn give_back(&mut self) {
        self.ready.clear();
        self.spent.drain(..).for_each(|events| self.context.put(events, None));
        self.portion = 1;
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
        self.ready.extend(self.context.pool.lock().take_batch(portion).map(lease));
        if let Some(ready) = self.ready.pop() {
            return Ok(ready);
        }
        let events = driver.create_events()?;
        let slot = self.context.pool.lock().add_slot();
        Ok(lease((events, slot)))
    }

    /// Whoever brings two events destroys two, or they would pile up. On the collector that would
    /// contend for the driver's lock.
    fn without_events(&mut self, driver: &Driver) -> Lease {
        if self.spent.is_empty() {
            let portion = self.next_portion();
            self.spent.reserve(portion);
            self.spent.extend(self.context.pool.lock().take_spent(portion));
        }
        self.spent.pop().into_iter().flatten().for_each(|event| driver.destroy_event(event));
        self.spent.last().into_iter().flatten().for_each(EventHandle::prefetch);
        Lease { context: Arc::clone(&self.context), events: None, slot: None }
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        // A thread of a forked child may end while the pool is locked for ever.
        if !process::is_forked_child() {
            self.give_back();
        }
    }
}

/// Returns the events of the threads that have hardly used them since the last time.
pub(super) fn recall_idle() {
    for shares in lock(&ALL_SHARES).iter() {
        for share in shares.lock().iter_mut() {
            if !std::mem::take(&mut share.is_busy) {
                share.give_back();
            }
        }
    }
}

/// Returns every thread's share of the chosen contexts to their pools.
pub(super) fn recall(chosen: impl Fn(&Context) -> bool) {
    for shares in lock(&ALL_SHARES).iter() {
        shares.lock().retain(|share| !chosen(&share.context));
    }
}
