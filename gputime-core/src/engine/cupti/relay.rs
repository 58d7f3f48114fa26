//! Attaches to CUPTI, and tells an observer what each driver call means.

use std::ffi::CStr;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::Ticket;
use crate::base::{MICROSECOND, Nanos, warn};
use crate::cuda::cupti::{ApiCall, Cupti, Effect, Listener, Tracing};
use crate::engine::Engine;
use crate::engine::state::{Engines, Local, Pending, Token};
use crate::model::site::Trail;
use crate::{cuda, sys};

/// A copy that takes this long to return has blocked. Its arguments do not say whether it will.
const BLOCKING_COPY: Nanos = 20 * MICROSECOND;

/// Is told of what an engine sees unasked, on the thread that does it. None of these may call CUDA.
pub(crate) trait Observer: Sync {
    /// The thread has been blocked on the GPU for this long.
    fn waited(&self, time: Nanos);
    fn enqueued(&self, work: Seen<'_>);
    /// The [`Reader`] has something to do.
    fn wake(&self);
    /// How many operations may be pending.
    fn limit(&self) -> usize;
}

impl Engines {
    /// Starts the chosen engine, the first time. That may wait for the device, so earlier is better.
    pub(crate) fn settle(&'static self, observer: impl Observer + 'static) {
        self.cupti.cupti.get_or_init(|| {
            let choice = &self.choice;
            let needed_by = choice.needs_records.get();
            let usual = needed_by.map_or(Engine::Events, |_| Engine::Cupti);
            let engine = *choice.engine.get_or_init(|| usual);
            if engine == Engine::Events {
                needed_by.inspect(|setting| warn_of_blindness(setting));
                return None;
            }
            let graphs = if choice.splits_graphs() {
                Tracing::Split
            } else if cuda::is_initialised() {
                // To trace whole graphs in a context that CUPTI did not see created can fault the device.
                Tracing::Joined
            } else {
                Tracing::Whole
            };
            let listener = Box::leak(Box::new(Relay { engines: self, observer }));
            let attached =
                Cupti::attach(choice.cupti_path.get().map(PathBuf::as_path), listener, graphs);
            if let Err(reason) = &attached
                && (engine == Engine::Cupti || needed_by.is_some())
            {
                warn(format_args!("using the events engine, because {reason}"));
                needed_by.inspect(|setting| warn_of_blindness(setting));
            }
            attached.ok()
        });
    }

    /// Makes CUPTI the engine, unless one is named or has started.
    pub(crate) fn need_records(&self, setting: &'static str) {
        let is_first = self.choice.needs_records.set(setting).is_ok();
        if is_first && matches!(self.cupti.cupti.get(), Some(None)) {
            warn_of_blindness(setting);
        }
    }
}

fn warn_of_blindness(setting: &str) {
    warn(format_args!(
        "{setting} needs the CUPTI engine: with events, only the launches in functions that have \
         the attribute are seen"
    ));
}

/// Work that this thread has just enqueued. It costs nothing more unless it is made [`Pending`].
pub(crate) struct Seen<'a> {
    engines: &'a Engines,
    call: &'a ApiCall<'a>,
}

impl Seen<'_> {
    /// Whether it went into a graph, and will not run.
    pub(crate) fn is_captured(&self) -> bool {
        self.call.node.is_some()
    }

    /// Gives the node that it made to a call. A graph that is launched into another keeps its own.
    pub(crate) fn set_captor(&self, captor: &Arc<Trail>) {
        let node = self.call.node.filter(|_| self.call.effect != Effect::Replay);
        if let Some((nodes, node)) = self.engines.cupti.nodes().zip(node) {
            nodes.set_captor(node, captor);
        }
    }

    pub(crate) fn pending(&self, local: &Local) -> Pending {
        let name = self.call.kernel.and_then(|name| self.engines.names.kernel(&local.names, name));
        Pending(Token::Ticket(Ticket::new(self.call, name)))
    }
}

/// Turns driver calls into what they mean for the observer.
struct Relay<O> {
    engines: &'static Engines,
    observer: O,
}

impl<O: Observer> Listener for Relay<O> {
    fn returned(&self, call: &ApiCall<'_>) {
        let Self { engines, observer } = self;
        if matches!(call.effect, Effect::Sync | Effect::Transfer) {
            let took = sys::now() - call.began;
            if call.effect == Effect::Sync || took > BLOCKING_COPY {
                observer.waited(took);
            }
        }
        if call.result.is_err_and(|error| error.is_fault()) {
            engines.cupti.fault_seen.store(sys::now(), Relaxed);
        }
        let has_work = !matches!(call.effect, Effect::Sync | Effect::Query) && call.result.is_ok();
        if has_work && !engines.cupti.calibrator.claims(call) {
            observer.enqueued(Seen { engines, call });
        }
    }

    fn wake(&self) {
        self.observer.wake();
    }

    fn intern(&self, name: &CStr) -> Option<&'static str> {
        self.engines.names.kernels.get(name.to_str().ok()?)
    }

    /// One graph replay can give very many records, so this is well above the cap on operations.
    fn most_records(&self) -> usize {
        (2 * self.observer.limit()).max(100_000)
    }
}
