//! What we hold in each CUDA context: a pool of events, a clock and a keep-alive.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

use super::clock::Clock;
use crate::base::{Nanos, lock};
use crate::driver::{
    ContextHandle, CudaError, Driver, EventHandle, KeepAlive, RawStream, os, process,
};
use crate::engine::names::device_name;

/// How many pairs a thread takes from the shared pool at a time.
const REFILL: usize = 64;

pub(super) struct Context {
    pub(super) id: u64,
    pub(super) handle: ContextHandle,
    pub(super) device: u32,
    pub(super) device_name: &'static str,
    pub(super) clock: Mutex<Clock>,
    pub(super) last_used: AtomicI64,
    pool: Mutex<Vec<[EventHandle; 2]>>,
    keep_alive: OnceLock<KeepAlive>,
}

/// One thread's share of a context's pool.
struct Share {
    context: Arc<Context>,
    pairs: Vec<[EventHandle; 2]>,
}

/// Only its thread locks this, until the collector releases a context.
type Shares = Arc<Mutex<Vec<Share>>>;

static CONTEXTS: Mutex<Vec<Arc<Context>>> = Mutex::new(Vec::new());
static ALL_SHARES: Mutex<Vec<Shares>> = Mutex::new(Vec::new());

thread_local! {
    static SHARES: Shares = {
        let shares = Shares::default();
        let mut all = lock(&ALL_SHARES);
        for of_dead_thread in all.extract_if(.., |shares| Arc::strong_count(shares) == 1) {
            give_back(&of_dead_thread, |_| true);
        }
        all.push(Arc::clone(&shares));
        shares
    };
}

/// A hold on a context, perhaps with two of its events, which go back to the pool when dropped.
pub(super) struct Lease {
    pub(super) context: Arc<Context>,
    pub(super) events: Option<[EventHandle; 2]>,
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some(events) = self.events.take().filter(|_| !process::is_forked_child()) {
            lock(&self.context.pool).push(events);
        }
    }
}

impl Lease {
    /// `handle` is the context of `stream`, and must be current.
    #[inline]
    pub(super) fn take(
        driver: &Driver,
        stream: RawStream<'_>,
        handle: ContextHandle,
        with_events: bool,
    ) -> Result<Self, CudaError> {
        let id = driver.context_id(handle)?;
        let take = |shares: &Shares| {
            let mut shares = lock(shares);
            let position = match shares.iter().position(|share| share.context.id == id) {
                Some(position) => position,
                None => {
                    let context = find_or_add(driver, handle, id)?;
                    shares.push(Share { context, pairs: Vec::with_capacity(REFILL) });
                    shares.len() - 1
                }
            };
            let share = &mut shares[position];
            let events = match share.next_pair() {
                Some(pair) if with_events => Some(pair),
                None if with_events => Some(create_pair(driver)?),
                // Whoever brings two new events takes two away, or the pool would grow without
                // end. On the collector that would contend for the driver's lock.
                spare => {
                    spare.into_iter().flatten().for_each(|event| driver.destroy_event(event));
                    None
                }
            };
            Ok(Self { context: Arc::clone(&share.context), events })
        };
        let lease = SHARES.try_with(take).unwrap_or(Err(CudaError::NOT_SUPPORTED))?;
        if let Some(owner) = stream.owner {
            lease.context.keep_alive.get_or_init(|| owner.keep_context());
        }
        Ok(lease)
    }
}

impl Share {
    fn next_pair(&mut self) -> Option<[EventHandle; 2]> {
        if self.pairs.is_empty() {
            let mut pool = lock(&self.context.pool);
            let keep = pool.len().saturating_sub(REFILL);
            self.pairs.extend(pool.drain(keep..));
        }
        let pair = self.pairs.pop();
        self.pairs.last().into_iter().flatten().for_each(EventHandle::prefetch);
        pair
    }
}

pub(super) fn create_pair(driver: &Driver) -> Result<[EventHandle; 2], CudaError> {
    let start = driver.create_event()?;
    match driver.create_event() {
        Ok(end) => Ok([start, end]),
        Err(error) => {
            driver.destroy_event(start);
            Err(error)
        }
    }
}

#[cold]
fn find_or_add(driver: &Driver, handle: ContextHandle, id: u64) -> Result<Arc<Context>, CudaError> {
    process::watch_for_exit();
    let mut contexts = lock(&CONTEXTS);
    if let Some(known) = contexts.iter().find(|context| context.id == id) {
        return Ok(Arc::clone(known));
    }
    let device = driver.current_device()?;
    let context = Arc::new(Context {
        id,
        handle,
        device,
        device_name: device_name(device),
        clock: Mutex::default(),
        last_used: AtomicI64::new(os::now()),
        pool: Mutex::default(),
        keep_alive: OnceLock::new(),
    });
    contexts.push(Arc::clone(&context));
    Ok(context)
}

/// Returns a thread's share of the chosen contexts to their pools.
fn give_back(shares: &Shares, chosen: impl Fn(&Context) -> bool) {
    for mut share in lock(shares).extract_if(.., |share| chosen(&share.context)) {
        lock(&share.context.pool).append(&mut share.pairs);
    }
}

pub(crate) fn any_context() -> bool {
    !lock(&CONTEXTS).is_empty()
}

/// Gives up all that we hold in each context that has no work and was last used before `cutoff`.
pub(crate) fn release_contexts(driver: &Driver, cutoff: Nanos) {
    let quiet = |context: &Context| context.last_used.load(Relaxed) <= cutoff;
    if !lock(&CONTEXTS).iter().any(|context| quiet(context)) {
        return;
    }
    for shares in lock(&ALL_SHARES).iter() {
        give_back(shares, quiet);
    }
    let unused: Vec<_> = lock(&CONTEXTS)
        .extract_if(.., |context| Arc::strong_count(context) == 1 && quiet(context))
        .filter_map(Arc::into_inner)
        .collect();
    // Another thread may be capturing in global mode.
    let _relaxed = driver.relax_capture_mode();
    for context in unused {
        // After a reset the events are gone already, and to touch them is undefined.
        if driver.context_id(context.handle) == Ok(context.id)
            && let Ok(_current) = driver.make_current(context.handle)
        {
            lock(&context.clock).destroy(driver);
            lock(&context.pool).drain(..).flatten().for_each(|event| driver.destroy_event(event));
        }
    }
}
