//! One device's memory, by holder and over time.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;

use rustc_hash::FxHashMap;

use crate::base::capped::OTHER;
use crate::base::sum::add;
use crate::base::{MILLISECOND, Nanos};
use crate::model::schema::{Blind, HeldEvent, MemoryEvent};
use crate::sys;

/// Later paths hold their memory together.
const MOST_HOLDERS: usize = 4096;
/// While a subscriber holds the collector up, the last level takes in all that come after so many.
const MOST_LEVELS: usize = 4096;

/// A live allocation.
pub(super) struct Block {
    pub(super) bytes: u64,
    pub(super) device: u32,
    /// Its place in the device's account.
    pub(super) holder: u32,
    pub(super) made: Nanos,
    /// The handle of the context that it ends with. Memory from a pool has none.
    pub(super) context: Option<NonZeroUsize>,
}

/// A call path, with what it has allocated itself.
#[derive(Default)]
pub(super) struct Holder {
    pub(super) path: &'static str,
    pub(super) live: u64,
    /// The part of `live` that came from pools.
    pooled: u64,
    allocated: u64,
    failures: u64,
    pub(super) missed: BTreeMap<Blind, u64>,
    /// What it held at the peak with this serial. It is noted only at its next change after a peak, so a new
    /// peak costs nothing for each holder.
    at_peak: (u64, [u64; 2]),
    /// Since it was last told of.
    has_changed: bool,
    told_at_peak: [u64; 2],
}

/// A stretch in which memory changed: when it began, and its highest and last times and amounts.
struct Level {
    began: Nanos,
    high: (Nanos, u64),
    last: (Nanos, u64),
}

#[derive(Default)]
pub(super) struct Account {
    pub(super) holders: Vec<Holder>,
    /// By the address of a path's text, and by the text, which several addresses may have.
    by_address: FxHashMap<(usize, usize), u32>,
    by_text: FxHashMap<&'static str, u32>,
    pub(super) live: u64,
    pub(super) peak: u64,
    /// How many peaks there have been.
    serial: u64,
    levels: Vec<Level>,
}

impl Holder {
    /// In all, and from pools.
    fn at_peak(&self, serial: u64) -> [u64; 2] {
        if self.at_peak.0 == serial { self.at_peak.1 } else { [self.live, self.pooled] }
    }
}

impl Account {
    pub(super) fn holder(&mut self, path: &'static str) -> u32 {
        let Self { holders, by_address, by_text, .. } = self;
        *by_address.entry((path.as_ptr().addr(), path.len())).or_insert_with(|| {
            let has_room = holders.len() < MOST_HOLDERS || by_text.contains_key(path);
            let path = if has_room { path } else { OTHER };
            *by_text.entry(path).or_insert_with(|| {
                holders.push(Holder { path, ..Holder::default() });
                holders.len() as u32 - 1
            })
        })
    }

    pub(super) fn add(&mut self, &Block { holder, bytes, context, .. }: &Block, now: Nanos) {
        let holder = self.change(holder);
        add(&mut holder.pooled, if context.is_none() { bytes } else { 0 });
        add(&mut holder.allocated, bytes);
        add(&mut holder.live, bytes);
        add(&mut self.live, bytes);
        if self.live > self.peak {
            (self.peak, self.serial) = (self.live, self.serial + 1);
        }
        self.note_level(now);
    }

    pub(super) fn remove(&mut self, &Block { holder, bytes, context, .. }: &Block, now: Nanos) {
        let holder = self.change(holder);
        holder.pooled = holder.pooled.saturating_sub(if context.is_none() { bytes } else { 0 });
        holder.live = holder.live.saturating_sub(bytes);
        self.live = self.live.saturating_sub(bytes);
        self.note_level(now);
    }

    /// For an allocation that will not be followed, of which `bytes` are known to have been given.
    pub(super) fn miss(&mut self, holder: u32, why: Blind, bytes: u64) {
        let holder = self.change(holder);
        add(&mut holder.allocated, bytes);
        *holder.missed.entry(why).or_default() += 1;
    }

    pub(super) fn fail(&mut self, holder: u32) {
        self.change(holder).failures += 1;
    }

    fn change(&mut self, holder: u32) -> &mut Holder {
        let holder = &mut self.holders[holder as usize];
        (holder.at_peak, holder.has_changed) = ((self.serial, holder.at_peak(self.serial)), true);
        holder
    }

    fn note_level(&mut self, now: Nanos) {
        let (last, is_full) = ((now, self.live), self.levels.len() >= MOST_LEVELS);
        match self.levels.last_mut().filter(|level| is_full || now - level.began < MILLISECOND) {
            Some(level) if self.live > level.high.1 => (level.high, level.last) = (last, last),
            Some(level) => level.last = last,
            None => self.levels.push(Level { began: now, high: last, last }),
        }
    }

    /// See [`Ledger::holders`](super::Ledger::holders).
    pub(super) fn holders(&mut self, device: u32, all: bool, blind: &[Blind]) -> Vec<HeldEvent> {
        for why in blind {
            let untimed = self.holder("");
            if !self.holders[untimed as usize].missed.contains_key(why) {
                self.miss(untimed, *why, 0);
            }
        }
        let event = |holder: &mut Holder| {
            let at_peak @ [peak_bytes, pooled_peak_bytes] = holder.at_peak(self.serial);
            let is_news = all || holder.has_changed || at_peak != holder.told_at_peak;
            (holder.has_changed, holder.told_at_peak) = (false, at_peak);
            let missed = holder.missed.iter().map(|(why, count)| format!("{why}:{count}"));
            is_news.then(|| HeldEvent {
                allocated_bytes: holder.allocated.min(i64::MAX.unsigned_abs()),
                live_bytes: holder.live,
                peak_bytes,
                pooled_peak_bytes,
                failures: Some(holder.failures).filter(|count| *count > 0),
                missed: Vec::from_iter(missed).join(",").into(),
                device: device.into(),
                path: holder.path.into(),
            })
        };
        self.holders.iter_mut().filter_map(event).collect()
    }

    pub(super) fn levels(&mut self, device: u32) -> impl Iterator<Item = MemoryEvent> {
        self.levels.drain(..).map(move |Level { high, last, .. }| MemoryEvent {
            time_ns: sys::unix_time(last.0),
            live_bytes: last.1,
            high_ns: sys::unix_time(high.0),
            high_bytes: high.1,
            device: device.into(),
        })
    }
}
