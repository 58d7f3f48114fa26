//! Some releases of CUPTI leak on every launch of a program that also uses graphs. No flush or sync
//! was found to free that memory, so the user is told before it matters.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use super::Effect;
use crate::base::warn_once;

const VERSIONS: Range<u32> = 130_000..130_400;
/// About 30 MiB.
const TOLERATED_LAUNCHES: u64 = 1_000_000;

/// What is wrong with this API version of CUPTI, if anything, and what to do about it.
pub fn cupti_flaw(version: u32) -> Option<&'static str> {
    VERSIONS.contains(&version).then_some(
        "CUPTI 13.0 to 13.3 leak 32 bytes for each launch of a program that also uses graphs; for \
         a long run, give the path of CUPTI 13.4 or later, or of 12.8, in GPUTIME_CUPTI",
    )
}

pub(super) struct LeakWatch {
    flaw: Option<&'static str>,
    uses_graphs: AtomicBool,
    /// Since the first replay of a graph.
    launches: AtomicU64,
}

impl LeakWatch {
    pub(super) fn new(version: u32) -> Self {
        Self {
            flaw: cupti_flaw(version),
            uses_graphs: AtomicBool::new(false),
            launches: AtomicU64::new(0),
        }
    }

    #[inline]
    pub(super) fn note(&self, effect: Effect) {
        if let Some(flaw) = self.flaw.filter(|_| self.passes_tolerance(effect)) {
            warn_once!("{flaw}");
        }
    }

    #[inline]
    fn passes_tolerance(&self, effect: Effect) -> bool {
        match (effect, self.uses_graphs.load(Relaxed)) {
            (Effect::Replay, false) => self.uses_graphs.store(true, Relaxed),
            (Effect::Launch, true) => {
                return self.launches.fetch_add(1, Relaxed) == TOLERATED_LAUNCHES;
            }
            _ => {}
        }
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_launches_that_follow_a_replay_count_on_whichever_thread() {
        let watch = LeakWatch::new(130_001);
        let alarms =
            |launches| (0..launches).filter(|_| watch.passes_tolerance(Effect::Launch)).count();
        assert_eq!(alarms(2 * TOLERATED_LAUNCHES), 0);
        assert!(!watch.passes_tolerance(Effect::Replay));
        let on_new_thread =
            |launches| std::thread::scope(|scope| scope.spawn(|| alarms(launches)).join().unwrap());
        assert_eq!([TOLERATED_LAUNCHES, 1, TOLERATED_LAUNCHES].map(on_new_thread), [0, 1, 0]);
    }

    #[test]
    fn the_releases_on_either_side_are_sound() {
        let flawed = [26, 130_001, 130_301, 130_401].map(|version| cupti_flaw(version).is_some());
        assert_eq!(flawed, [false, true, true, false]);
    }
}
