//! Measures the [`Tariff`], by launching an empty kernel before records are first on, and after.
//!
//! Much of CUPTI's cost begins with the first record and ends only when it is detached, so there is
//! no later chance. It is also the one moment at which the device is known to be quiet: attaching has
//! waited for it, and no work has come since.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use super::api::Error;
use super::graphs::Tracing;
use super::records::GRAPH_TRACE;
use super::session::{Cupti, OWN, Own};
use super::tariff::Tariff;
use crate::base::{Nanos, lock};
use crate::cuda::{self, ContextHandle, Driver, Spin, StreamHandle};
use crate::sys;

const ROUNDS: usize = 12;
const IN_A_ROW: Nanos = 24;
/// The program's thread goes on without the tariff after this long.
const PATIENCE: Duration = Duration::from_secs(2);

/// What `call` takes when nothing intervenes. `between` is not timed.
fn usual(mut call: impl FnMut() -> Option<()>, between: impl Fn() -> Option<()>) -> Option<Nanos> {
    let mut least = Nanos::MAX;
    for _ in 0..ROUNDS {
        let began = sys::now();
        (0..IN_A_ROW).try_for_each(|_| call())?;
        least = least.min((sys::now() - began) / IN_A_ROW);
        between()?;
    }
    Some(least)
}

/// What the least of driver calls takes.
pub(super) fn trivial_call() -> Nanos {
    usual(|| cuda::driver().map(|driver| _ = driver.current_context()), || Some(())).unwrap_or(0)
}

impl Cupti {
    /// Must come before any work is recorded and any graph is made. `context` is one that the program
    /// has current. No CUDA call may be made in a callback, so another thread makes them.
    #[inline]
    pub(super) fn prepare(&'static self, context: Option<ContextHandle>) {
        if self.tariff.get().is_none() && !self.is_closed.load(SeqCst) {
            self.tariff.get_or_init(|| self.run_trial(context));
        }
    }

    #[cold]
    fn run_trial(&'static self, context: Option<ContextHandle>) -> Option<Tariff> {
        let (began, (sender, result)) = (sys::now(), mpsc::channel());
        let _ = sys::spawn(thread::Builder::new().name("gputime".to_owned()), move || {
            OWN.set(Own::Trial);
            sys::watch_for_exit();
            let _in_trial = lock(&self.in_trial);
            let context = context.filter(|_| self.is_attached());
            sys::unless_exiting(|| _ = sender.send(context.and_then(|it| self.measure(it))));
        });
        let tariff = result.recv_timeout(PATIENCE).ok().flatten();
        if !self.has_stopped() {
            let _ = self.trace_whole_graphs().map_err(|error| self.fail(error));
        }
        self.calls.reset();
        self.listener.paused(sys::now() - began);
        tariff
    }

    fn trace_whole_graphs(&self) -> Result<(), Error> {
        match self.graphs.tracing {
            // SAFETY: a kind is a plain number, and the callbacks for buffers are registered.
            Tracing::Whole => unsafe { self.symbols.cuptiActivityEnable(GRAPH_TRACE) },
            Tracing::Joined | Tracing::Split => Ok(()),
        }
    }

    fn measure(&self, context: ContextHandle) -> Option<Tariff> {
        let driver = cuda::driver()?;
        let _current = driver.make_current(context).ok()?;
        let _relaxed = driver.relax_capture_mode().ok()?;
        let spin = Spin::load(driver).ok()?;
        let stream = driver.create_stream().ok()?;
        let tariff = self.measure_on(driver, &spin, stream);
        driver.destroy_stream(stream);
        // Once a module is unloaded, some releases give its kernel's name to others.
        std::mem::forget(spin);
        tariff
    }

    fn measure_on(&self, driver: &Driver, spin: &Spin<'_>, stream: StreamHandle) -> Option<Tariff> {
        let launch_takes =
            || usual(|| spin.launch(stream, 0).ok(), || driver.synchronize(stream).ok());
        // The first launches are cold.
        let before = launch_takes()?.min(launch_takes()?).min(launch_takes()?);
        self.trace_whole_graphs().ok()?;
        self.gate.hold(&self.symbols).map_err(|error| self.fail(error)).ok()??;
        let on = launch_takes();
        self.gate.release();
        let (on, off) = (on?, self.gate.stop(&self.symbols, false).then(launch_takes)??);

        let attached = trivial_call();
        let with_callbacks = self.with_trivial_callback(trivial_call).ok()?;
        let call = (attached - self.bare_call).max(0);
        let callbacks = (with_callbacks - attached).max(0);
        let (record, launch) = ((on - off.max(before)).max(0), before - call - callbacks);
        Some(Tariff { call, callbacks, idle: (off.min(on) - before).max(0), record, launch })
    }
}
