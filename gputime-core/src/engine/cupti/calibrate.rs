//! Measures the record of an empty kernel: the time that the device takes to start and end one.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Condvar, Mutex};
use std::thread::{self, ThreadId};
use std::time::Duration;

use crate::base::{Nanos, lock};
use crate::cuda::cupti::{Activity, ApiCall, Cupti};
use crate::engine::calibration::{CalibrateError, Probe, SAMPLES, typical};
use crate::model::reading::Miss;
use crate::model::schema::Loss;

/// How long the collector may take to come by the records.
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(in crate::engine) struct Calibrator {
    /// By device.
    pub(in crate::engine) biases: Mutex<BTreeMap<u32, Nanos>>,
    /// Held by the one thread that is calibrating.
    running: Mutex<()>,
    /// Spares each driver call the lock.
    is_launching: AtomicBool,
    samples: Mutex<Option<Samples>>,
    records_came: Condvar,
}

struct Samples {
    thread: ThreadId,
    correlations: Vec<u32>,
    durations: Vec<Nanos>,
}

impl Calibrator {
    pub(super) fn is_launching(&self) -> bool {
        self.is_launching.load(Relaxed)
    }

    /// Whether the driver call is calibration's own, and so none of the program's work.
    pub(super) fn claims(&self, call: &ApiCall<'_>) -> bool {
        if self.is_launching()
            && let Some(samples) = &mut *lock(&self.samples)
            && samples.thread == thread::current().id()
        {
            samples.correlations.push(call.correlation);
            return true;
        }
        false
    }

    pub(super) fn note(&self, records: &[Activity]) {
        if let Some(Samples { correlations, durations, .. }) = &mut *lock(&self.samples) {
            let ours = records.iter().filter(|record| correlations.contains(&record.correlation));
            durations.extend(ours.map(|record| record.end.saturating_sub(record.start) as Nanos));
            self.records_came.notify_all();
        }
    }

    pub(in crate::engine) fn measure(
        &self,
        cupti: &Cupti,
        probe: &Probe<'_>,
    ) -> Result<Nanos, CalibrateError> {
        if cupti.has_stopped() {
            return Err(Miss::Lost(Loss::EngineFailed).into());
        }
        let _running = lock(&self.running);
        let thread = thread::current().id();
        *lock(&self.samples) =
            Some(Samples { thread, correlations: Vec::new(), durations: Vec::new() });
        self.is_launching.store(true, Relaxed);
        let launched = (0..SAMPLES).try_for_each(|_| {
            probe.spin.launch(probe.stream.handle, 0)?;
            probe.synchronize()
        });
        self.is_launching.store(false, Relaxed);

        if launched.is_ok() {
            cupti.flush(false);
            let lacks = |samples: &mut Option<Samples>| {
                samples.as_ref().is_some_and(|samples| samples.durations.len() <= SAMPLES / 2)
            };
            drop(self.records_came.wait_timeout_while(lock(&self.samples), PATIENCE, lacks));
        }
        let samples = lock(&self.samples).take();
        launched?;
        let bias = typical(samples.map(|samples| samples.durations).unwrap_or_default())?;
        lock(&self.biases).insert(probe.device, bias);
        Ok(bias)
    }
}
