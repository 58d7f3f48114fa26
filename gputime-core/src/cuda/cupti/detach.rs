//! Takes CUPTI out of the process, which alone ends its cost.
//!
//! Once a replay has been recorded, its graph writes to CUPTI's memory at every later one, and
//! faults the device if that has gone. So any sign of a graph keeps CUPTI for good:
//!
//! ```text
//! DETACHED --attach--> ATTACHED --a graph's callback, or a record of its node--> KEPT
//!     ^                    |
//!     +------detach--------+  only with the gate closed, earlier calls over and every buffer back
//! ```
//!
//! Each arrow is one atomic step. A replay that loses the race to `detach` meets a closed gate, and
//! is not recorded. One that began before the callbacks were on is found by its records.

use std::sync::atomic::Ordering::SeqCst;

use super::calls::ANYWHERE;
use super::session::{ATTACHED, Cupti, DETACHED, OWN, Own, STUCK};
use crate::base::{lock, warn_once};
use crate::cuda;

/// How a try to detach has ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Detaching {
    /// Records are off and stay so. Try again once those that are out have been read.
    Draining,
    Done,
    /// It cannot be done safely, ever.
    Kept,
}

impl Cupti {
    /// `is_read` says that each record which is wanted has been taken. It blocks the program's
    /// driver calls until the device has done its work. The result of `watch` lives for that time.
    pub(crate) fn detach<T>(&self, is_read: bool, watch: impl FnOnce() -> T) -> Detaching {
        if self.state.load(SeqCst) != ATTACHED || self.has_stopped() {
            return self.stays();
        }
        // The tickets of the calls that held the gate may still be on their way to the reader.
        if self.gate.is_open() {
            self.gate.stop(&self.symbols, true);
            return Detaching::Draining;
        }
        if self.gate.has_passers() {
            return Detaching::Draining;
        }
        let Ok(_no_trial) = self.in_trial.try_lock() else {
            return Detaching::Draining;
        };
        self.flush(false);
        if !is_read || !lock(&self.buffers).lent.is_empty() {
            return Detaching::Draining;
        }
        if self.state.compare_exchange(ATTACHED, DETACHED, SeqCst, SeqCst).is_err() {
            return self.stays();
        }
        // NVIDIA's way is to do it as a driver call returns, so we make one.
        let _watch = watch();
        OWN.set(Own::Detaching);
        let _ = self.with_trivial_callback(ANYWHERE, cuda::is_initialised);
        if OWN.get() == Own::Detaching && !cuda::is_initialised() {
            self.finalize();
        }
        if OWN.replace(Own::No) == Own::Detached {
            return Detaching::Done;
        }
        self.state.store(STUCK, SeqCst);
        warn_once!("CUPTI could not be detached, so it goes on slowing each launch");
        self.stays()
    }

    /// A replay may still be owed its records, so the gate must be open.
    fn stays(&self) -> Detaching {
        self.gate.open();
        if self.is_attached() { Detaching::Kept } else { Detaching::Done }
    }

    pub(super) fn finalize(&self) {
        // SAFETY: records are off, no buffer is out, and nothing of ours calls CUPTI while it is detached.
        let is_done = unsafe { self.symbols.cuptiFinalize() }.is_ok();
        OWN.set(if is_done { Own::Detached } else { Own::No });
    }
}
