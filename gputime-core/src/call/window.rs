//! Starts the engine, and opens windows. The collector closes them.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use crate::base::{Nanos, lock};
use crate::model::cost::Mark;
use crate::model::sight::Sight;
use crate::runtime::Runtime;
use crate::sys;
use crate::window::{NEVER, Plan, SLOT, Stage, Window};

/// Keeps a window open until it is dropped.
pub(crate) struct Demand(&'static Runtime);

impl Drop for Demand {
    fn drop(&mut self) {
        lock(&self.0.windows.plan).demands -= 1;
        self.0.queue.signals.nudge();
    }
}

impl Runtime {
    /// Starts the chosen engine, the first time. That may wait for the device, so earlier is better.
    #[inline]
    pub(crate) fn settle(&'static self) {
        if !self.is_settled.load(SeqCst) && self.is_switched_on() {
            self.settle_now();
        }
    }

    #[cold]
    fn settle_now(&'static self) {
        let mut plan = lock(&self.windows.plan);
        if !self.is_settled.load(SeqCst) {
            let before = self.engines.meter.read();
            self.engines.settle(self);
            // A budget's first window takes in the start, and stands only for itself.
            if self.engines.times_in_windows() && self.open_window(&mut plan, None).is_some() {
                plan.readied.costs = before;
            }
            self.is_settled.store(true, SeqCst);
        }
    }

    /// Times everything for `length` from now, and for as long as the result lives.
    pub(crate) fn demand_window(&'static self, length: Nanos) -> Option<Demand> {
        self.start().then_some(())?;
        self.settle();
        let mut plan = lock(&self.windows.plan);
        self.open_window(&mut plan, None)?;
        plan.demanded_until = plan.demanded_until.max(sys::now().saturating_add(length));
        plan.demands += 1;
        self.windows.is_demanded.store(true, SeqCst);
        self.tell_meter();
        Some(Demand(self))
    }

    /// Makes sure that a window is open. A budget draws one at a random time, and gives the weight of
    /// the untimed work in it.
    pub(crate) fn open_window(&'static self, plan: &mut Plan, drawn: Option<u32>) -> Option<()> {
        if matches!(plan.stage, Stage::Shut | Stage::Leaving(_)) {
            let before = self.engines.meter.read();
            let (sight, opened) = (self.engines.begin_window(self)?, sys::now());
            let serial = plan
                .last
                .as_ref()
                .and_then(|last| Some(last.serial + 1).filter(|next| *next < NEVER));
            plan.last = Some(Arc::new(Window {
                serial: serial.unwrap_or(1),
                sight,
                is_fleeting: !self.engines.sees_all_always()
                    && (sight.sees_all || !self.is_switched_on()),
                opened,
                drawn_until: opened + drawn.map_or(0, |_| SLOT),
                untimed_weight: drawn.unwrap_or(1),
            }));
            if plan.stage == Stage::Shut {
                plan.readied = Mark { time: opened, costs: before };
            }
        }
        self.windows.open(plan.last.as_ref()?);
        plan.stage = Stage::Open;
        Some(())
    }

    /// What the engine can see that would time a call which began now.
    pub(crate) fn sight(&self) -> &'static Sight {
        self.windows.hold().map_or_else(|| self.engines.sight(), |window| window.sight)
    }
}
