//! Measures the record of an empty kernel: the time that the device takes to start and end one.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Condvar, Mutex};
use std::thread::{self, ThreadId};
use std::time::Duration;

use super::{CUPTI, has_stopped};
use crate::base::{Nanos, lock};
use crate::driver::cupti::{Activity, ApiCall};
use crate::driver::{Driver, RawStream, Spin};
use crate::engine::Miss;
use crate::engine::calibration::{CalibrateError, SAMPLES, typical};
use crate::schema::Loss;

/// How long the collector may take to come by the records.
const PATIENCE: Duration = Duration::from_secs(1);

static BY_DEVICE: Mutex<BTreeMap<u32, Nanos>> = Mutex::new(BTreeMap::new());
/// Spares each driver call the lock.
static IS_PROBING: AtomicBool = AtomicBool::new(false);
static PROBE: Mutex<Option<Probe>> = Mutex::new(None);
static RECORDS_CAME: Condvar = Condvar::new();

struct Probe {
    thread: ThreadId,
    correlations: Vec<u32>,
    durations: Vec<Nanos>,
}

pub(super) fn biases() -> BTreeMap<u32, Nanos> {
    lock(&BY_DEVICE).clone()
}

/// Whether the driver call is calibration's own, and so none of the program's work.
#[inline]
pub(crate) fn claims(call: &ApiCall<'_>) -> bool {
    IS_PROBING.load(Relaxed)
        && (lock(&PROBE).as_mut().filter(|probe| probe.thread == thread::current().id()))
            .map(|probe| probe.correlations.push(call.correlation))
            .is_some()
}

pub(super) fn note(records: &[Activity]) {
    if let Some(Probe { correlations, durations, .. }) = &mut *lock(&PROBE) {
        let ours = records.iter().filter(|record| correlations.contains(&record.correlation));
        durations.extend(ours.map(|record| record.end.saturating_sub(record.start) as Nanos));
        RECORDS_CAME.notify_all();
    }
}

/// The stream's context must be current.
pub(crate) fn calibrate(
    driver: &Driver,
    stream: RawStream<'_>,
    spin: &Spin<'_>,
) -> Result<Nanos, CalibrateError> {
    static TURN: Mutex<()> = Mutex::new(());
    if has_stopped() {
        return Err(Miss::Lost(Loss::EngineFailed).into());
    }
    let _turn = lock(&TURN);
    let thread = thread::current().id();
    *lock(&PROBE) = Some(Probe { thread, correlations: Vec::new(), durations: Vec::new() });
    IS_PROBING.store(true, Relaxed);
    let launched = (0..SAMPLES).try_for_each(|_| {
        spin.launch(stream.handle, 0)?;
        driver.synchronize(stream.handle)
    });
    IS_PROBING.store(false, Relaxed);

    if let (Ok(()), Some(Some(cupti))) = (launched, CUPTI.get()) {
        cupti.flush(false);
        let lacks = |probe: &mut Option<Probe>| {
            probe.as_ref().is_some_and(|probe| probe.durations.len() <= SAMPLES / 2)
        };
        drop(RECORDS_CAME.wait_timeout_while(lock(&PROBE), PATIENCE, lacks));
    }
    let probe = lock(&PROBE).take();
    launched?;
    let bias = typical(probe.map(|probe| probe.durations).unwrap_or_default())?;

    let device = driver.current_device()?;
    lock(&BY_DEVICE).insert(device, bias);
    Ok(bias)
}
