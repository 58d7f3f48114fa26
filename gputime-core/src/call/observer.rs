//! Gives what an engine sees unasked to the timed call that did it.

use std::sync::atomic::Ordering::Relaxed;

use tracing::Dispatch;

use super::admission::is_collector;
use super::local::Local;
use crate::base::Nanos;
use crate::base::capped::OTHER;
use crate::engine::{Observer, Pending, Seen, Stopped};
use crate::model::reading::Miss;
use crate::model::schema::Loss;
use crate::queue::{Host, Source};
use crate::runtime::Runtime;
use crate::sys;

impl Observer for &'static Runtime {
    fn waited(&self, time: Nanos) {
        Local::with(|local| local.waited.set(local.waited.get() + time));
    }

    fn enqueued(&self, work: Seen<'_>) {
        let in_call = Local::with(|local| {
            local.expect_work();
            local.stack.with(|frames| frames.last_mut()?.host().map(|host| local.give(&work, host)))
        });
        if in_call.flatten().is_none() && !is_collector() && self.is_enabled() && self.start() {
            Local::anywhere(self, |local| {
                if local.is_untimed.get() {
                    return;
                }
                let is_adopted = self.adopts.load(Relaxed)
                    && self.hall.only_call(|host| local.give(&work, host)).is_some();
                if !is_adopted && !work.is_captured() {
                    local.send_untimed(&work);
                }
            });
        }
    }

    fn wake(&self) {
        if self.start() {
            self.queue.signals.wake();
        }
    }

    fn limit(&self) -> usize {
        self.queue.ops.limit() as usize
    }
}

impl Local {
    fn give(&self, work: &Seen<'_>, host: Host<'_>) {
        if let Host::Timed(owner, tally) = host {
            if let Some(trail) = &owner.trail {
                work.set_captor(trail);
            }
            self.submit_for(owner, tally, pending(work, self, &mut None));
        }
    }

    fn send_untimed(&self, work: &Seen<'_>) {
        let dispatch = tracing::dispatcher::get_default(Dispatch::clone);
        let name = self.name.get_or_init(|| {
            let name = sys::thread_name().unwrap_or_default();
            self.runtime.thread_names.get(&name).unwrap_or(OTHER)
        });
        match pending(work, self, &mut None) {
            Ok(op) => self.lane.send_op(Source::Untimed(dispatch, name), op),
            Err(_) => self.lane.send_dropped(None, false, &dispatch),
        }
    }
}

fn pending<'a>(work: &Seen<'_>, local: &Local, place: &'a mut Option<Pending>) -> Stopped<'a> {
    if work.is_captured() {
        Err(Miss::Captured)
    } else if local.lane.has_room_for_op() {
        *place = Some(work.pending(&local.engine));
        Ok(place)
    } else {
        Err(Miss::Lost(Loss::Backlog))
    }
}
