//! Carries a call to other threads.

use std::fmt;
use std::marker::PhantomData;
use std::sync::{Arc, Mutex, PoisonError};

use super::admission;
use super::frame::{Frame, State};
use super::local::Local;
use crate::base::lock;
use crate::model::schema::Loss;
use crate::queue::{HeldSpan, Tally};
use crate::runtime::Runtime;
use crate::sys;
use crate::window::Window;

/// Lets other threads do GPU work for a timed call.
///
/// Their operations become the call's own, and the timed functions that they call become its
/// callees. Their `host` and `wait` time is not added to the call's. The call is reported once it
/// has returned and every clone of its handle has been dropped.
#[derive(Clone)]
pub struct CallHandle(Option<Arc<Carried>>);

struct Carried {
    runtime: &'static Runtime,
    span: HeldSpan,
    /// What each visitor's frame starts as. If it is timed, its record gathers their tallies.
    state: Mutex<State>,
    _hold: Option<Arc<Window>>,
}

impl CallHandle {
    /// A handle to the innermost timed call of this thread or task. Without one it does nothing.
    pub fn current() -> Self {
        let carried = Local::with(|local| {
            local.expect_work();
            let active = local.stack.depth();
            local.stack.with(|frames| {
                let frame = frames.last_mut()?;
                let state = Mutex::new(local.visit_to(frame.host()?, active));
                let _hold = frame
                    .record()
                    .and_then(|call| local.runtime.windows.hold_again(call.owner.window));
                Some(Carried { runtime: local.runtime, span: frame.span.clone(), state, _hold })
            })
        });
        Self(carried.flatten().map(Arc::new))
    }

    /// Runs `work` on this thread as a part of the call, inside the call's span.
    pub fn in_scope<T>(&self, work: impl FnOnce() -> T) -> T {
        let _visit = self.enter();
        work()
    }

    /// As [`in_scope`](Self::in_scope), until the guard is dropped.
    pub fn enter(&self) -> HandleGuard<'_> {
        let carried = self.0.as_deref().filter(|_| !sys::is_forked_child());
        HandleGuard { visit: carried.and_then(Visit::begin), not_send: PhantomData }
    }
}

/// Its thread works for a call until it is dropped. Made by [`CallHandle::enter`].
///
/// In a function without the attribute, do not hold it across `.await`.
#[must_use = "the thread leaves the call when the guard is dropped: bind it with `let _call = ..`"]
pub struct HandleGuard<'a> {
    visit: Option<Visit<'a>>,
    not_send: PhantomData<*const ()>,
}

impl fmt::Debug for HandleGuard<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HandleGuard").field("id", &self.visit.as_ref().map(|it| it.frame)).finish()
    }
}

impl fmt::Debug for CallHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("CallHandle").field(&self.0.as_ref().map(|carried| &carried.span)).finish()
    }
}

impl Carried {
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
            Local::anywhere(self.runtime, |local| {
                local.lane.send_call(record, &Default::default(), &mut self.span)
            });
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
        let frame = Frame::new(carried.runtime, None, carried.span.clone());
        let mut state = lock(&carried.state).clone();
        if let State::Timed(record) = &mut state {
            record.tally = Tally::default();
        }
        Local::with(|local| Self { carried, frame: local.push_new(frame, state) })
    }
}

impl Drop for Visit<'_> {
    fn drop(&mut self) {
        Local::with(|local| {
            if let Some(mut frame) = local.remove(self.frame) {
                frame.close_door();
                if let Some(record) = frame.record() {
                    local.runtime.note_gaps(record);
                    self.carried.count(|tally| tally.extend(&record.tally));
                }
                frame.recycle(local);
            }
        });
    }
}
