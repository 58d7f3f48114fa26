//! Takes contexts up as work comes, and lets go of them when it has ended.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

use super::context::Context;
use super::lease::{Lease, Share};
use super::seats::Seats;
use crate::base::{Nanos, lock};
use crate::cuda::{ContextHandle, CudaError, Driver, RawStream};
use crate::engine::names::Names;
use crate::sys;

/// One thread's shares. Only that thread locks them, until the collector recalls some.
pub(super) type Shares = Arc<Mutex<Vec<Share>>>;

/// The contexts that we hold anything in.
#[derive(Default)]
pub(in crate::engine) struct Contexts {
    all: Mutex<Vec<Arc<Context>>>,
    threads: Mutex<Vec<Shares>>,
}

impl Contexts {
    pub(super) fn add_thread(&self) -> Shares {
        let (shares, mut threads) = (Shares::default(), lock(&self.threads));
        threads.retain(|shares| Arc::strong_count(shares) > 1);
        threads.push(Arc::clone(&shares));
        shares
    }

    /// The context is that of `stream`, and must be current.
    #[inline(always)]
    pub(super) fn lease(
        &self,
        shares: &Shares,
        driver: &Driver,
        names: &Names,
        stream: RawStream<'_>,
        handle: ContextHandle,
        with_events: bool,
    ) -> Result<Lease, CudaError> {
        let context = (handle, driver.context_id(handle)?);
        let mut shares = lock(shares);
        let index = shares.iter().position(|share| share.id == context.1).unwrap_or(shares.len());
        if index == shares.len() {
            shares.push(Share::new(self.find_or_add(driver, names, context)?));
        }
        shares[index].lease(driver, stream, with_events)
    }

    #[cold]
    fn find_or_add(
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
            card: names.card(device),
            seats: Seats::new().into(),
            clock: Mutex::default(),
            fresh_pair: 0.into(),
            last_used: AtomicI64::new(sys::now()),
            pool: Default::default(),
            keep_alive: OnceLock::new(),
            legacy_stream: OnceLock::new(),
        });
        all.push(Arc::clone(&context));
        Ok(context)
    }

    pub(in crate::engine) fn any(&self) -> bool {
        !lock(&self.all).is_empty()
    }

    /// Destroys the events that a backlog has left behind in contexts that are still in use.
    pub(in crate::engine) fn trim(&self, driver: &Driver) {
        // First from the threads that have hardly used theirs since the last time.
        for shares in lock(&self.threads).iter() {
            for share in lock(shares).iter_mut() {
                if !std::mem::take(&mut share.is_busy) {
                    share.give_back();
                }
            }
        }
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
        for shares in lock(&self.threads).iter() {
            lock(shares).retain(|share| !quiet(&share.context));
        }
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
