//! Carries a call to other threads.

use std::fmt;
use std::sync::{Arc, Mutex};

use tracing::Span;

use super::frame::{Frame, State};
use super::{admission, stack};
use crate::base::lock;
use crate::collector::{CALLS, CallRecord, Lane, Owner, Tally};
use crate::driver::process;
use crate::schema::Loss;
use crate::site::Path;

/// Lets other threads do GPU work for a timed call.
///
/// Their operations become the call's own, and the timed functions that they call become its
/// callees. Their `host` and `wait` time is not added to the call's. The call is reported once it
/// has returned and every clone of its handle has been dropped.
#[derive(Clone)]
pub struct CallHandle(Option<Arc<Carried>>);

struct Carried {
    span: Span,
    call: Call,
}

#[allow(clippy::large_enum_variant, reason = "it is in an `Arc` already")]
enum Call {
    Timed { owner: Owner, parent: Owner, tally: Mutex<Tally> },
    Dropped(&'static Path),
    Skipped,
}

impl CallHandle {
    /// A handle to the innermost timed call of this thread or task. Without one it does nothing.
    pub fn current() -> Self {
        let active = stack::depth();
        let carried = stack::with_top(|frame| {
            let lane = Lane::current();
            let call = match &mut frame.state {
                State::Timed(record) if !CALLS.has_room_after(active, &lane) => {
                    record.tally.losses.add(Loss::Backlog, 1);
                    Call::Dropped(record.owner.path)
                }
                State::Timed(record) => {
                    CALLS.spend(&lane);
                    record.tally.children += 1;
                    let owner = Owner { node: lane.new_id(), ..record.owner.clone() };
                    Call::Timed { owner, parent: record.owner.clone(), tally: Mutex::default() }
                }
                State::Dropped(path) => Call::Dropped(path),
                State::Skipped(_) => Call::Skipped,
            };
            Carried { span: frame.span.clone(), call }
        });
        Self(carried.map(Arc::new))
    }

    /// Runs `work` on this thread as a part of the call, inside the call's span.
    pub fn in_scope<T>(&self, work: impl FnOnce() -> T) -> T {
        let _visit =
            self.0.as_deref().filter(|_| !process::is_forked_child()).and_then(Visit::begin);
        work()
    }
}

impl fmt::Debug for CallHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("CallHandle").field(&self.0.as_ref().map(|carried| &carried.span)).finish()
    }
}

impl Drop for Carried {
    fn drop(&mut self) {
        if let Call::Timed { owner, parent, tally } = &self.call
            && !process::is_forked_child()
        {
            let record =
                CallRecord { tally: *lock(tally), ..CallRecord::new(owner.clone(), Some(parent)) };
            // This may be the last hold on the span, and this thread may have another subscriber.
            let span = if owner.span.is_some() { &mut self.span } else { &mut Span::none() };
            Lane::current().send_call(&record, span);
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
        if !admission::is_admitted() {
            if let Call::Timed { tally, .. } = &carried.call {
                lock(tally).losses.add(Loss::Backlog, 1);
            }
            return None;
        }
        let state = match &carried.call {
            Call::Timed { owner, .. } => State::Timed(CallRecord::new(owner.clone(), None)),
            Call::Dropped(path) => State::Dropped(path),
            Call::Skipped => State::Skipped(None),
        };
        let frame = Lane::current().new_id();
        stack::push(Frame::new(frame, carried.span.clone(), state));
        Some(Self { carried, frame })
    }
}

impl Drop for Visit<'_> {
    fn drop(&mut self) {
        if let (Some(mut frame), Call::Timed { tally, .. }) =
            (stack::remove(self.frame), &self.carried.call)
            && let Some(record) = frame.record()
        {
            lock(tally).extend(&record.tally);
        }
    }
}
