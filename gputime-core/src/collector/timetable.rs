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
use crate::model::cost::{Costs, Mark, Part, spendable};
use crate::model::schema::WindowEvent;
use crate::runtime::Runtime;
use crate::sys::{self, unix_time};
use crate::window::{PATIENCE, Plan, SLOT, Stage};

/// A budget's first window opens with the first timed call, or else after this long.
const FIRST: Nanos = 1000 * MILLISECOND;
/// How long the cost that graphs leave is watched for, before the user is told of it.
const WATCH: Nanos = 500 * MILLISECOND;
/// The driver keeps about 80 KB each time that CUPTI is attached. So a period is at least this part of
/// the run so far, up to the longest.
const RARITY: Nanos = 200;
const LONGEST_PERIOD: Nanos = 600_000 * MILLISECOND;
const SOON: Nanos = MILLISECOND;

pub(super) struct Timetable {
    runtime: &'static Runtime,
    began: Nanos,
    /// When the budget's next window is due, and by when the earlier ones were paid off.
    next: Nanos,
    paid: Nanos,
    /// The start of the open window's last [`SLOT`], and the share of that which timing took.
    slice: Mark,
    slowdown: f64,
    is_cheap: bool,
    /// The end of the last window, and how long timing had been off by then.
    ended: Mark,
    off_for: Nanos,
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
        let (paid, slice, slowdown, is_cheap, ended, off_for, left_out, lingers) =
            Default::default();
        let (next, remains) = (sys::now() + FIRST, Remains::None);
        Self {
            runtime,
            began: sys::now(),
            next,
            paid,
            slice,
            slowdown,
            is_cheap,
            ended,
            off_for,
            left_out,
            lingers,
            remains,
        }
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
        let new = engines.meter.read().since(since);
        let attached = if engines.is_kept_by_graphs() { 0 } else { new.of(&[Part::Attached]) };
        new.of(&[Part::Calls, Part::Work]) + attached
    }

    fn wait(&mut self, plan: &mut Plan, collector: &mut Collector) -> Option<Nanos> {
        self.lingers = self.lingers && collector.reader.end_window() == Detaching::Draining;
        let due = self.tell_of_remains().or(self.lingers.then(|| sys::now() + PATIENCE));
        if self.budget().is_none() {
            return due;
        }
        let meter = &self.runtime.engines.meter;
        let Mark { time: now, costs } = meter.mark();
        if now < self.next {
            return Some(due.map_or(self.next, |due| due.min(self.next)));
        }
        let gap = (now - self.ended.time - (meter.off_for() - self.off_for)).max(1) as f64;
        self.left_out = costs.since(&self.ended.costs).of(&[Part::LeftOut]) as f64 / gap;
        let weight = 1.0 + gap / (SLOT as f64 * (1.0 - self.slowdown.min(0.9)));
        self.runtime.open_window(plan, Some(weight.round() as u32));
        // In case it could not be opened.
        self.next = now + PATIENCE;
        Some(sys::now() + SOON)
    }

    fn keep_open(&mut self, plan: &mut Plan) -> Option<Nanos> {
        let (now, opened) = (sys::now(), plan.last.as_ref()?.opened);
        if self.slice.time < opened {
            self.slice = Mark { time: opened, ..plan.readied };
        }
        if plan.demands > 0 || now < plan.demanded_until {
            // What the program asks for is not the budget's to pay.
            self.slice = self.runtime.engines.meter.mark();
            return Some(plan.demanded_until).filter(|until| *until > now);
        }
        if let Some(budget) = self.budget() {
            self.runtime.windows.is_demanded.store(false, SeqCst);
            if now < self.slice.time + SLOT {
                // An idle program is not looked at again, once a slice has been cheap.
                return (!self.is_cheap).then_some(self.slice.time + SLOT);
            }
            // While timing everything fits in the budget, there is no need to stop.
            self.slowdown = self.added(&self.slice.costs) as f64 / (now - self.slice.time) as f64;
            self.is_cheap = self.slowdown <= spendable(budget, 0.0);
            if self.is_cheap {
                self.slice = self.runtime.engines.meter.mark();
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
        let (engines, Mark { time: opened, costs: before }) = (&self.runtime.engines, plan.readied);
        let switches = || engines.meter.read().since(&before).of(&[Part::Switches]);
        let (attach, outcome) = (switches(), collector.reader.end_window());
        self.lingers = outcome == Detaching::Draining;
        if self.lingers && sys::now() < shut + PATIENCE {
            return None;
        }
        plan.stage = Stage::Shut;
        (self.ended, self.off_for) = (engines.meter.mark(), engines.meter.off_for());
        if outcome == Detaching::Kept
            && engines.is_kept_by_graphs()
            && matches!(self.remains, Remains::None)
        {
            self.remains = Remains::Since(self.ended);
        }
        if let Some(budget) = self.runtime.budget() {
            let cost = switches() + self.added(&self.slice.costs);
            let period = ((cost as f64 / spendable(budget, self.left_out)) as Nanos).max(SLOT);
            let rarity = if engines.is_kept_by_graphs() { 0 } else { (shut - self.began) / RARITY };
            let period = period.max(rarity.min(LONGEST_PERIOD));
            self.paid = self.paid.max(self.slice.time - period).saturating_add(period);
            // The first has had no wait to be credited.
            if plan.last.as_ref().is_some_and(|window| window.serial == 1) {
                self.paid = self.slice.time.saturating_add(period / 2);
            }
            self.next = self.paid.max(shut + SLOT).saturating_add(fastrand::i64(0..period));
        }
        Some(WindowEvent {
            start_ns: unix_time(opened),
            end_ns: unix_time(shut),
            attach_ns: unsigned(attach),
            budget: self.budget().is_some(),
            ends_timing: !self.runtime.is_switched_on(),
            detach_ns: unsigned(switches() - attach),
        })
    }

    /// Returns when to try again.
    fn tell_of_remains(&mut self) -> Option<Nanos> {
        let (Remains::Since(Mark { time: since, costs: before }), Mark { time: now, costs }) =
            (self.remains, self.runtime.engines.meter.mark())
        else {
            return None;
        };
        if now < since + WATCH {
            return Some(since + WATCH);
        }
        let cost = unsigned(costs.since(&before).of(&[Part::Attached, Part::Off]));
        self.remains = Remains::Told;
        warn(format_args!(
            "this program uses graphs, and detaching CUPTI would then fault the device. Its records \
             go off between windows once no thread is launching, but it still slows each launch and \
             replay: by up to {} of the time since the last window. GPUTIME_ENGINE=events, with \
             `stream =` round each replay, has no such cost",
            percent(cost, unsigned(now - since))
        ));
        None
    }
}
