//! The CUPTI engine: the device's own records, matched to driver calls by correlation id.

mod calibrate;
mod matcher;
mod overlap;
mod place;
mod reader;
mod relay;
mod replay;

use std::sync::OnceLock;
use std::sync::atomic::AtomicI64;

pub(super) use self::matcher::Ticket;
pub(super) use self::reader::Reader;
pub(crate) use self::relay::{Observer, Seen};
use crate::base::warn_once;
use crate::cuda::cupti::{Cupti, Nodes};

#[derive(Default)]
pub(super) struct Shared {
    /// Empty until the choice of engine is settled.
    cupti: OnceLock<Option<&'static Cupti>>,
    /// When a driver call last reported a kernel's fault. After one, no record is ever completed.
    fault_seen: AtomicI64,
    pub(super) calibrator: calibrate::Calibrator,
}

impl Shared {
    pub(super) fn attached(&self) -> Option<&'static Cupti> {
        *self.cupti.get()?
    }

    pub(super) fn nodes(&self) -> Option<&'static Nodes> {
        self.attached()?.graphs.nodes.as_ref()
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
