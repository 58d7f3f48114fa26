//! Passes on what the ledger holds.

use super::emit::Emitter;
use crate::base::{MILLISECOND, Nanos};
use crate::runtime::Runtime;
use crate::sys;

/// How often the holders whose memory has changed are told of.
const PERIOD: Nanos = 100 * MILLISECOND;

#[derive(Default)]
pub(super) struct Statement {
    sent: Nanos,
    /// How many subscribers there had been by then. A later one knows nothing yet, and is told all.
    listeners: u64,
}

impl Statement {
    pub(super) fn send(&mut self, runtime: &Runtime, emitter: &mut Emitter, at_once: bool) {
        let Runtime { engines, ledger, .. } = runtime;
        if !engines.follows_memory() {
            return;
        }
        emitter.levels(&ledger.levels());
        if at_once || sys::now() - self.sent >= PERIOD {
            let all = self.listeners != emitter.listeners();
            (self.sent, self.listeners) = (sys::now(), emitter.listeners());
            let blind = Vec::from_iter(engines.blind_spots().into_iter().flatten());
            emitter.holders(&ledger.holders(all, &blind));
        }
    }
}
