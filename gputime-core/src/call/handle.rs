//! Carries a call to other threads.

use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use tracing::Span;

use super::admission;
use super::frame::{Frame, State};
use super::local::Local;
use crate::base::lock;
use crate::model::schema::Loss;
use crate::queue::{CallRecord, Owner, Tally};
use crate::runtime::Runtime;
use crate::sys;

/// Lets other threads do GPU work for a timed call.
///
/// Their operations become the call's own, and the timed functions that they call become its
/// callees. Their `host` and `wait` time is not added to the call's. The call is reported once it
/// has returned and every clone of its handle has been dropped.
#[derive(Clone)]
pub struct CallHandle(Option<Arc<Carried>>);

struct Carried {
    runtime: &'static Runtime,
    span: Span,
    /// What each visitor's frame starts as. If it is timed, its record gathers their tallies.
    state: Mutex<State>,
}

impl CallHandle {
    /// A handle to the innermost timed call of this thread or task. Without one it does nothing.
    pub fn current() -> Self {
        let carried = Local::with(|local| {
            let active = local.stack.depth();
            local.stack.with_top(|frame| Carried::new(frame, active, local))
        });
        Self(carried.flatten().map(Arc::new))
    }

    /// Runs `work` on this thread as a part of the call, inside the call's span.
    pub fn in_scope<T>(&self, work: impl FnOnce() -> T) -> T {
        let _visit = self.0.as_deref().filter(|_| !sys::is_forked_child()).and_then(Visit::begin);
        work()
    }
}

impl fmt::Debug for CallHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("CallHandle").field(&self.0.as_ref().map(|carried| &carried.span)).finish()
    }
}

impl Carried {
    fn new(frame: &mut Frame, active: usize, Local { runtime, lane, .. }: &Local) -> Self {
        let state = match &mut frame.state {
            State::Timed(record) if !lane.has_room_for_call(active) => {
                record.tally.losses.add(Loss::Backlog, 1);
                State::Dropped(record.owner.path)
            }
            State::Timed(record) => {
                lane.pay_for_call();
                record.tally.children += 1;
                let owner = Owner { node: lane.new_id(), ..record.owner.clone() };
                State::Timed(CallRecord::new(owner, Some(&record.owner), record.sight))
            }
            State::Dropped(path) => State::Dropped(path),
            State::New | State::Skipped(_) => State::Skipped(None),
        };
        Self { runtime, span: frame.span.clone(), state: Mutex::new(state) }
    }

    fn count(&self, change: impl FnOnce(&mut Tally)) {
        if let State::Timed(record) = &mut *lock(&self.state) {
            change(&mut record.tally);
        }
    }
}

impl Drop for Carried {
    fn drop(&mut self) {
        if let State::Timed(record) = self.state.get_mut().unwrap_or_else(PoisonError::into_inner) {
            // This may be the last hold on the span, and this thread may have another subscriber.
            Local::anywhere(self.runtime, |local| local.lane.send_call(record, &mut self.span));
        }
    }
}

/// One thread's stay in the call.
struct Visit<'a> {
    carried: &'a Carried,
    frame: u64,
}

impl<'a> Visit<'a> {
    fn begin(carried: &'a Carried) -> Option<Self> {
        if !admission::is_admitted(carried.runtime) {
            carried.count(|tally| tally.losses.add(Loss::Backlog, 1));
            return None;
        }
        let mut frame = Frame::new(carried.runtime, None, carried.span.clone());
        frame.state = lock(&carried.state).clone();
        if let Some(record) = frame.record() {
            record.tally = Tally::default();
        }
        Local::with(|local| {
            frame.id = local.lane.new_id();
            let visit = Self { carried, frame: frame.id };
            local.push(frame);
            visit
        })
    }
}

impl Drop for Visit<'_> {
    fn drop(&mut self) {
        Local::with(|local| {
            if let Some(mut frame) = local.remove(self.frame) {
                if let Some(record) = frame.record() {
                    self.carried.count(|tally| tally.extend(&record.tally));
                }
                frame.recycle(local);
            }
        });
    }
}
