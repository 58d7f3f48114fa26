//! Finds the call that an allocation belongs to.

use std::sync::atomic::Ordering::Relaxed;

use super::frame::State;
use super::local::Local;
use crate::model::allocation::MemoryNews;
use crate::model::site::Path;
use crate::queue::Host;
use crate::runtime::Runtime;

impl Runtime {
    pub(super) fn note_memory(&self, news: MemoryNews) {
        match news {
            MemoryNews::Asked { device, bytes, answer } => {
                let path = Local::with(Local::holder).flatten().or_else(|| self.adopter());
                self.ledger.asked(path.map_or("", |path| &path.text), device, bytes, answer);
            }
            MemoryNews::Freed { address, began } => self.ledger.freed(address, began),
            MemoryNews::ContextEnds(context) => self.ledger.end_context(context),
        }
    }

    fn adopter(&self) -> Option<&'static Path> {
        let path = |host: Host<'_>| match host {
            Host::Timed(owner, _) => Some(owner.path),
            Host::Dropped(path) => Some(path),
            Host::Skipped(_) => None,
        };
        self.adopts.load(Relaxed).then(|| self.hall.only_call(path))??
    }
}

impl Local {
    /// In a tree that a sample leaves out, only the outermost call is known.
    fn holder(&self) -> Option<&'static Path> {
        self.expect_work();
        self.stack.with(|frames| {
            for frame in frames.iter().rev() {
                match &frame.state {
                    State::Skipped(_, None) => {}
                    State::Skipped(_, Some(call)) => {
                        return Some(
                            self.runtime.paths.step(&self.steps, None, call.site, call.span).0,
                        );
                    }
                    _ => return frame.path(),
                }
            }
            None
        })
    }
}
