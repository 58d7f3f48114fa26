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
use crate::cuda::{self, ContextHandle, Driver, EventHandle, Spin, StreamHandle};
use crate::sys;

/// Each has a stretch with records on and one with them off. Twice as many come before any record.
const ROUNDS: usize = 24;
const IN_A_ROW: usize = 32;
/// The program's thread goes on without the tariff after this long.
const PATIENCE: Duration = Duration::from_secs(2);
/// Of all the pairs of stretches from before and after the first record, one in this many is used.
const ALIKE: usize = 8;

/// The time of each of some calls. The sync that follows is left out, since it may wait for another
/// process.
type Row = [Nanos; IN_A_ROW];

/// The calls take turns, and each has a row.
fn rows_of<const N: usize>(calls: [&dyn Fn() -> Option<()>; N]) -> Option<[Row; N]> {
    let (mut rows, mut last) = ([[0; IN_A_ROW]; N], sys::now());
    for place in 0..IN_A_ROW {
        for (call, row) in calls.iter().zip(&mut rows) {
            call()?;
            let began = std::mem::replace(&mut last, sys::now());
            row[place] = last - began;
        }
    }
    Some(rows)
}

fn mean(row: &Row) -> Nanos {
    row.iter().sum::<Nanos>() / IN_A_ROW as Nanos
}

fn quickest(row: &Row) -> f64 {
    row.iter().min().map_or(1, |&took| took.max(1)) as f64
}

/// The time that one in `parts` is below.
fn one_in(parts: usize, times: impl Iterator<Item = Nanos>) -> Nanos {
    let mut times: Vec<_> = times.collect();
    let place = times.len() / parts;
    *times.select_nth_unstable(place).1
}

/// Launches, each followed by the recording of an event. That takes a like way through the driver, but
/// CUPTI adds nothing to it, so it shows the host's speed. A busy neighbour can halve that at any moment.
#[derive(Clone, Copy)]
struct Stretch {
    launches: Row,
    events: Row,
}

/// What a launch takes, and what CUPTI adds to it while idle, and then for a record.
///
/// The stretches from `before` cannot take turns with the others. So they are compared with those at the
/// most alike speed, and scaled by what difference is left. That errs if the speed jumps just at the first
/// record, for the part of a launch that waits for the device does not scale. Records cost some launches
/// more than others, so those go by whole rows, each against its neighbour.
fn parts(before: &[Stretch], rounds: &[[Stretch; 2]]) -> [Nanos; 3] {
    let launch = one_in(20, before.iter().flat_map(|it| it.launches));
    let compare = |earlier: &Stretch, later: &Stretch| {
        let pace = quickest(&later.events) / quickest(&earlier.events);
        let growth = quickest(&later.launches) / quickest(&earlier.launches) / pace;
        (pace.ln().abs(), (launch as f64 * (growth - 1.0)).round() as Nanos)
    };
    let mut pairs: Vec<_> =
        rounds.iter().flat_map(|[_, off]| before.iter().map(|it| compare(it, off))).collect();
    pairs.sort_by(|one, other| one.0.total_cmp(&other.0));
    let idle = one_in(2, pairs[..pairs.len() / ALIKE].iter().map(|&(_, added)| added));
    let record = one_in(2, rounds.iter().map(|[on, off]| mean(&on.launches) - mean(&off.launches)));
    [launch, idle.max(0), record.max(0)]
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
        let tariff = driver.create_event().ok().and_then(|event| {
            let tariff = self.measure_on(driver, &spin, stream, &event);
            driver.destroy_event(event);
            tariff
        });
        driver.destroy_stream(stream);
        // Once a module is unloaded, some releases give its kernel's name to others.
        std::mem::forget(spin);
        tariff
    }

    fn measure_on(
        &self,
        driver: &Driver,
        spin: &Spin<'_>,
        stream: StreamHandle,
        event: &EventHandle,
    ) -> Option<Tariff> {
        let launches = || {
            let [launches, events] =
                rows_of([&|| spin.launch(stream, 0).ok(), &|| driver.record(event, stream).ok()])?;
            driver.synchronize(stream).ok().map(|()| Stretch { launches, events })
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
            let row = |_| rows_of([&|| driver.do_little().ok()]);
            (0..ROUNDS).filter_map(row).map(|[row]| mean(&row)).min()
        };
        let callbacks = (self.with_trivial_callback(SELDOM, trivial).ok()?? - trivial()?).max(0);
        // The time in a call is taken between its callbacks.
        let launch = launch - callbacks;
        Some(Tariff { callbacks, idle, record, launch })
    }
}

#[cfg(test)]
mod tests {
    use std::ops::Range;

    use super::*;

    /// On a host that is twice as slow for the stretches of `spell`. `fixed` is the part of a launch
    /// that waits for the device, and so takes no longer then.
    fn parts_with(spell: Range<usize>, fixed: Nanos) -> [Nanos; 3] {
        // One launch in four pays for the records of all four.
        let recorded = |place| if place % 4 == 0 { 5000 } else { 3400 };
        let row = |number: usize| match number.checked_sub(2 * ROUNDS) {
            None => [3000; IN_A_ROW],
            Some(later) if later % 2 == 0 => std::array::from_fn(recorded),
            Some(_) => [3400; IN_A_ROW],
        };
        let stretch = |number| {
            let pace = if spell.contains(&number) { 2 } else { 1 };
            let launches = row(number).map(|took| (took - fixed) * pace + fixed);
            Stretch { launches, events: [1000 * pace; IN_A_ROW] }
        };
        let stretches: Vec<_> = (0..4 * ROUNDS).map(stretch).collect();
        let (before, later) = stretches.split_at(2 * ROUNDS);
        parts(before, later.as_chunks().0)
    }

    #[test]
    fn a_short_slow_spell_changes_nothing_wherever_it_falls() {
        for start in 0..4 * ROUNDS {
            assert_eq!(parts_with(start..start + 20, 1000), [3000, 400, 400], "from {start}");
        }
    }

    #[test]
    fn a_spell_of_any_length_that_slows_whole_launches_leaves_cuptis_idle_share() {
        for edge in 0..4 * ROUNDS {
            for spell in [0..edge, edge..4 * ROUNDS] {
                let [launch, idle, _] = parts_with(spell.clone(), 0);
                assert_eq!(idle * 3000, launch * 400, "{spell:?}");
            }
        }
    }

    #[test]
    fn stretches_at_one_speed_count_for_more_than_the_many_that_must_be_scaled() {
        let [launch, idle, _] = parts_with(2 * ROUNDS + 8..4 * ROUNDS, 1000);
        assert_eq!([launch, idle], [3000, 400]);
    }
}
