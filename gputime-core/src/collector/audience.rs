//! The subscribers that are told of what concerns the whole process.

use tracing::Dispatch;
use tracing::dispatcher::{self, WeakDispatch};

use crate::queue::SubscriberId;

/// Only a program that keeps making subscribers has more. The oldest then hears no more.
const MOST: usize = 64;

/// Those that have had an event of ours. It keeps none of them alive, unless it is asked to.
#[derive(Default)]
pub(super) struct Audience {
    members: Vec<(SubscriberId, WeakDispatch)>,
    /// Those that are kept until they have been told of the memory that their calls allocated.
    owed: Vec<Dispatch>,
    /// How many there have ever been.
    pub(super) joined: u64,
}

impl Audience {
    pub(super) fn add(&mut self, dispatch: &Dispatch) {
        // A new subscriber may have the id of one that has gone.
        let id = SubscriberId::of(dispatch);
        if let Some(known) = self.members.iter_mut().rfind(|(known, _)| *known == id) {
            self.joined += u64::from(known.1.upgrade().is_none());
            return known.1 = dispatch.downgrade();
        }
        self.joined += 1;
        if self.members.len() == MOST {
            self.members.remove(0);
        }
        self.members.push((id, dispatch.downgrade()));
    }

    pub(super) fn keep(&mut self, dispatch: &Dispatch) {
        let is_kept = |kept| SubscriberId::of(kept) == SubscriberId::of(dispatch);
        if self.owed.len() < MOST && !self.owed.iter().any(is_kept) {
            self.owed.push(dispatch.clone());
        }
    }

    pub(super) fn let_go(&mut self) -> Vec<Dispatch> {
        std::mem::take(&mut self.owed)
    }

    /// With the global subscriber, which must be this thread's default.
    pub(super) fn members(&mut self) -> Vec<Dispatch> {
        dispatcher::get_default(|global| self.add(global));
        let mut members = Vec::new();
        self.members
            .retain(|(_, member)| member.upgrade().map(|member| members.push(member)).is_some());
        members
    }
}
