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
mod state;

use std::sync::Arc;
use std::time::Duration;

pub use self::calibration::{CalibrateError, Calibration};
pub(crate) use self::calibration::{FLOOR, Probe};
pub(crate) use self::choice::Choice;
pub use self::choice::Engine;
pub(crate) use self::cupti::{Observer, Seen, Stub};
use self::cupti::{Start, Tenure};
pub(crate) use self::events::{Load, Shape, Stopped, Stopwatch, Work};
pub(crate) use self::names::Demangler;
pub(crate) use self::reader::Reader;
pub(crate) use self::state::{Engines, Local, Pending, Urgency};
use crate::base::{Nanos, lock, unsigned};
use crate::cuda::cupti::Cupti;
pub(crate) use crate::cuda::cupti::Detaching;
use crate::cuda::{self, CudaError, FunctionHandle};
use crate::model::reading::{Finished, Miss};
use crate::model::schema::{Blind, Loss};
use crate::model::sight::Sight;
use crate::model::site::Trail;

impl Engines {
    /// What the engine in use can see, outside any window on demand.
    pub(crate) fn sight(&self) -> &'static Sight {
        if self.cupti.tenure() == Tenure::OnDemand { Sight::OF_PAIRS } else { Sight::OF_RECORDS }
    }

    /// Whether the engine with this sight no longer sees any work.
    pub(crate) fn has_stopped(&self, sight: &Sight) -> bool {
        sight.sees_all && self.cupti.has_stopped()
    }

    /// Whether graphs keep CUPTI from being detached.
    pub(crate) fn is_kept_by_graphs(&self) -> bool {
        self.cupti.attached().is_some_and(Cupti::is_kept)
    }

    /// Whether the meter lacks CUPTI's own cost.
    pub(crate) fn lacks_tariff(&self) -> bool {
        self.cupti.attached().is_some_and(Cupti::lacks_tariff)
    }

    /// Whether the observer is told of every allocation.
    pub(crate) fn follows_memory(&self) -> bool {
        self.cupti.memory.get().is_some() && !self.cupti.is_for_window()
    }

    /// Why it may not have been told of some.
    pub(crate) fn blind_spots(&self) -> [Option<Blind>; 2] {
        let is_late = self.cupti.memory.get() == Some(&Start::Late);
        [is_late.then_some(Blind::Earlier), self.cupti.has_stopped().then_some(Blind::Stopped)]
    }

    /// Whether the engine with this sight sees driver calls, but not those to memory pools.
    pub(crate) fn lacks_pools(&self, sight: &Sight) -> bool {
        sight.sees_all && !self.cupti.sees_pools()
    }

    /// Whether the work in a graph can be traced to the calls that captured it.
    pub(crate) fn follows_captures(&self) -> bool {
        self.cupti.nodes().is_some()
    }

    /// The call that captured each of `ops`. `None` unless they are the nodes of a replay.
    pub(crate) fn captors(&self, ops: &[Finished]) -> Option<Vec<Option<Arc<Trail>>>> {
        let nodes = self.cupti.nodes().filter(|_| ops.iter().any(|op| op.node != 0))?;
        Some(nodes.captors(ops))
    }

    /// Forgets the graphs that were destroyed before `time`. All work from before then must be in.
    pub(crate) fn forget_graphs(&self, time: Nanos) {
        if let Some(nodes) = self.cupti.nodes() {
            nodes.forget_before(time);
        }
    }

    /// The name of a kernel that is being launched.
    pub(crate) fn name_of(&self, local: &Local, kernel: FunctionHandle) -> Option<&'static str> {
        cuda::driver()?.function_name(kernel, |name| self.names.kernel(&local.names, name))
    }

    /// Measures what the engine with this sight adds to a kernel on the probe's device, and takes it off from
    /// now on.
    pub(crate) fn calibrate(
        &'static self,
        sight: &Sight,
        probe: &Probe<'_>,
    ) -> Result<Calibration, CalibrateError> {
        let _relaxed = probe.driver.relax_capture_mode()?;
        let [idle, busy] = match self.cupti.attached().filter(|_| sight.sees_all) {
            Some(cupti) => [self.cupti.calibrator.measure(cupti, probe)?; 2],
            None if sight.sees_all => return Err(Miss::Lost(Loss::EngineFailed).into()),
            None => events::calibrate(self, probe)?,
        }
        .map(|bias| Duration::from_nanos(unsigned(bias)));
        Ok(Calibration { idle, busy })
    }

    pub(crate) fn is_calibrated(&self, sight: &Sight, device: u32) -> bool {
        match sight.sees_all {
            true => lock(&self.cupti.calibrator.biases).contains_key(&device),
            false => lock(&self.events.biases).contains_key(&device),
        }
    }

    /// What to take off a benchmark's samples. Where none would queue it is nothing, and each of
    /// them stays a bound.
    pub(crate) fn queued_bias(&self, probe: &Probe<'_>) -> Result<Nanos, CalibrateError> {
        let key = (probe.device, self.sight().name);
        if let Some(bias) = lock(&self.queued_biases).get(&key) {
            return Ok(*bias);
        }
        let bias = probe.queued_bias(1)?;
        lock(&self.queued_biases).extend(bias.map(|bias| (key, bias)));
        Ok(bias.unwrap_or(0))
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
