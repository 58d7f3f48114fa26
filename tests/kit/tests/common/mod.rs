//! Helpers shared by the tests of the driver's rules.

#![allow(dead_code, reason = "each test binary uses a different part")]

use std::sync::{Mutex, MutexGuard, Once, PoisonError};
use std::time::Duration;

use cudarc::driver::sys::{self, CUresult};
use cudarc::driver::{CudaEvent, CudaStream};
use gputime_testkit::{Gpu, enqueue_spin};

pub(crate) const MS: Duration = Duration::from_millis(1);

/// Captures and injected faults reach across threads, so the tests of a binary take turns.
pub(crate) fn take_turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Every test of a binary must call this first, or none.
pub(crate) fn force_simulator() {
    static FORCED: Once = Once::new();
    // SAFETY: the other tests wait here, so no C code is reading the environment.
    FORCED.call_once(|| unsafe { std::env::set_var("GPUTIME_TEST_DRIVER", "sim") });
}

pub(crate) fn mark(stream: &CudaStream) -> CudaEvent {
    stream.record_event(Some(sys::CUevent_flags::CU_EVENT_DEFAULT)).unwrap()
}

pub(crate) fn spin(gpu: &Gpu, stream: &CudaStream, ms: u32) {
    enqueue_spin(stream, &gpu.spin, ms * MS).unwrap();
}

pub(crate) fn query(event: &CudaEvent) -> CUresult {
    // SAFETY: the event is alive.
    unsafe { sys::cuEventQuery(event.cu_event()) }
}

pub(crate) fn stream_id(stream: &CudaStream) -> Result<u64, CUresult> {
    let mut id = 0;
    // SAFETY: the stream is alive, and `id` outlives the call.
    let status = unsafe { sys::cuStreamGetId(stream.cu_stream(), &mut id) };
    status.result().map(|()| id).map_err(|error| error.0)
}
