//! Whether this thread may use spans.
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

use super::stack;
use crate::base::warn_once;
use crate::driver::process;

/// The registry has 4,096 numbers. The rest are left to threads that make only the program's spans.
const MOST_THREADS: usize = 4000;

static ADMITTED: AtomicUsize = AtomicUsize::new(0);

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Outside,
    Admitted,
    Ending,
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

/// Whether this thread may enter a span.
#[inline]
pub(super) fn is_admitted() -> bool {
    STAGE.get() == Stage::Admitted || admit()
}

/// Whether it may make one. Where nothing is listening, it does not take a number for that.
#[inline]
pub(super) fn may_make_span() -> bool {
    STAGE.get() == Stage::Admitted || LevelFilter::current() != LevelFilter::OFF && admit()
}

#[cold]
fn admit() -> bool {
    if STAGE.get() == Stage::Ending || process::is_forked_child() {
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
        && stack::prepare()
        && LIVING.try_with(|_| ()).is_ok();
    if is_admitted {
        STAGE.set(Stage::Admitted);
    }
    is_admitted
}

/// All registries share their thread-locals, so one that no layer watches will do.
fn try_a_span() {
    static CALLSITE: DefaultCallsite = DefaultCallsite::new(&METADATA);
    static METADATA: Metadata<'static> = tracing::metadata! {
        name: "trial",
        target: "gputime",
        level: Level::TRACE,
        fields: &[],
        callsite: &CALLSITE,
        kind: Kind::SPAN,
    };
    let (mut registry, values) = (Registry::default(), METADATA.fields().value_set_all(&[]));
    // A per-layer filter may have left its verdict on this thread, as it does while an event's
    // fields are computed. In a debug build, a registry with no filter panics at that.
    registry.register_filter();
    registry.enter(&registry.new_span(&span::Attributes::new_root(&METADATA, &values)));
}
