//! What we hold in each CUDA context: a pool of events, a clock and a keep-alive.

use std::sync::atomic::AtomicI64;
use std::sync::{Mutex, OnceLock};

use crossbeam_utils::CachePadded;

use super::clock::Clock;
use super::pool::Pool;
use super::seats::Seats;
use crate::cuda::{ContextHandle, Current, Driver, KeepAlive};
use crate::model::schema::Loss;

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
