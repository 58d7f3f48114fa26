//! Measures what an event pair reads round an empty kernel, so that it can be taken off.

use super::correct::{Bias, Biases};
use super::neighbours::Load;
use super::pair::{Pair, Shape, Work};
use super::stopwatch::{Stopwatch, pair_in};
use crate::base::{Nanos, lock};
use crate::engine::calibration::{CalibrateError, Probe, SAMPLES, typical};
use crate::engine::{Engines, Local, Pending};
use crate::model::schema::OpKind;

/// Gives what is taken off on an idle stream, and on a busy one.
pub(in crate::engine) fn calibrate(
    engines: &'static Engines,
    probe: &Probe<'_>,
) -> Result<[Nanos; 2], CalibrateError> {
    let (rig, busy) =
        (Rig { engines, local: Local::default(), probe }, probe.queued_bias(SAMPLES)?);
    let biases =
        Biases { pooled: rig.bias(Shape::Launch, busy)?, tracked: rig.bias(Shape::Tracked, busy)? };
    lock(&engines.events.biases).insert(probe.device, biases);
    Ok([biases.pooled.since_return, biases.pooled.busy])
}

struct Rig<'a> {
    engines: &'static Engines,
    local: Local,
    probe: &'a Probe<'a>,
}

impl Rig<'_> {
    /// Without `busy` no launch queues, so each reads as one on an idle stream does.
    fn bias(&self, shape: Shape, busy: Option<Nanos>) -> Result<Bias, CalibrateError> {
        let Probe { driver, stream, .. } = *self.probe;
        let (mut raw, mut since_return, mut since_call) = (Vec::new(), Vec::new(), Vec::new());
        for sample in 0..SAMPLES {
            let mut launched = self.empty_launch(shape)?;
            let Pair { lease, enqueue, .. } = pair_in(&mut launched)?;
            driver.synchronize(stream.handle)?;
            let mut clock = lock(&lease.context.clock);
            let relaxed = driver.relax_capture_mode()?;
            // Each anchor is a little off, so the samples are spread over many.
            if sample % 10 == 0 {
                clock.expire();
            }
            while !clock.maintain(driver, &relaxed) {}
            let end = lease.events.as_ref().and_then(|[_, end]| clock.place(driver, end));
            raw.extend(lease.events.as_ref().and_then(|events| driver.duration(events).ok()?));
            since_return.extend(end.map(|end| end.time - enqueue.returned));
            since_call.extend(end.map(|end| end.time - enqueue.called));
        }
        Ok(Bias {
            busy: busy.map_or_else(|| typical(raw), Ok)?,
            since_return: typical(since_return)?,
            least_since_call: since_call.iter().copied().min().unwrap_or(0),
            since_call: typical(since_call)?,
        })
    }

    /// Makes the driver calls of a timed launch, in the same order.
    fn empty_launch(&self, shape: Shape) -> Result<Option<Pending>, CalibrateError> {
        let Probe { driver, stream, ref spin, .. } = *self.probe;
        let work = Work { name: "", kind: OpKind::Kernel, shape, load: Load::Blocks(1) };
        let mut stopwatch = Stopwatch::start(self.engines, &self.local, stream, work)?;
        if shape == Shape::Launch {
            spin.launch(stream.handle, 0)?;
            stopwatch.stop(&self.local, None)?;
        } else {
            let start = driver.create_event()?;
            driver.record(&start, stream.handle)?;
            spin.launch(stream.handle, 0)?;
            let end = driver.create_event()?;
            driver.record(&end, stream.handle)?;
            stopwatch.stop_with(&self.local, [start, end])?;
        }
        Ok(stopwatch.pending)
    }
}
