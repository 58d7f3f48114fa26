//! What the driver keeps for each host thread. None of it has a destructor, so it outlasts the
//! program's own thread-locals.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::status::{Result, Status, require};
use crate::table::Handle;

/// Deep enough for any program that pops what it pushes.
const MAX_DEPTH: usize = 64;

/// A `CUstreamCaptureMode`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum CaptureMode {
    Global = 0,
    ThreadLocal = 1,
    Relaxed = 2,
}

impl CaptureMode {
    pub(crate) fn from_raw(raw: u32) -> Result<Self> {
        let modes = [Self::Global, Self::ThreadLocal, Self::Relaxed];
        modes.get(raw as usize).copied().ok_or(Status::INVALID_VALUE)
    }
}

thread_local! {
    static ID: Cell<u64> = const { Cell::new(0) };
    static DEPTH: Cell<usize> = const { Cell::new(0) };
    static CONTEXTS: [Cell<Handle>; MAX_DEPTH] =
        const { [const { Cell::new(Handle::NULL) }; MAX_DEPTH] };
    pub(crate) static CAPTURE_MODE: Cell<CaptureMode> = const { Cell::new(CaptureMode::Global) };
    pub(crate) static FUNCTION: Cell<&'static str> = const { Cell::new("") };
    /// CUPTI's id for the call that this thread is in.
    pub(crate) static CORRELATION: Cell<u32> = const { Cell::new(0) };
}

/// Never zero, and never reused.
pub(crate) fn id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    if ID.get() == 0 {
        ID.set(NEXT.fetch_add(1, Relaxed));
    }
    ID.get()
}

/// The driver function that this thread is in.
pub(crate) fn function() -> &'static str {
    FUNCTION.get()
}

pub(crate) fn current_context() -> Option<Handle> {
    let top = DEPTH.get().checked_sub(1)?;
    Some(CONTEXTS.with(|stack| stack[top].get()))
}

pub(crate) fn push_context(context: Handle) -> Result {
    let depth = DEPTH.get();
    require(depth < MAX_DEPTH, Status::OUT_OF_MEMORY)?;
    CONTEXTS.with(|stack| stack[depth].set(context));
    DEPTH.set(depth + 1);
    Ok(())
}

pub(crate) fn pop_context() -> Option<Handle> {
    let context = current_context()?;
    DEPTH.set(DEPTH.get() - 1);
    Some(context)
}
