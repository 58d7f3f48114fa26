//! Tells an observer what each driver call means.

use std::ffi::CStr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::Stub;
use crate::base::{MICROSECOND, Nanos};
use crate::cuda::cupti::{ApiCall, Effect, Listener};
use crate::engine::state::{Engines, Local, Pending, Token};
use crate::model::allocation::MemoryNews;
use crate::model::cost::Part;
use crate::model::driver_time::DriverTime;
use crate::model::site::Trail;
use crate::sys;

/// A copy that takes this long to return has blocked. Its arguments do not say whether it will.
const BLOCKING_COPY: Nanos = 20 * MICROSECOND;

/// Is told of what an engine sees unasked, on the thread that does it. None of these may call CUDA.
pub(crate) trait Observer: Sync {
    /// The thread has been blocked on the GPU for this long.
    fn waited(&self, time: Nanos);
    /// The thread has spent this in the driver, besides that. It must not panic.
    fn spent(&self, time: DriverTime);
    /// Only where memory is followed.
    fn memory(&self, news: MemoryNews);
    /// Whether it will want the work that the thread is about to enqueue. It is told of no other.
    fn wants(&self) -> bool;
    /// For work that has a [`Stub`] and a plain owner. False, with nothing done, for any other.
    fn takes(&self, work: Seen<'_>) -> bool;
    /// For the work that it has not taken.
    fn enqueued(&self, work: Seen<'_>);
    /// The [`Reader`] has something to do.
    fn wake(&self);
    /// How many operations may be pending.
    fn limit(&self) -> usize;
}

/// Work that this thread has just enqueued. It costs nothing more unless it is made [`Pending`].
#[derive(Clone, Copy)]
pub(crate) struct Seen<'a> {
    engines: &'a Engines,
    call: &'a ApiCall<'a>,
}

impl Seen<'_> {
    /// Whether it went into a graph, and will not run.
    pub(crate) fn is_captured(&self) -> bool {
        self.call.node.is_some()
    }

    /// Gives the node that it made to a call. A graph that is launched into another keeps its own.
    pub(crate) fn set_captor(&self, captor: &Arc<Trail>) {
        let node = self.call.node.filter(|_| self.call.effect != Effect::Replay);
        if let Some((nodes, node)) = self.engines.cupti.nodes().zip(node) {
            nodes.set_captor(node, captor);
        }
    }

    pub(crate) fn pending(&self, local: &Local) -> Pending {
        let name = self.call.kernel.and_then(|name| self.engines.names.symbol(&local.names, name));
        Pending(Token::Ticket(
            Stub::new(self.call, name).ticket(self.call.replay, blocked_in(self.call)),
        ))
    }

    /// The short form of [`Self::pending`], which most work has: copies, and kernels that the thread has met.
    #[inline(always)]
    pub(crate) fn stub(&self, local: &Local) -> Option<Stub> {
        let name = match self.call.kernel {
            Some(kernel) => Some(local.names.known(kernel)?),
            None => None,
        };
        let is_plain =
            self.call.replay.is_none() && !self.is_captured() && blocked_in(self.call) == 0;
        is_plain.then(|| Stub::new(self.call, name))
    }
}

impl From<Stub> for Pending {
    fn from(stub: Stub) -> Self {
        Self(Token::Ticket(stub.ticket(None, 0)))
    }
}

/// For how long the call has blocked its thread on the GPU.
#[inline(always)]
fn blocked_in(call: &ApiCall<'_>) -> Nanos {
    match call.effect {
        Effect::Sync => call.took,
        Effect::Transfer if call.took > BLOCKING_COPY => call.took,
        _ => 0,
    }
}

/// Turns driver calls into what they mean for the observer.
pub(super) struct Relay<O> {
    pub(super) engines: &'static Engines,
    pub(super) observer: O,
}

impl<O: Observer> Listener for Relay<O> {
    #[inline(always)]
    fn wants(&self) -> bool {
        self.observer.wants() || self.engines.cupti.calibrator.is_launching()
    }

    fn paused(&self, time: Nanos) {
        if self.engines.cupti.is_for_window() {
            self.engines.meter.add(Part::Switches, time);
        }
    }

    #[inline(always)]
    fn takes(&self, launch: &ApiCall<'_>) -> bool {
        let Self { engines, observer } = self;
        let is_taken = !engines.cupti.calibrator.is_launching()
            && observer.takes(Seen { engines, call: launch });
        if is_taken {
            observer.spent(DriverTime { launching: launch.took, ..DriverTime::default() });
        }
        is_taken
    }

    fn returned(&self, call: &ApiCall<'_>) {
        let Self { engines, observer } = self;
        let none = DriverTime::default();
        match (blocked_in(call), call.effect) {
            (blocked @ 1.., _) => observer.waited(blocked),
            (_, Effect::Launch | Effect::Replay) => {
                observer.spent(DriverTime { launching: call.took, ..none })
            }
            (_, Effect::Transfer) => observer.spent(DriverTime { copying: call.took, ..none }),
            (_, Effect::Sync | Effect::Query) => {}
        }
        if call.result.is_err_and(|error| error.is_fault()) {
            engines.cupti.fault_seen.store(sys::now(), Relaxed);
        }
        if call.is_wanted && call.result.is_ok() && !engines.cupti.calibrator.claims(call) {
            let work = Seen { engines, call };
            if !observer.takes(work) {
                observer.enqueued(work);
            }
        }
    }

    fn spent(&self, time: DriverTime) {
        self.observer.spent(time);
    }

    /// They add a quarter to what CUPTI costs a real model. A window is short, and a budget pays for it.
    fn wants_pools(&self) -> bool {
        self.follows_memory() || self.engines.cupti.is_for_window()
    }

    fn follows_memory(&self) -> bool {
        self.engines.follows_memory()
    }

    fn memory(&self, news: MemoryNews) {
        self.observer.memory(news);
    }

    fn wake(&self) {
        self.observer.wake();
    }

    fn intern(&self, name: &CStr) -> Option<&'static str> {
        self.engines.names.kernels.get(name.to_str().ok()?)
    }

    /// One graph replay can give very many records, so this is well above the cap on operations.
    fn most_records(&self) -> usize {
        (2 * self.observer.limit()).max(100_000)
    }
}
