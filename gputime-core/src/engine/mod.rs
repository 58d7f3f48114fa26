//! The ways to learn when work ran on the GPU. An engine knows nothing of calls or subscribers.
//!
//! Work comes to an engine in one of two ways. A caller that is about to enqueue it starts a
//! [`Stopwatch`]; or the engine sees it unasked, and tells its [`Observer`]. Either gives a
//! [`Pending`], which the collector's [`Reader`] turns into readings. The engines themselves are
//! private to this folder.

mod calibration;
mod choice;
mod cupti;
mod events;
mod names;
mod reader;

use std::collections::BTreeMap;
use std::sync::Mutex;

pub use self::calibration::{CalibrateError, Calibration};
pub(crate) use self::calibration::{FLOOR, Probe};
pub(crate) use self::choice::Choice;
pub use self::choice::Engine;
pub(crate) use self::cupti::Seen;
pub(crate) use self::events::{Load, Shape, Stopped, Stopwatch, Work};
pub(crate) use self::names::Demangler;
pub(crate) use self::reader::Reader;
use crate::base::Nanos;
use crate::cuda::{self, CudaError, FunctionHandle, RawStream};
use crate::model::reading::Miss;
use crate::model::schema::Loss;
use crate::model::sight::Sight;

/// What the engines keep for the whole process.
#[derive(Default)]
pub(crate) struct Engines {
    pub(crate) choice: Choice,
    names: names::Names,
    events: events::Shared,
    cupti: cupti::Shared,
    /// For benchmarks. By device, and by the engine in use, which may add to every kernel.
    queued_biases: Mutex<BTreeMap<(u32, &'static str), Nanos>>,
}

/// What they keep for one thread.
#[derive(Default)]
pub(crate) struct Local {
    names: names::Recent,
    events: events::Local,
}

/// Is told of what an engine sees unasked, on the thread that does it. None of these may call CUDA.
pub(crate) trait Observer: Sync {
    /// The thread has been blocked on the GPU for this long.
    fn waited(&self, time: Nanos);
    fn enqueued(&self, work: Seen<'_>);
    /// The [`Reader`] has something to do.
    fn wake(&self);
    /// How many operations may be pending.
    fn limit(&self) -> usize;
}

/// An operation that has been enqueued. It goes back to the engine that timed it, whichever is in
/// use by then.
pub(crate) struct Pending(Token);

#[allow(clippy::large_enum_variant, reason = "a box would allocate on every launch")]
enum Token {
    Pair(events::Pair),
    Ticket(cupti::Ticket),
}

impl Engines {
    /// Starts the chosen engine, the first time. That may wait for the device, so earlier is better.
    pub(crate) fn settle(&'static self, observer: impl Observer + 'static) {
        self.cupti.attach_if_chosen(self, observer);
    }

    /// What the engine in use can see.
    pub(crate) fn sight(&self) -> &'static Sight {
        if self.cupti.attached().is_some() { Sight::OF_RECORDS } else { Sight::OF_PAIRS }
    }

    /// Whether the engine in use no longer sees any work.
    pub(crate) fn has_stopped(&self) -> bool {
        self.cupti.has_stopped()
    }

    /// Starts to time what this thread enqueues on `stream`.
    pub(crate) fn start(
        &'static self,
        local: &Local,
        stream: RawStream<'_>,
        work: Work,
    ) -> Result<Stopwatch, Miss> {
        Stopwatch::start(self, local, stream, work)
    }

    /// The name of a kernel that is being launched.
    pub(crate) fn name_of(&self, local: &Local, kernel: FunctionHandle) -> Option<&'static str> {
        cuda::driver()?.function_name(kernel, |name| self.names.kernel(&local.names, name))
    }
}

impl Local {
    /// Whether this thread has a region open, which takes in work that we cannot time by itself.
    pub(crate) fn in_region(&self) -> bool {
        self.events.regions.any()
    }
}

impl From<CudaError> for Loss {
    fn from(error: CudaError) -> Self {
        if error.is_fault() { Self::DeviceFault } else { Self::DriverError }
    }
}

impl From<CudaError> for Miss {
    fn from(error: CudaError) -> Self {
        Self::Lost(error.into())
    }
}
