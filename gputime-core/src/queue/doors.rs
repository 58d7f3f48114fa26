//! Lets a thread work for a call that it has no handle to.
//!
//! A call that is under way has a door, in a table of the thread where it began. Whoever comes in by
//! it counts there what the collector is to wait for, and the call takes that count as it ends. Only
//! a visitor looks through other threads' tables, so callers never meet each other here.

use std::hash::BuildHasher;
use std::sync::{Arc, Mutex};

use crossbeam_utils::CachePadded;
use hashbrown::HashTable;
use rustc_hash::FxBuildHasher;
use tracing::{Dispatch, span};

use super::record::{Host, Owner, Tally};
use super::subscriber::SubscriberId;
use crate::base::{Nanos, lock};
use crate::model::site::Path;

/// How many doors a thread always has room for.
const FEW: usize = 64;

/// Finds a door.
#[derive(Clone, Copy)]
pub(crate) struct DoorKey {
    /// The id of the call's span if that leads to it, and otherwise `frame`.
    sign: u64,
    frame: u64,
    /// The same for all the frames of one call.
    call: u64,
}

struct Door {
    key: DoorKey,
    /// That of the span that leads to it.
    dispatch: Option<Dispatch>,
    behind: Behind,
}

enum Behind {
    /// Few calls have visitors, so the tally is not made beforehand.
    Timed(Owner, Option<Box<Tally>>),
    Dropped(&'static Path),
    Skipped(Nanos),
}

/// One thread's.
#[derive(Default)]
pub(crate) struct Doors(CachePadded<Mutex<Table>>);

#[derive(Default)]
struct Table {
    doors: HashTable<Door>,
    /// That of the thread's innermost call. A future's is in the table of the thread where it began.
    innermost: Option<DoorKey>,
}

/// The doors of all threads.
#[derive(Default)]
pub(crate) struct Hall(Mutex<Vec<Arc<Doors>>>);

fn hash(sign: u64) -> u64 {
    FxBuildHasher.hash_one(sign)
}

impl Doors {
    pub(crate) fn open(
        &self,
        frame: u64,
        span: Option<(span::Id, Dispatch)>,
        host: Host<'_>,
    ) -> DoorKey {
        let (behind, call) = match host {
            Host::Timed(owner, _) => (Behind::Timed(owner.clone(), None), owner.call),
            Host::Dropped(path) => (Behind::Dropped(path), frame),
            Host::Skipped(since) => (Behind::Skipped(since), frame),
        };
        let (id, dispatch) = span.unzip();
        let key = DoorKey { sign: id.map_or(frame, |id| id.into_u64()), frame, call };
        let (door, doors) = (Door { key, dispatch, behind }, &mut lock(&self.0).doors);
        doors.insert_unique(hash(key.sign), door, |door| hash(door.key.sign));
        key
    }

    /// Returns what visitors have counted.
    pub(crate) fn close(&self, key: DoorKey) -> Option<Box<Tally>> {
        let doors = &mut lock(&self.0).doors;
        let found = doors.find_entry(hash(key.sign), |door| door.key.frame == key.frame);
        let (door, _) = found.ok()?.remove();
        if doors.capacity() > 8 * doors.len().max(FEW) {
            doors.shrink_to(FEW, |door| hash(door.key.sign));
        }
        if let Behind::Timed(_, tally) = door.behind { tally } else { None }
    }

    pub(crate) fn set_innermost(&self, key: Option<DoorKey>) {
        lock(&self.0).innermost = key;
    }
}

impl Hall {
    pub(crate) fn add_thread(&self) -> Arc<Doors> {
        let (doors, mut all) = (Arc::default(), lock(&self.0));
        all.retain(|doors| Arc::strong_count(doors) > 1);
        all.push(Arc::clone(&doors));
        doors
    }

    /// Visits the call whose span this is, unless it has returned.
    pub(crate) fn by_span<T>(
        &self,
        id: &span::Id,
        dispatch: &Dispatch,
        visit: impl FnOnce(Host<'_>) -> T,
    ) -> Option<T> {
        let (sign, subscriber) = (id.into_u64(), SubscriberId::of(dispatch));
        let leads_here = |door: &Door| {
            door.key.sign == sign
                && door.dispatch.as_ref().map(SubscriberId::of) == Some(subscriber)
        };
        enter(&lock(&self.0), sign, leads_here, visit)
    }

    /// Visits the call that is innermost on some thread, if there is exactly one.
    pub(crate) fn only_call<T>(&self, visit: impl FnOnce(Host<'_>) -> T) -> Option<T> {
        let all = lock(&self.0);
        let mut active = all.iter().filter_map(|doors| lock(&doors.0).innermost);
        let key = active.next().filter(|first| active.all(|other| other.call == first.call))?;
        enter(&all, key.sign, |door| door.key.frame == key.frame, visit)
    }
}

fn enter<T>(
    all: &[Arc<Doors>],
    sign: u64,
    is_wanted: impl Fn(&Door) -> bool,
    visit: impl FnOnce(Host<'_>) -> T,
) -> Option<T> {
    for doors in all {
        if let Some(door) = lock(&doors.0).doors.find_mut(hash(sign), &is_wanted) {
            return Some(visit(match &mut door.behind {
                Behind::Timed(owner, tally) => Host::Timed(owner, tally.get_or_insert_default()),
                Behind::Dropped(path) => Host::Dropped(path),
                Behind::Skipped(since) => Host::Skipped(*since),
            }));
        }
    }
    None
}
