//! What we hold in each CUDA context: a pool of events, a clock and a keep-alive.

use std::sync::atomic::AtomicI64;
use std::sync::{Mutex, OnceLock};

use crossbeam_utils::CachePadded;

use super::clock::Clock;
use super::pool::Pool;
use super::seats::Seats;
use super::sharing::StreamId;
use crate::cuda::{ContextHandle, CudaError, Current, Driver, KeepAlive, StreamHandle};
use crate::model::reading::Card;
use crate::model::schema::Loss;

pub(super) struct Context {
    pub(super) id: u64,
    pub(super) handle: ContextHandle,
    pub(super) device: u32,
    pub(super) card: &'static Card,
    pub(super) seats: CachePadded<Seats>,
    pub(super) clock: Mutex<Clock>,
    pub(super) last_used: AtomicI64,
    /// A copy of the clock's.
    pub(super) fresh_pair: AtomicI64,
    /// The collector often writes to it, and callers read the rest at every launch.
    pub(super) pool: CachePadded<Mutex<Pool>>,
    pub(super) keep_alive: OnceLock<KeepAlive>,
    /// Its id. Unlike other streams, it lasts as long as the context.
    pub(super) legacy_stream: OnceLock<u64>,
}

impl Context {
    /// `thread` tells the calling thread from the others. The context must be current.
    pub(super) fn stream_id(
        &self,
        driver: &Driver,
        handle: StreamHandle,
        thread: usize,
    ) -> Result<StreamId, CudaError> {
        let known = self.legacy_stream.get().filter(|_| handle.is_legacy());
        let stream = match known.copied().map_or_else(|| driver.stream_id(handle), Ok) {
            Ok(id) if handle.is_legacy() => *self.legacy_stream.get_or_init(|| id),
            // An old driver has no ids.
            Err(CudaError::NOT_SUPPORTED) if handle.is_per_thread() => thread as u64,
            Err(CudaError::NOT_SUPPORTED) => handle.address(),
            result => result?,
        };
        Ok(StreamId { context: self.id, stream })
    }

    /// Makes it current. After a reset our events are gone, and to touch them is undefined.
    pub(super) fn enter<'a>(&self, driver: &'a Driver) -> Result<Current<'a>, Loss> {
        match driver.context_id(self.handle) {
            Ok(id) if id == self.id => Ok(driver.make_current(self.handle)?),
            Err(error) if error.is_fault() => Err(Loss::DeviceFault),
            _ => Err(Loss::ContextReset),
        }
    }
}
