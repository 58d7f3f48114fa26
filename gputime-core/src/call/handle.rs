//! Carries a call to other threads.

use std::fmt;
use std::sync::{Arc, Mutex};

use tracing::Span;

use super::admission;
use super::frame::{Frame, State};
use super::local::Local;
use crate::base::lock;
use crate::model::schema::Loss;
use crate::model::site::Path;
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
        let call = match &mut frame.state {
            State::Timed(record) if !lane.has_room_for_call(active) => {
                record.tally.losses.add(Loss::Backlog, 1);
                Call::Dropped(record.owner.path)
            }
            State::Timed(record) => {
                lane.pay_for_call();
                record.tally.children += 1;
                let owner = Owner { node: lane.new_id(), ..record.owner.clone() };
                Call::Timed { owner, parent: record.owner.clone(), tally: Mutex::default() }
            }
            State::Dropped(path) => Call::Dropped(path),
            State::New | State::Skipped(_) => Call::Skipped,
        };
        Self { runtime, span: frame.span.clone(), call }
    }
}

impl Drop for Carried {
    fn drop(&mut self) {
        if let Call::Timed { owner, parent, tally } = &self.call {
            let sight = self.runtime.engines.sight();
            Local::anywhere(self.runtime, |local| {
                let record = CallRecord {
                    tally: *lock(tally),
                    ..CallRecord::new(owner.clone(), Some(parent), sight)
                };
                // This may be the last hold on the span, and this thread may have another subscriber.
                local.lane.send_call(&record, &mut self.span);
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
            if let Call::Timed { tally, .. } = &carried.call {
                lock(tally).losses.add(Loss::Backlog, 1);
            }
            return None;
        }
        let mut frame = Frame::new(carried.runtime, None, carried.span.clone());
        frame.state = match &carried.call {
            Call::Timed { owner, .. } => {
                State::Timed(CallRecord::new(owner.clone(), None, carried.runtime.engines.sight()))
            }
            Call::Dropped(path) => State::Dropped(path),
            Call::Skipped => State::Skipped(None),
        };
        Local::with(|local| {
            let id = local.lane.new_id();
            frame.id = id;
            local.push(frame);
            Self { carried, frame: id }
        })
    }
}

impl Drop for Visit<'_> {
    fn drop(&mut self) {
        Local::with(|local| {
            let mut frame = local.remove(self.frame)?;
            if let (Some(record), Call::Timed { tally, .. }) = (frame.record(), &self.carried.call)
            {
                lock(tally).extend(&record.tally);
            }
            frame.recycle(local);
            Some(())
        });
    }
}
