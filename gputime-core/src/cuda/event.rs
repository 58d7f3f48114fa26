//! Timing events.

use std::ptr::null_mut;

use super::{CudaError, Driver, EventHandle, Relaxed, StreamHandle};
use crate::base::Nanos;
use crate::sys;

impl EventHandle {
    /// An event's data in the driver passes between a caller's cache and the collector's.
    pub(crate) fn prefetch(&self) {
        sys::prefetch(self.0, 600);
    }
}

/// Whether the GPU has reached some point.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Progress {
    Done,
    Pending,
}

impl Driver {
    /// A timing event in the current context.
    pub(crate) fn create_event(&self) -> Result<EventHandle, CudaError> {
        let mut event = null_mut();
        // SAFETY: it writes one handle.
        unsafe { self.symbols.cuEventCreate(&mut event, 0) }.map(|()| EventHandle(event))
    }

    /// Two timing events, or none.
    pub(crate) fn create_events(&self) -> Result<[EventHandle; 2], CudaError> {
        let first = self.create_event()?;
        match self.create_event() {
            Ok(second) => Ok([first, second]),
            Err(error) => {
                self.destroy_event(first);
                Err(error)
            }
        }
    }

    pub(crate) fn destroy_event(&self, event: EventHandle) {
        // SAFETY: the event is ours, and this consumes the only handle to it.
        let _ = unsafe { self.symbols.cuEventDestroy_v2(event.0) };
    }

    pub(crate) fn record(
        &self,
        event: &EventHandle,
        stream: StreamHandle,
    ) -> Result<(), CudaError> {
        // SAFETY: both are alive.
        unsafe { self.symbols.cuEventRecord(event.0, stream) }
    }

    pub(crate) fn query(
        &self,
        event: &EventHandle,
        _: &Relaxed<'_>,
    ) -> Result<Progress, CudaError> {
        // SAFETY: the event is alive.
        match unsafe { self.symbols.cuEventQuery(event.0) } {
            Err(CudaError::NOT_READY) => Ok(Progress::Pending),
            result => result.map(|()| Progress::Done),
        }
    }

    /// Nanoseconds from one finished event to another; negative if `end` came first.
    pub(crate) fn elapsed(&self, start: &EventHandle, end: &EventHandle) -> Result<f64, CudaError> {
        let mut milliseconds = 0.0;
        // SAFETY: both events are alive.
        unsafe { self.symbols.cuEventElapsedTime_v2(&mut milliseconds, start.0, end.0) }?;
        Ok(f64::from(milliseconds) * 1e6)
    }

    /// The time between the events round some work. `None` if the driver's answer is impossible.
    pub(crate) fn duration(
        &self,
        [start, end]: &[EventHandle; 2],
    ) -> Result<Option<Nanos>, CudaError> {
        let ns = self.elapsed(start, end)?;
        Ok((ns.is_finite() && ns >= 0.0).then_some(ns.round() as Nanos))
    }
}

/// Pairs of events in the current context, which are destroyed when this is dropped.
pub(crate) struct OwnedEvents {
    driver: &'static Driver,
    pub(crate) pairs: Vec<[EventHandle; 2]>,
}

impl OwnedEvents {
    pub(crate) fn new(driver: &'static Driver, pairs: usize) -> Result<Self, CudaError> {
        let mut owned = Self { driver, pairs: Vec::new() };
        for _ in 0..pairs {
            owned.pairs.push(driver.create_events()?);
        }
        Ok(owned)
    }
}

impl Drop for OwnedEvents {
    fn drop(&mut self) {
        self.pairs.drain(..).flatten().for_each(|event| self.driver.destroy_event(event));
    }
}
