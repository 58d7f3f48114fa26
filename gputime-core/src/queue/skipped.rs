//! Sums of the outermost calls that a sample leaves out, from which a report has its wall time.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;
use tracing::{Dispatch, Metadata};

use super::subscriber::SubscriberId;
use crate::base::{Nanos, warn_once};
use crate::model::site::Site;

/// Only a program that keeps making subscribers has this many sums at a time.
const MOST_SUMS: usize = 1024;

/// Calls of one function, under one subscriber.
#[derive(Clone, Copy)]
pub(crate) struct Skipped {
    pub(crate) site: &'static Site,
    pub(crate) span: &'static Metadata<'static>,
    pub(crate) one_in: u32,
    pub(crate) calls: u64,
    pub(crate) start: Nanos,
    pub(crate) end: Nanos,
    pub(crate) host: Nanos,
    pub(crate) max_host: Nanos,
}

impl Skipped {
    /// One call, which has yet to return.
    pub(crate) fn begin(
        site: &'static Site,
        span: &'static Metadata<'static>,
        one_in: u32,
        start: Nanos,
    ) -> Self {
        Self { site, span, one_in, calls: 1, start, end: start, host: 0, max_host: 0 }
    }

    pub(crate) fn returned(self, end: Nanos) -> Self {
        let host = (end - self.start).max(0);
        Self { end, host, max_host: host, ..self }
    }

    fn extend(&mut self, other: &Self) {
        self.calls += other.calls;
        self.start = self.start.min(other.start);
        self.end = self.end.max(other.end);
        self.host = self.host.saturating_add(other.host);
        self.max_host = self.max_host.max(other.max_host);
    }
}

/// A sum for each function, subscriber and rate of sampling.
#[derive(Default)]
pub(crate) struct SkippedSums(FxHashMap<(usize, SubscriberId, u32), (Skipped, Dispatch)>);

impl SkippedSums {
    pub(crate) fn add(&mut self, calls: &Skipped, subscriber: SubscriberId, dispatch: &Dispatch) {
        let is_full = self.is_full();
        match self.0.entry((std::ptr::from_ref(calls.site).addr(), subscriber, calls.one_in)) {
            Entry::Occupied(sum) => sum.into_mut().0.extend(calls),
            Entry::Vacant(_) if is_full => warn_once!(
                "some calls that the sample left out are missing from the wall time: \
                 a subscriber is holding up the collector"
            ),
            Entry::Vacant(place) => _ = place.insert((*calls, dispatch.clone())),
        }
    }

    pub(crate) fn drain(&mut self) -> impl Iterator<Item = (Skipped, SubscriberId, Dispatch)> {
        self.0.drain().map(|((_, subscriber, _), (calls, dispatch))| (calls, subscriber, dispatch))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn is_full(&self) -> bool {
        self.0.len() >= MOST_SUMS
    }
}
