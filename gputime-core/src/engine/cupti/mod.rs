//! The CUPTI engine: the device's own records, matched to driver calls by correlation id.

mod calibrate;
mod matcher;
mod overlap;
mod place;
mod reader;
mod replay;

use std::ffi::CStr;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

pub(super) use self::matcher::Ticket;
pub(super) use self::reader::Reader;
use super::{Engine, Engines, Local, Observer, Pending, Token};
use crate::base::{MICROSECOND, Nanos, warn, warn_once};
use crate::cuda::cupti::{ApiCall, Cupti, Effect, Listener, Tracing};
use crate::{cuda, sys};

/// A copy that takes this long to return has blocked. Its arguments do not say whether it will.
const BLOCKING_COPY: Nanos = 20 * MICROSECOND;

#[derive(Default)]
pub(super) struct Shared {
    /// Empty until the choice of engine is settled.
    cupti: OnceLock<Option<&'static Cupti>>,
    /// When a driver call last reported a kernel's fault. After one, no record is ever completed.
    fault_seen: AtomicI64,
    pub(super) calibrator: calibrate::Calibrator,
}

impl Shared {
    pub(super) fn attach_if_chosen(
        &self,
        engines: &'static Engines,
        observer: impl Observer + 'static,
    ) {
        self.cupti.get_or_init(|| {
            let choice = &engines.choice;
            let engine = Some(*choice.engine.get_or_init(Engine::default))
                .filter(|engine| *engine != Engine::Events)?;
            let graphs = if choice.splits_graphs() {
                Tracing::Split
            } else if cuda::is_initialised() {
                // To trace whole graphs in a context that CUPTI did not see created can fault the device.
                Tracing::Joined
            } else {
                Tracing::Whole
            };
            let listener = Box::leak(Box::new(Relay { engines, observer }));
            let attached =
                Cupti::attach(choice.cupti_path.get().map(PathBuf::as_path), listener, graphs);
            if let (Err(reason), Engine::Cupti) = (&attached, engine) {
                warn(format_args!("using the events engine, because {reason}"));
            }
            attached.ok()
        });
    }

    pub(super) fn attached(&self) -> Option<&'static Cupti> {
        *self.cupti.get()?
    }

    pub(super) fn has_stopped(&self) -> bool {
        let stopped = self.attached().filter(|cupti| cupti.has_stopped());
        if stopped.is_some_and(Cupti::is_inherited) {
            warn_once!(
                "CUPTI does not survive a fork, so GPU work in this process is lost: set gputime up \
                 after the fork"
            );
        }
        stopped.is_some()
    }
}

/// Work that this thread has just enqueued. It costs nothing more unless it is made [`Pending`].
pub(crate) struct Seen<'a> {
    engines: &'a Engines,
    call: &'a ApiCall<'a>,
}

impl Seen<'_> {
    /// Whether it went into a graph, and will not run.
    pub(crate) fn is_captured(&self) -> bool {
        self.call.captured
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
