//! Events: recording them, waiting for them, and reading them.

use super::capture::Position;
use super::graph::{Effect, Work};
use super::{Sim, Wait};
use crate::clock::{Nanos, now};
use crate::status::{Result, Status, require};
use crate::table::{Handle, Kind};

const DISABLE_TIMING: u32 = 2;
const ALL_FLAGS: u32 = 7;

enum Record {
    Never,
    /// Fires at `time` on the host's clock, when the device's reads `stamp`.
    Queued {
        time: Nanos,
        stamp: f64,
    },
    /// Marks a place in a capture, and has no time even after a replay.
    Captured {
        capture: Handle,
        position: Position,
    },
}

pub(super) struct Event {
    pub(super) context: Handle,
    timed: bool,
    record: Record,
}

impl Kind for Event {
    const NAME: &str = "event";
}

impl Sim {
    pub(crate) fn create_event(&mut self, flags: u32) -> Result<Handle> {
        let context = self.healthy_context()?;
        require(flags <= ALL_FLAGS, Status::INVALID_VALUE)?;
        let timed = flags & DISABLE_TIMING == 0;
        Ok(self.events.insert(Event { context, timed, record: Record::Never }))
    }

    pub(crate) fn destroy_event(&mut self, event: Handle) -> Result {
        let context = self.events.find(event)?.context;
        self.events.remove(event);
        self.check_health(context)
    }

    pub(crate) fn live_events(&self) -> usize {
        self.events.len()
    }

    /// An `external` record becomes a node of the capture, and is made by each replay.
    pub(crate) fn record_event(&mut self, event: Handle, stream: Handle, external: bool) -> Result {
        let context = self.events.find(event)?.context;
        let stream = self.usable_stream(stream)?;
        require(context == self.streams[stream].context, Status::INVALID_HANDLE)?;
        match self.capture_position(stream)? {
            Some(_) if external => {
                self.capture_work(stream, Work::new(0, Effect::Record(event)))?;
            }
            Some((capture, position)) => {
                self.events[event].record = Record::Captured { capture, position };
            }
            None if external => return Err(Status::ILLEGAL_STATE),
            None => {
                let time = self.pass(stream, now());
                self.fire_at(event, time);
            }
        }
        Ok(())
    }

    pub(crate) fn wait_for_event(&mut self, stream: Handle, event: Handle) -> Result {
        self.events.find(event)?;
        let stream = self.usable_stream(stream)?;
        let capturing = self.capture_position(stream)?;
        match (&self.events[event].record, capturing) {
            (Record::Never, _) => Ok(()),
            (Record::Queued { .. }, Some((capture, _))) => {
                Err(self.invalidate(capture, Status::STREAM_CAPTURE_ISOLATION))
            }
            (&Record::Queued { time, .. }, None) => {
                self.pass(stream, time);
                Ok(())
            }
            (Record::Captured { capture, position }, _) => {
                self.join_capture(stream, *capture, &position.clone())
            }
        }
    }

    pub(crate) fn synchronize_event(&mut self, event: Handle) -> Result<Wait> {
        let context = self.events.find(event)?.context;
        self.check_health(context)?;
        let time = match self.events[event].record {
            Record::Never => 0,
            Record::Queued { time, .. } => time,
            Record::Captured { capture, .. } if self.captures.get(capture).is_some() => {
                return Err(self.invalidate(capture, Status::CAPTURED_EVENT));
            }
            Record::Captured { .. } => return Err(Status::INVALID_VALUE),
        };
        self.forbid_during_capture()?;
        Ok(self.wait(context, time))
    }

    pub(crate) fn query_event(&mut self, event: Handle) -> Result {
        let wait = self.synchronize_event(event)?;
        self.poll(&wait)
    }

    /// With `finds_faults` off, a fault shows only after another call has reported it.
    pub(crate) fn elapsed_ms(
        &mut self,
        start: Handle,
        end: Handle,
        finds_faults: bool,
    ) -> Result<f32> {
        let context = self.events.find(start)?.context;
        require(context == self.events.find(end)?.context, Status::INVALID_HANDLE)?;
        if finds_faults || self.contexts[context].fault_reported {
            self.check_health(context)?;
        }
        let (start_time, start_stamp) = self.reading(start)?;
        let (end_time, end_stamp) = self.reading(end)?;
        let last = start_time.max(end_time);
        require(last <= now() && self.contexts[context].reaches(last), Status::NOT_READY)?;
        let elapsed = ((end_stamp - start_stamp) / 1e6) as f32;
        Ok(self.controls.bad_elapsed.take().unwrap_or(elapsed))
    }

    pub(super) fn fire_at(&mut self, event: Handle, time: Nanos) {
        let stamp = self.event_clock.read(time);
        self.events[event].record = Record::Queued { time, stamp };
    }

    fn reading(&self, event: Handle) -> Result<(Nanos, f64)> {
        let event = &self.events[event];
        match event.record {
            Record::Queued { time, stamp } if event.timed => Ok((time, stamp)),
            Record::Captured { capture, .. } if self.captures.get(capture).is_some() => {
                Err(Status::CAPTURED_EVENT)
            }
            Record::Captured { .. } => Err(Status::INVALID_VALUE),
            Record::Queued { .. } | Record::Never => Err(Status::INVALID_HANDLE),
        }
    }
}
