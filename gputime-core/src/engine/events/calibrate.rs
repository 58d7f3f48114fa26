//! Measures what an event pair reads round an empty kernel, so that it can be taken off.

use std::collections::BTreeMap;
use std::sync::Mutex;

use super::correct::Bias;
use super::neighbours::Load;
use super::stopwatch::{Pair, Shape, Stopwatch};
use crate::base::{Nanos, lock};
use crate::driver::{Driver, RawStream, Spin};
use crate::engine::Miss;
use crate::engine::calibration::{CalibrateError, SAMPLES, typical};
use crate::schema::Loss;

/// Long enough to enqueue all the samples behind it.
const BLOCKER_NS: u64 = 3_000_000;

#[derive(Clone, Copy, Debug)]
pub(super) struct Biases {
    pooled: Bias,
    tracked: Bias,
}

impl Biases {
    pub(super) fn of(self, shape: Shape) -> Option<Bias> {
        match shape {
            Shape::Launch => Some(self.pooled),
            Shape::Tracked => Some(self.tracked),
            _ => None,
        }
    }
}

static BY_DEVICE: Mutex<BTreeMap<u32, Biases>> = Mutex::new(BTreeMap::new());

pub(super) fn biases(device: u32) -> Option<Biases> {
    lock(&BY_DEVICE).get(&device).copied()
}

/// Gives what is taken off on an idle stream, and on a busy one. The context must be current.
pub(crate) fn calibrate(
    driver: &Driver,
    stream: RawStream<'_>,
    spin: &Spin<'_>,
) -> Result<[Nanos; 2], CalibrateError> {
    let rig = Rig { driver, stream, spin };
    let biases = Biases { pooled: rig.bias(Shape::Launch)?, tracked: rig.bias(Shape::Tracked)? };

    let device = driver.current_device()?;
    lock(&BY_DEVICE).insert(device, biases);
    Ok([biases.pooled.since_return, biases.pooled.busy])
}

struct Rig<'a> {
    driver: &'a Driver,
    stream: RawStream<'a>,
    spin: &'a Spin<'a>,
}

impl Rig<'_> {
    fn bias(&self, shape: Shape) -> Result<Bias, CalibrateError> {
        let (driver, stream) = (self.driver, self.stream.handle);
        self.spin.launch(stream, BLOCKER_NS)?;
        let queued = (0..SAMPLES).map(|_| self.empty_launch(shape)).collect::<Result<Vec<_>, _>>();
        driver.synchronize(stream)?;
        let busy = queued?.iter().filter_map(|pair| self.raw(pair)).collect();

        let (mut since_return, mut since_call) = (Vec::new(), Vec::new());
        for sample in 0..SAMPLES {
            let pair = self.empty_launch(shape)?;
            driver.synchronize(stream)?;
            let mut clock = lock(&pair.lease.context.clock);
            let relaxed = driver.relax_capture_mode()?;
            // Each anchor is a little off, so the samples are spread over many.
            if sample % 10 == 0 {
                clock.expire();
            }
            while !clock.maintain(driver, &relaxed) {}
            let end = pair.lease.events.as_ref().and_then(|[_, end]| clock.place(driver, end));
            since_return.extend(end.map(|end| end.time - pair.enqueue.returned));
            since_call.extend(end.map(|end| end.time - pair.enqueue.called));
        }
        Ok(Bias {
            busy: typical(busy)?,
            since_return: typical(since_return)?,
            least_since_call: since_call.iter().copied().min().unwrap_or(0),
            since_call: typical(since_call)?,
        })
    }

    fn raw(&self, pair: &Pair) -> Option<Nanos> {
        let [start, end] = pair.lease.events.as_ref()?;
        Some(self.driver.elapsed(start, end).ok()? as Nanos)
    }

    /// Makes the driver calls of a timed launch, in the same order.
    fn empty_launch(&self, shape: Shape) -> Result<Pair, CalibrateError> {
        let (driver, stream) = (self.driver, self.stream.handle);
        let mut stopwatch = Stopwatch::start(self.stream, shape, Load::Blocks(1))?;
        let stopped = if shape == Shape::Launch {
            self.spin.launch(stream, 0)?;
            stopwatch.stop()?
        } else {
            let start = driver.create_event()?;
            driver.record(&start, stream)?;
            self.spin.launch(stream, 0)?;
            let end = driver.create_event()?;
            driver.record(&end, stream)?;
            stopwatch.stop_with([start, end])
        };
        Ok(stopped.into_pair().ok_or(Miss::Lost(Loss::DriverError))?)
    }
}
