//! The CUPTI engine: the device's own records, matched to driver calls by correlation id.

mod blocking;
mod calibrate;
mod matcher;
mod overlap;
mod place;
mod reader;
mod relay;
mod replay;
mod switch;

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::Relaxed};

pub(crate) use self::matcher::Stub;
pub(super) use self::matcher::Ticket;
pub(super) use self::reader::Reader;
pub(crate) use self::relay::{Observer, Seen};
use crate::base::warn_once;
use crate::cuda::cupti::{Cupti, Nodes};

/// When CUPTI is the engine.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Tenure {
    /// Only in a window that the program asks for.
    OnDemand,
    /// In a budget's windows. Between them nothing is timed.
    InWindows,
    Always,
}

/// Whether memory has been followed since before CUDA was first used.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Start {
    Early,
    Late,
}

#[derive(Default)]
pub(super) struct Shared {
    /// Set as it is first attached.
    cupti: OnceLock<&'static Cupti>,
    /// Empty until the choice of engine is settled.
    tenure: OnceLock<Tenure>,
    /// It was attached for a window, so what it takes to get ready is a cost of that window.
    is_for_window: AtomicBool,
    /// When a driver call last reported a kernel's fault. After one, no record is ever completed.
    fault_seen: AtomicI64,
    /// Set if memory is followed.
    pub(super) memory: OnceLock<Start>,
    pub(super) calibrator: calibrate::Calibrator,
}

impl Shared {
    pub(super) fn attached(&self) -> Option<&'static Cupti> {
        self.cupti.get().copied().filter(|cupti| cupti.is_attached())
    }

    pub(super) fn tenure(&self) -> Tenure {
        let is_usable = self.cupti.get().is_some_and(|cupti| !cupti.is_unusable());
        self.tenure.get().copied().filter(|_| is_usable).unwrap_or(Tenure::OnDemand)
    }

    pub(super) fn nodes(&self) -> Option<&'static Nodes> {
        self.cupti.get()?.graphs.nodes.as_ref()
    }

    pub(super) fn has_stopped(&self) -> bool {
        let stopped = self.cupti.get().copied().filter(|cupti| cupti.has_stopped());
        if stopped.is_some_and(Cupti::is_inherited) {
            warn_once!(
                "CUPTI does not survive a fork, so GPU work in this process is lost: set gputime up \
                 after the fork"
            );
        }
        stopped.is_some()
    }

    pub(super) fn sees_pools(&self) -> bool {
        self.cupti.get().is_some_and(|cupti| cupti.sees_pools())
    }

    pub(super) fn is_for_window(&self) -> bool {
        self.is_for_window.load(Relaxed)
    }
}
