//! Gives what an engine sees unasked to the timed call that did it.

use tracing::Dispatch;

use super::admission::is_collector;
use super::local::Local;
use crate::base::Nanos;
use crate::engine::{Observer, Pending, Seen, Stopped};
use crate::model::reading::Miss;
use crate::model::schema::Loss;
use crate::queue::Source;
use crate::runtime::Runtime;

impl Observer for &'static Runtime {
    fn waited(&self, time: Nanos) {
        Local::with(|local| local.waited.set(local.waited.get() + time));
    }

    fn enqueued(&self, work: Seen<'_>) {
        let in_call = Local::with(|local| {
            local.stack.with_call(|call| local.submit(call, pending(&work, local, &mut None)));
            local.stack.depth() > 0
        });
        let is_untimed = in_call != Some(true) && !work.is_captured() && !is_collector();
        if is_untimed && self.is_enabled() && self.start() {
            Local::anywhere(self, |local| {
                if !local.is_muted() {
                    let dispatch = tracing::dispatcher::get_default(Dispatch::clone);
                    match pending(&work, local, &mut None) {
                        Ok(op) => local.lane.send_op(Source::Untimed(dispatch), op),
                        Err(_) => local.lane.send_dropped(None, false, &dispatch),
                    }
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
