//! What we hold in each CUDA context: a pool of events, a clock and a keep-alive.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

use super::clock::Clock;
use super::lease;
use super::pool::{Events, Pool, Slot};
use super::seats::Seats;
use crate::base::brief_lock::BriefLock;
use crate::base::{Apart, Nanos, lock};
use crate::driver::{ContextHandle, CudaError, Driver, KeepAlive, os, process};
use crate::engine::names::device_name;

pub(super) struct Context {
    pub(super) id: u64,
    pub(super) handle: ContextHandle,
    pub(super) device: u32,
    pub(super) device_name: &'static str,
    pub(super) multiprocessors: u32,
    pub(super) seats: Apart<Seats>,
    pub(super) clock: Mutex<Clock>,
    pub(super) last_used: AtomicI64,
    pub(super) pool: BriefLock<Pool>,
    pub(super) keep_alive: OnceLock<KeepAlive>,
}

impl Context {
    pub(super) fn put(&self, events: Events, slot: Option<Slot>) {
        self.pool.lock().put(events, slot);
    }
}

static CONTEXTS: Mutex<Vec<Arc<Context>>> = Mutex::new(Vec::new());

/// `handle` must be current.
pub(super) fn find_or_add(
    driver: &Driver,
    handle: ContextHandle,
    id: u64,
) -> Result<Arc<Context>, CudaError> {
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
        multiprocessors: driver.multiprocessors(device).unwrap_or(1),
        seats: Apart(Seats::new()),
        clock: Mutex::default(),
        last_used: AtomicI64::new(os::now()),
        pool: BriefLock::default(),
        keep_alive: OnceLock::new(),
    });
    contexts.push(Arc::clone(&context));
    Ok(context)
}

pub(crate) fn any_context() -> bool {
    !lock(&CONTEXTS).is_empty()
}

/// Destroys the events that a backlog has left behind in contexts that are still in use.
pub(crate) fn trim_pools(driver: &Driver) {
    lease::recall_idle();
    let contexts = lock(&CONTEXTS).clone();
    for context in contexts {
        let surplus = context.pool.lock().trim();
        if !surplus.is_empty()
            && let Ok(_relaxed) = driver.relax_capture_mode()
            && driver.context_id(context.handle) == Ok(context.id)
            && let Ok(_current) = driver.make_current(context.handle)
        {
            surplus.into_iter().flatten().for_each(|event| driver.destroy_event(event));
        }
    }
}

/// Gives up all that we hold in each context that has no work and was last used before `cutoff`.
pub(crate) fn release_contexts(driver: &Driver, cutoff: Nanos) {
    let quiet = |context: &Context| context.last_used.load(Relaxed) <= cutoff;
    if !lock(&CONTEXTS).iter().any(|context| quiet(context)) {
        return;
    }
    lease::recall(quiet);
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
            context.seats.destroy(driver);
            let pool = std::mem::take(&mut *context.pool.lock());
            pool.into_pairs().flatten().for_each(|event| driver.destroy_event(event));
        }
    }
}
