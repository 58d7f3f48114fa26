//! Measures the [`Tariff`], by launching an empty kernel before records are first on, and after.
//!
//! Much of CUPTI's cost begins with the first record and ends only when it is detached, so there is
//! no later chance. It is also the one moment at which the device is known to be quiet: attaching has
//! waited for it, and no work has come since.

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
/// Launches get faster for about the first thousand.
const COLD_ROUNDS: usize = 36;
const IN_A_ROW: Nanos = 32;
/// The program's thread goes on without the tariff after this long.
const PATIENCE: Duration = Duration::from_secs(2);

/// The mean time of a row of calls. The sync that follows is left out, since it may wait for another
/// process.
fn each_takes(call: impl Fn() -> Option<()>) -> Option<Nanos> {
    let began = sys::now();
    (0..IN_A_ROW).try_for_each(|_| call())?;
    Some((sys::now() - began) / IN_A_ROW)
}

impl Cupti {
    /// Must come before any work is recorded and any graph is made. `context` is one that the program
    /// has current. No CUDA call may be made in a callback, so another thread makes them.
    #[inline]
    pub(super) fn prepare(&'static self, context: Option<ContextHandle>) {
        if self.tariff.get().is_none() && self.gate.is_open() {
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
        if driver.device_count() == Ok(1) {
            self.gate.rule_out_peers();
        }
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
        let launch = |row: &mut Nanos| {
            *row = each_takes(|| spin.launch(stream, 0).ok())?;
            driver.synchronize(stream).ok()
        };
        let [mut before, mut off, mut on] = [[0; ROUNDS]; 3];
        [0; COLD_ROUNDS].iter_mut().chain(&mut before).try_for_each(launch)?;
        self.trace_whole_graphs().ok()?;
        for (on, off) in on.iter_mut().zip(&mut off) {
            self.gate.hold(&self.symbols).map_err(|error| self.fail(error)).ok()??;
            let launched = launch(on);
            self.gate.release();
            launched.filter(|()| self.gate.stop(&self.symbols, false))?;
            launch(off)?;
        }
        let [before, off, on] =
            [before, off, on].map(|mut rows| *rows.select_nth_unstable(ROUNDS / 2).1);
        let trivial =
            || (0..ROUNDS).filter_map(|_| each_takes(|| driver.current_context().map(drop))).min();
        let callbacks = (self.with_trivial_callback(trivial).ok()?? - trivial()?).max(0);
        let added = (on - before).max(0);
        let idle = (off - before).clamp(0, added);
        // The time in a call is taken between its callbacks.
        let [launch, off, on] = [before, off, on].map(|time| time - callbacks);
        Some(Tariff { callbacks, idle, record: added - idle, launch, traced: [off, on] })
    }
}
