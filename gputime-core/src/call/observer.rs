//! Gives what an engine sees unasked to the timed call that did it.

use std::sync::atomic::Ordering::Relaxed;

use tracing::Dispatch;

use super::admission::is_collector;
use super::job;
use super::local::Local;
use crate::base::Nanos;
use crate::base::capped::OTHER;
use crate::engine::{Observer, Pending, Seen, Stopped};
use crate::model::allocation::MemoryNews;
use crate::model::driver_time::DriverTime;
use crate::model::reading::Miss;
use crate::model::schema::Loss;
use crate::queue::{CallRecord, Host, Source};
use crate::runtime::Runtime;
use crate::sys;

impl Observer for &'static Runtime {
    fn waited(&self, time: Nanos) {
        Local::with(|local| local.waited.set(local.waited.get() + time));
    }

    #[inline(always)]
    fn spent(&self, time: DriverTime) {
        Local::with(|local| local.in_driver.set(local.in_driver.get() + time));
    }

    fn memory(&self, news: MemoryNews) {
        self.note_memory(news);
        self.wake();
    }

    #[inline(always)]
    fn wants(&self) -> bool {
        self.with_plain_call(|_, _| Some(())).is_some() || self.is_wanted_otherwise()
    }

    #[inline(always)]
    fn takes(&self, work: Seen<'_>) -> bool {
        let sent = self.with_plain_call(
            #[inline(always)]
            |local, CallRecord { owner, tally, .. }| {
                let stub = work.stub(&local.engine).filter(|_| local.lane.has_room_for_op())?;
                local.lane.send_stub(owner, stub);
                tally.children += 1;
                Some(())
            },
        );
        sent.is_some()
    }

    fn enqueued(&self, work: Seen<'_>) {
        let in_call = Local::with(|local| {
            local.expect_work();
            local.stack.with(|frames| {
                let host = frames.last_mut()?.host().filter(|host| !self.has_left(host));
                host.map(|host| local.give(&work, host))
            })
        });
        if in_call.flatten().is_none() && !is_collector() && self.is_enabled() && self.start() {
            Local::anywhere(self, |local| {
                if local.is_untimed.get() {
                    return;
                }
                let adopt =
                    |host: Host<'_>| (!self.has_left(&host)).then(|| local.give(&work, host));
                let is_adopted =
                    self.adopts.load(Relaxed) && self.hall.only_call(adopt).flatten().is_some();
                if let Some(weight) =
                    self.untimed_weight().filter(|_| !is_adopted && !work.is_captured())
                {
                    local.send_untimed(&work, weight);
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

impl Runtime {
    /// Works on the innermost call, if it is timed and takes the thread's work as it stands. That is
    /// so for nearly all work.
    #[inline(always)]
    fn with_plain_call(
        &self,
        work: impl FnOnce(&Local, &mut CallRecord) -> Option<()>,
    ) -> Option<()> {
        Local::with(
            #[inline(always)]
            |local| {
                local.stack.with(
                    #[inline(always)]
                    |frames| {
                        let call = frames.last_mut()?.record()?;
                        let is_plain = call.owner.sight.sees_all
                            && !self.is_cut(&call.owner)
                            && !job::is_unsettled();
                        if is_plain { work(local, call) } else { None }
                    },
                )
            },
        )?
    }

    #[cold]
    fn is_wanted_otherwise(&self) -> bool {
        let is_in_call = Local::with(|local| {
            local.stack.with(|frames| {
                let top = frames.last_mut()?;
                local.give_up_if_long(top);
                top.host().filter(|host| !self.has_left(host)).map(drop)
            })
        });
        let may_be_claimed = || self.adopts.load(Relaxed) || job::is_unsettled();
        match is_in_call.flatten() {
            Some(()) => job::is_unsettled(),
            None if is_collector() => false,
            None => self.untimed_weight().is_some() || may_be_claimed() && self.is_timing(),
        }
    }

    /// Whether some thread may be in a call that is being timed.
    fn is_timing(&self) -> bool {
        self.is_enabled() && (self.engines.sees_all_always() || !self.windows.is_shut())
    }
}

impl Local {
    fn give(&self, work: &Seen<'_>, host: Host<'_>) {
        // The hooks time the work of a call that began under the other engine.
        if let Host::Timed(owner, tally) = host
            && owner.sight.sees_all
        {
            if let Some(trail) = &owner.trail {
                work.set_captor(trail);
            }
            self.submit_for(owner, tally, pending(work, self, &mut None));
        }
    }

    fn send_untimed(&self, work: &Seen<'_>, weight: u32) {
        let dispatch = tracing::dispatcher::get_default(Dispatch::clone);
        let name = self.name.get_or_init(|| {
            let name = sys::thread_name().unwrap_or_default();
            self.runtime.thread_names.get(&name).unwrap_or(OTHER)
        });
        match pending(work, self, &mut None) {
            Ok(op) => self.lane.send_op(Source::Untimed(dispatch, name, weight), op),
            Err(_) => self.lane.send_dropped(None, false, false, &dispatch),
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
