//! Measures the [`Tariff`], by launching an empty kernel before records are first on, and after.
//!
//! Much of CUPTI's cost begins with the first record and ends only when it is detached, so there is
//! no later chance. It is also the one moment at which the device is known to be quiet: attaching has
//! waited for it, and no work has come since.

use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use super::api::Error;
use super::calls::SELDOM;
use super::graphs::Tracing;
use super::records::GRAPH_TRACE;
use super::session::{Cupti, OWN, Own};
use super::tariff::Tariff;
use crate::base::{Nanos, lock};
use crate::cuda::{self, ContextHandle, Driver, Spin, StreamHandle};
use crate::sys;

/// Each has a row with records on and one with them off. Twice as many rows come before any record.
const ROUNDS: usize = 24;
const IN_A_ROW: usize = 32;
/// The program's thread goes on without the tariff after this long.
const PATIENCE: Duration = Duration::from_secs(2);

/// The time of each of some calls. The sync that follows is left out, since it may wait for another
/// process.
type Row = [Nanos; IN_A_ROW];

fn row_of(call: impl Fn() -> Option<()>) -> Option<Row> {
    let (mut row, mut last) = ([0; IN_A_ROW], sys::now());
    for took in &mut row {
        call()?;
        let began = std::mem::replace(&mut last, sys::now());
        *took = last - began;
    }
    Some(row)
}

fn mean(row: &Row) -> Nanos {
    row.iter().sum::<Nanos>() / IN_A_ROW as Nanos
}

/// What a launch takes, and what CUPTI adds to it while idle, and then for a record.
///
/// The rows from `before` cannot take turns with the others, the first thousand launches are slower, and
/// a busy neighbour slows any spell. So they are compared by their quickest launches. Records cost some
/// launches more than others, so those go by whole rows, each against its neighbour.
fn parts(before: &[Row], rounds: &[[Row; 2]]) -> [Nanos; 3] {
    let one_in = |parts: usize, mut times: Vec<Nanos>| {
        let place = times.len() / parts;
        *times.select_nth_unstable(place).1
    };
    let launch = one_in(20, before.concat());
    let off = one_in(20, rounds.iter().flat_map(|[_, off]| *off).collect());
    let record = one_in(2, rounds.iter().map(|[on, off]| mean(on) - mean(off)).collect());
    [launch, (off - launch).max(0), record.max(0)]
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
        let launches = || {
            let row = row_of(|| spin.launch(stream, 0).ok())?;
            driver.synchronize(stream).ok().map(|()| row)
        };
        let round = |_| {
            self.gate.hold(&self.symbols).map_err(|error| self.fail(error)).ok()??;
            let on = launches();
            self.gate.release();
            Some([on.filter(|_| self.gate.stop(&self.symbols, false))?, launches()?])
        };
        let before: Vec<_> = (0..2 * ROUNDS).map(|_| launches()).collect::<Option<_>>()?;
        self.trace_whole_graphs().ok()?;
        let rounds: Vec<_> = (0..ROUNDS).map(round).collect::<Option<_>>()?;
        let [launch, idle, record] = parts(&before, &rounds);
        let trivial = || {
            let row = |_| row_of(|| driver.do_little().ok());
            (0..ROUNDS).filter_map(row).map(|row| mean(&row)).min()
        };
        let callbacks = (self.with_trivial_callback(SELDOM, trivial).ok()?? - trivial()?).max(0);
        // The time in a call is taken between its callbacks.
        let launch = launch - callbacks;
        Some(Tariff { callbacks, idle, record, launch })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_spell_changes_nothing_wherever_it_falls() {
        // One launch in four pays for the records of all four.
        let recorded = |place| if place % 4 == 0 { 5000 } else { 3400 };
        let row = |number: usize| match number.checked_sub(2 * ROUNDS) {
            None => [3000; IN_A_ROW],
            Some(later) if later % 2 == 0 => std::array::from_fn(recorded),
            Some(_) => [3400; IN_A_ROW],
        };
        for start in 0..4 * ROUNDS {
            let pace = |number| if (start..start + 20).contains(&number) { 2 } else { 1 };
            let rows: Vec<_> =
                (0..4 * ROUNDS).map(|number| row(number).map(|took| took * pace(number))).collect();
            let (before, later) = rows.split_at(2 * ROUNDS);
            assert_eq!(parts(before, later.as_chunks().0), [3000, 400, 400], "from row {start}");
        }
    }
}
