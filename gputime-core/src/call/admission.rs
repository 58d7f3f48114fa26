//! Whether this thread may time calls.
//!
//! `tracing`'s registry gives each thread a number, kept in thread-locals. It panics when it has
//! run out of numbers, and when those thread-locals have been destroyed, where a panic aborts.

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tracing::callsite::DefaultCallsite;
use tracing::level_filters::LevelFilter;
use tracing::metadata::Kind;
use tracing::{Level, Metadata, Subscriber, span};
use tracing_subscriber::Registry;
use tracing_subscriber::registry::LookupSpan;

use super::frame::{Frame, Lineage, State};
use super::local::Local;
use crate::base::warn_once;
use crate::runtime::Runtime;
use crate::sys;

/// The registry has 4,096 numbers. The rest are left to threads that make only the program's spans.
const MOST_THREADS: usize = 4000;

/// Like the registry's numbers, it is for the whole process.
static ADMITTED: AtomicUsize = AtomicUsize::new(0);

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Outside,
    Admitted,
    Ending,
    /// What subscribers do on it is not the program's work, and to time it would never end.
    Collector,
}

struct OnDrop(fn());

impl Drop for OnDrop {
    fn drop(&mut self) {
        self.0();
    }
}

// Thread-locals are destroyed newest first, and the registry's are made between the last two.
thread_local! {
    static STAGE: Cell<Stage> = const { Cell::new(Stage::Outside) };
    static COUNTED: OnDrop = const { OnDrop(|| _ = ADMITTED.fetch_sub(1, Relaxed)) };
    static LIVING: OnDrop = const { OnDrop(|| STAGE.set(Stage::Ending)) };
}

/// Whether to ask the subscriber for a span at all. Where nothing is listening, the thread does not
/// take a number for that.
#[inline]
pub(crate) fn wanted(runtime: &'static Runtime) -> bool {
    wanted_as(runtime, Lineage::Nested)
}

#[inline]
pub(crate) fn wanted_as(runtime: &'static Runtime, lineage: Lineage) -> bool {
    LevelFilter::current() != LevelFilter::OFF
        && runtime.is_enabled()
        && may_begin(runtime, lineage)
}

fn may_begin(runtime: &'static Runtime, lineage: Lineage) -> bool {
    is_admitted(runtime) && Local::with(|local| local.mutes(lineage)) == Some(false)
}

impl Local {
    /// Whether such a call needs neither a span nor a frame.
    fn mutes(&self, lineage: Lineage) -> bool {
        self.settle_job();
        let is_left_out = |frames: &mut Vec<Box<Frame>>| {
            let caller = lineage.callers(frames).last_mut()?;
            self.give_up_if_long(caller);
            // A span is entered anew for each poll, so a future must remember that it was left out.
            let is_passing = lineage == Lineage::Future && caller.entered.is_some();
            Some(matches!(caller.state, State::Skipped(..)) && !is_passing)
        };
        self.is_untimed.get() || self.stack.with(is_left_out) == Some(true)
    }
}

/// Whether this thread may enter a span.
pub(crate) fn is_admitted(runtime: &'static Runtime) -> bool {
    STAGE.get() == Stage::Admitted || admit(runtime)
}

pub(crate) fn mark_collector() {
    STAGE.set(Stage::Collector);
}

/// Unlike `thread::current`, it also works at the very end of a thread.
pub(crate) fn is_collector() -> bool {
    STAGE.get() == Stage::Collector
}

#[cold]
fn admit(runtime: &'static Runtime) -> bool {
    if STAGE.get() != Stage::Outside || sys::is_forked_child() {
        return false;
    }
    let one_more = |threads| (threads < MOST_THREADS).then_some(threads + 1);
    if ADMITTED.fetch_update(Relaxed, Relaxed, one_more).is_err() {
        warn_once!(
            "some threads are not timed: {MOST_THREADS} live threads have made timed calls, \
             and tracing's registry has no room for more"
        );
        return false;
    }
    // Until it is through, so that a panic hook which makes a timed call does not come back here.
    STAGE.set(Stage::Ending);
    // A thread may have used spans of its own, and make its first timed call as it ends. Nothing
    // but the panic tells of that.
    let is_admitted = COUNTED.try_with(|_| ()).is_ok()
        && std::panic::catch_unwind(try_a_span).is_ok()
        && Local::prepare(runtime)
        && LIVING.try_with(|_| ()).is_ok();
    if is_admitted {
        STAGE.set(Stage::Admitted);
    }
    is_admitted
}

static CALLSITE: DefaultCallsite = DefaultCallsite::new(&TRIAL);
/// For what needs a span's metadata or a field, and reaches no subscriber.
pub(super) static TRIAL: Metadata<'static> = tracing::metadata! {
    name: "trial",
    target: "gputime",
    level: Level::TRACE,
    fields: &["any"],
    callsite: &CALLSITE,
    kind: Kind::SPAN,
};

/// All registries share their thread-locals, so one that no layer watches will do.
fn try_a_span() {
    let (mut registry, values) = (Registry::default(), TRIAL.fields().value_set_all(&[None]));
    // A per-layer filter may have left its verdict on this thread, as it does while an event's
    // fields are computed. In a debug build, a registry with no filter panics at that.
    registry.register_filter();
    registry.enter(&registry.new_span(&span::Attributes::new_root(&TRIAL, &values)));
}
