//! What we hold in each CUDA context: a pool of events, a clock and a keep-alive.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

use crossbeam_utils::CachePadded;

use super::clock::Clock;
use super::lease::AllShares;
use super::pool::Pool;
use super::seats::Seats;
use crate::base::{Nanos, lock};
use crate::cuda::{ContextHandle, CudaError, Current, Driver, KeepAlive};
use crate::engine::names::Names;
use crate::model::schema::Loss;
use crate::sys;

pub(super) struct Context {
    pub(super) id: u64,
    pub(super) handle: ContextHandle,
    pub(super) device: u32,
    pub(super) device_name: &'static str,
    pub(super) multiprocessors: u32,
    pub(super) seats: CachePadded<Seats>,
    pub(super) clock: Mutex<Clock>,
    pub(super) last_used: AtomicI64,
    pub(super) pool: Mutex<Pool>,
    pub(super) keep_alive: OnceLock<KeepAlive>,
}

impl Context {
    /// Makes it current. After a reset our events are gone, and to touch them is undefined.
    pub(super) fn enter<'a>(&self, driver: &'a Driver) -> Result<Current<'a>, Loss> {
        match driver.context_id(self.handle) {
            Ok(id) if id == self.id => Ok(driver.make_current(self.handle)?),
            Err(error) if error.is_fault() => Err(Loss::DeviceFault),
            _ => Err(Loss::ContextReset),
        }
    }
}

/// The contexts that we hold anything in.
#[derive(Default)]
pub(in crate::engine) struct Contexts {
    all: Mutex<Vec<Arc<Context>>>,
    pub(super) shares: AllShares,
}

impl Contexts {
    /// `handle` must be current.
    pub(super) fn find_or_add(
        &self,
        driver: &Driver,
        names: &Names,
        (handle, id): (ContextHandle, u64),
    ) -> Result<Arc<Context>, CudaError> {
        sys::watch_for_exit();
        let mut all = lock(&self.all);
        if let Some(known) = all.iter().find(|context| context.id == id) {
            return Ok(Arc::clone(known));
        }
        let device = driver.current_device()?;
        let context = Arc::new(Context {
            id,
            handle,
            device,
            device_name: names.device(device),
            multiprocessors: driver.multiprocessors(device).unwrap_or(1),
            seats: Seats::new().into(),
            clock: Mutex::default(),
            last_used: AtomicI64::new(sys::now()),
            pool: Mutex::default(),
            keep_alive: OnceLock::new(),
        });
        all.push(Arc::clone(&context));
        Ok(context)
    }

    pub(in crate::engine) fn any(&self) -> bool {
        !lock(&self.all).is_empty()
    }

    /// Destroys the events that a backlog has left behind in contexts that are still in use.
    pub(in crate::engine) fn trim(&self, driver: &Driver) {
        self.shares.recall_idle();
        let all = lock(&self.all).clone();
        for context in all {
            let surplus = lock(&context.pool).trim();
            if !surplus.is_empty()
                && let Ok(_relaxed) = driver.relax_capture_mode()
                && let Ok(_current) = context.enter(driver)
            {
                surplus.into_iter().flatten().for_each(|event| driver.destroy_event(event));
            }
        }
    }

    /// Gives up each context that has no work and was last used before `cutoff`.
    pub(in crate::engine) fn release(&self, driver: &Driver, cutoff: Nanos) {
        let quiet = |context: &Context| context.last_used.load(Relaxed) <= cutoff;
        if !lock(&self.all).iter().any(|context| quiet(context)) {
            return;
        }
        self.shares.recall(quiet);
        let unused: Vec<_> = lock(&self.all)
            .extract_if(.., |context| Arc::strong_count(context) == 1 && quiet(context))
            .filter_map(Arc::into_inner)
            .collect();
        // Another thread may be capturing in global mode.
        let _relaxed = driver.relax_capture_mode();
        for context in unused {
            if let Ok(_current) = context.enter(driver) {
                lock(&context.clock).destroy(driver);
                context.seats.destroy(driver);
                let pool = std::mem::take(&mut *lock(&context.pool));
                pool.into_pairs().flatten().for_each(|event| driver.destroy_event(event));
            }
        }
    }
}
