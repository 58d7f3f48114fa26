//! Closes windows, and opens those of a budget.
//!
//! What a window cost, with its pauses, is paid off at the rate that the budget allows. The next opens
//! at a random moment of as long a stretch again, and the wait for it is credited.
//!
//! ```text
//! |#|------ paid off ------|---- somewhere here ----|
//!                                 |#|--- paid off ---|---- somewhere here ----|
//! ```

use std::sync::atomic::Ordering::SeqCst;

use super::pass::Collector;
use crate::base::units::percent;
use crate::base::{MILLISECOND, Nanos, unsigned, warn};
use crate::engine::Detaching;
use crate::model::cost::{Costs, Part, spendable};
use crate::model::schema::WindowEvent;
use crate::runtime::Runtime;
use crate::sys::{self, unix_time};
use crate::window::{PATIENCE, Plan, SLOT, Stage};

/// A budget's first window opens with the first timed call, or else after this long.
const FIRST: Nanos = 1000 * MILLISECOND;
/// How long the cost that graphs leave is watched for, before the user is told of it.
const WATCH: Nanos = 500 * MILLISECOND;
const SOON: Nanos = MILLISECOND;
/// What the program has paid for the calls that were timed.
const TIMING: [Part; 3] = [Part::Calls, Part::Work, Part::Attached];

/// A moment, and what timing had cost by then.
type Mark = (Nanos, Costs);

pub(super) struct Timetable {
    runtime: &'static Runtime,
    /// When the budget's next window is due, and by when the earlier ones were paid off.
    next: Nanos,
    paid: Nanos,
    /// The start of the open window's last [`SLOT`], and the share of that which timing took.
    slice: Mark,
    slowdown: f64,
    /// The end of the last window, and how long timing had been off by then.
    ended: (Mark, Nanos),
    /// The share of the last gap that passing over its calls took.
    left_out: f64,
    /// The engine has yet to leave, long after its window.
    lingers: bool,
    remains: Remains,
}

/// The cost that stays because of graphs.
#[derive(Clone, Copy)]
enum Remains {
    None,
    Since(Mark),
    Told,
}

impl Timetable {
    pub(super) fn new(runtime: &'static Runtime) -> Self {
        let (paid, slice, slowdown, ended, left_out, lingers) = Default::default();
        let (next, remains) = (sys::now() + FIRST, Remains::None);
        Self { runtime, next, paid, slice, slowdown, ended, left_out, lingers, remains }
    }

    /// Does what is due, and returns when more will be even if the program is idle.
    pub(super) fn step(&mut self, collector: &mut Collector) -> Option<Nanos> {
        let runtime = self.runtime;
        if runtime.budget().is_some()
            && runtime.is_switched_on()
            && !runtime.is_settled.load(SeqCst)
        {
            if sys::now() < self.next {
                return Some(self.next);
            }
            runtime.settle();
        }
        // Another thread is attaching.
        let Ok(mut plan) = runtime.windows.plan.try_lock() else {
            return Some(sys::now() + SOON);
        };
        let mut ended = None;
        let due = match plan.stage {
            Stage::Shut => self.wait(&mut plan, collector),
            Stage::Open => self.keep_open(&mut plan),
            Stage::Closing(until) => {
                if runtime.windows.shut(sys::now() >= until) {
                    plan.stage = Stage::Leaving(sys::now());
                    runtime.tell_meter();
                }
                Some(sys::now() + SOON)
            }
            Stage::Leaving(shut) => {
                ended = self.leave(&mut plan, shut, collector);
                Some(sys::now() + SOON)
            }
        };
        // A subscriber may ask for a window.
        drop(plan);
        ended.inspect(|window| collector.emitter.window(window));
        due
    }

    fn mark(&self) -> Mark {
        (sys::now(), self.runtime.engines.meter.read())
    }

    /// The budget, if windows hold it and timing is on.
    fn budget(&self) -> Option<f64> {
        let Runtime { engines, .. } = self.runtime;
        self.runtime
            .budget()
            .filter(|_| engines.times_in_windows() && self.runtime.is_switched_on())
    }

    /// Those parts of the cost that a window adds.
    fn added(&self, since: &Costs) -> Nanos {
        let engines = &self.runtime.engines;
        let parts = if engines.is_kept_by_graphs() { &TIMING[..2] } else { &TIMING };
        engines.meter.read().since(since).of(parts)
    }

    fn wait(&mut self, plan: &mut Plan, collector: &mut Collector) -> Option<Nanos> {
        self.lingers = self.lingers && collector.reader.end_window() == Detaching::Draining;
        let due = self.tell_of_remains().or(self.lingers.then(|| sys::now() + PATIENCE));
        if self.budget().is_none() {
            return due;
        }
        let ((now, costs), ((ended, before), off_for)) = (self.mark(), self.ended);
        if now < self.next {
            return Some(due.map_or(self.next, |due| due.min(self.next)));
        }
        let gap = (now - ended - (self.runtime.engines.meter.off_for() - off_for)).max(1) as f64;
        self.left_out = costs.since(&before).of(&[Part::LeftOut]) as f64 / gap;
        let weight = 1.0 + gap / (SLOT as f64 * (1.0 - self.slowdown.min(0.9)));
        self.runtime.open_window(plan, Some(weight.round() as u32));
        // In case it could not be opened.
        self.next = now + PATIENCE;
        Some(sys::now() + SOON)
    }

    fn keep_open(&mut self, plan: &mut Plan) -> Option<Nanos> {
        let (now, opened) = (sys::now(), plan.last.as_ref()?.opened);
        if self.slice.0 < opened {
            self.slice = (opened, plan.readied.1);
        }
        if plan.demands > 0 || now < plan.demanded_until {
            return Some(plan.demanded_until).filter(|until| *until > now);
        }
        if let Some(budget) = self.budget() {
            self.runtime.windows.is_demanded.store(false, SeqCst);
            if now < self.slice.0 + SLOT {
                return (self.slice.0 == opened).then_some(opened + SLOT);
            }
            // While timing everything fits in the budget, there is no need to stop.
            self.slowdown = self.added(&self.slice.1) as f64 / (now - self.slice.0) as f64;
            if self.slowdown <= spendable(budget, 0.0) {
                self.slice = self.mark();
                return None;
            }
        }
        self.runtime.windows.close();
        plan.stage = Stage::Closing(now + PATIENCE);
        Some(now)
    }

    fn leave(
        &mut self,
        plan: &mut Plan,
        shut: Nanos,
        collector: &mut Collector,
    ) -> Option<WindowEvent> {
        let (engines, (opened, before)) = (&self.runtime.engines, plan.readied);
        let switches = || engines.meter.read().since(&before).of(&[Part::Switches]);
        let (attach, outcome) = (switches(), collector.reader.end_window());
        self.lingers = outcome == Detaching::Draining;
        if self.lingers && sys::now() < shut + PATIENCE {
            return None;
        }
        plan.stage = Stage::Shut;
        self.ended = (self.mark(), engines.meter.off_for());
        if outcome == Detaching::Kept && matches!(self.remains, Remains::None) {
            self.remains = Remains::Since(self.mark());
        }
        if let Some(budget) = self.runtime.budget() {
            let cost = switches() + self.added(&self.slice.1);
            let period = ((cost as f64 / spendable(budget, self.left_out)) as Nanos).max(SLOT);
            self.paid = self.paid.max(self.slice.0 - period).saturating_add(period);
            // The first has had no wait to be credited.
            if plan.last.as_ref().is_some_and(|window| window.serial == 1) {
                self.paid = self.slice.0.saturating_add(period / 2);
            }
            self.next = self.paid.max(shut + SLOT).saturating_add(fastrand::i64(0..period));
        }
        Some(WindowEvent {
            start_ns: unix_time(opened),
            end_ns: unix_time(shut),
            attach_ns: unsigned(attach),
            detach_ns: unsigned(switches() - attach),
        })
    }

    /// Returns when to try again.
    fn tell_of_remains(&mut self) -> Option<Nanos> {
        let (Remains::Since((since, before)), (now, costs)) = (self.remains, self.mark()) else {
            return None;
        };
        if now < since + WATCH {
            return Some(since + WATCH);
        }
        let cost = unsigned(costs.since(&before).of(&[Part::Attached, Part::Off]));
        self.remains = Remains::Told;
        warn(format_args!(
            "this program uses graphs, and detaching CUPTI would then fault the device. Its records \
             are off between windows, but it still slows each launch and replay: by up to {} of the time \
             since the last window. GPUTIME_ENGINE=events, with `stream =` round each replay, has \
             no such cost",
            percent(cost, unsigned(now - since))
        ));
        None
    }
}
