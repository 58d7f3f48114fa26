//! The events of one context that no operation is using.
//!
//! The driver keeps some 600 bytes for an event, laid out in the order of creation. To record
//! events in a scattered order was measured to cost up to 60% more, so each pair has a numbered
//! slot, and the lowest are lent first.

use std::collections::VecDeque;

use crate::cuda::EventHandle;

/// A start event and an end event.
pub(super) type Events = [EventHandle; 2];

/// The most pairs that a thread takes at a time.
pub(super) const BATCH: usize = u64::BITS as usize;

/// How many pairs of each kind are kept, however few are needed.
const SPARE: usize = 1024;

/// Where a pair goes when it has been read.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Slot(u32);

pub(super) struct Pool<T = Events> {
    slots: Vec<Option<T>>,
    /// A bit for each slot that is filled.
    filled: Vec<u64>,
    /// Pairs that somebody else made, which wait to be destroyed.
    spent: VecDeque<T>,
    /// Since the last trim: how far up the slots were needed, and the fewest that were spent.
    slots_needed: usize,
    fewest_spent: usize,
}

impl<T> Default for Pool<T> {
    fn default() -> Self {
        Self {
            slots: Vec::new(),
            filled: Vec::new(),
            spent: VecDeque::new(),
            slots_needed: 0,
            fewest_spent: 0,
        }
    }
}

impl<T> Pool<T> {
    /// An empty slot, for a new pair.
    pub(super) fn add_slot(&mut self) -> Slot {
        self.slots.push(None);
        self.filled.resize(self.slots.len().div_ceil(BATCH), 0);
        self.slots_needed = self.slots.len();
        Slot(self.slots.len() as u32 - 1)
    }

    pub(super) fn put(&mut self, pair: T, slot: Option<Slot>) {
        let Some(index) = slot.map(|slot| slot.0 as usize) else {
            return self.spent.push_back(pair);
        };
        self.slots[index] = Some(pair);
        self.filled[index / BATCH] |= 1 << (index % BATCH);
    }

    /// Takes up to `most` pairs from the bottom of the lowest batch of slots that has any, highest
    /// first.
    pub(super) fn take_batch(&mut self, most: usize) -> impl Iterator<Item = (T, Slot)> {
        let batch = self.filled.iter().position(|bits| *bits != 0);
        let indices = batch.map_or(0..0, |batch| {
            let bits = &mut self.filled[batch];
            let lowest = bits.trailing_zeros() as usize;
            let end = BATCH.min(lowest + most);
            *bits &= u64::MAX.checked_shl(end as u32).unwrap_or(0);
            batch * BATCH + lowest..self.slots.len().min(batch * BATCH + end)
        });
        self.slots_needed = self.slots_needed.max(indices.end);
        indices.rev().filter_map(|index| Some((self.slots[index].take()?, Slot(index as u32))))
    }

    /// Takes up to `most` of the oldest spent pairs, newest first.
    pub(super) fn take_spent(&mut self, most: usize) -> impl Iterator<Item = T> {
        let count = self.spent.len().min(most);
        self.fewest_spent = self.fewest_spent.min(self.spent.len() - count);
        self.spent.drain(..count).rev()
    }

    /// Takes out the pairs that nobody has needed since the last time, to be destroyed.
    pub(super) fn trim(&mut self) -> Vec<T> {
        let mut surplus: Vec<_> =
            self.spent.drain(..self.fewest_spent.saturating_sub(SPARE)).collect();
        let lent_end = self.slots.iter().rposition(Option::is_none).map_or(0, |last| last + 1);
        let kept = lent_end.max(self.slots_needed).max(SPARE).next_multiple_of(BATCH);
        if kept < self.slots.len() {
            surplus.extend(self.slots.drain(kept..).flatten());
            self.filled.truncate(kept / BATCH);
        }
        if !surplus.is_empty() {
            self.slots.shrink_to(2 * kept);
            self.spent.shrink_to(2 * self.spent.len().max(SPARE));
        }
        (self.slots_needed, self.fewest_spent) = (0, self.spent.len());
        surplus
    }

    pub(super) fn into_pairs(self) -> impl Iterator<Item = T> {
        self.slots.into_iter().flatten().chain(self.spent)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_trim_takes_only_what_is_neither_lent_nor_lately_needed() {
        let mut pool = Pool::default();
        let slots: Vec<_> = (0..4 * SPARE).map(|_| pool.add_slot()).collect();
        let lent = 2 * SPARE - 1;
        for pair in (0..4 * SPARE).filter(|pair| *pair != lent) {
            pool.put(pair, Some(slots[pair]));
        }
        assert!(pool.trim().is_empty());
        assert_eq!(pool.trim(), Vec::from_iter(2 * SPARE..4 * SPARE));
        pool.put(lent, Some(slots[lent]));
        assert_eq!(pool.trim(), Vec::from_iter(SPARE..2 * SPARE));

        (0..SPARE + 10).for_each(|pair| pool.put(pair, None));
        assert!(pool.trim().is_empty());
        assert_eq!(pool.take_spent(3).count(), 3);
        assert_eq!(pool.trim(), Vec::from_iter(3..10));
        assert_eq!(pool.into_pairs().count(), 2 * SPARE);
    }

    proptest! {
        #![proptest_config(crate::base::seeded())]

        #[test]
        fn pairs_are_lent_in_order_however_they_came_back(
            order in Just((0..200usize).collect::<Vec<_>>()).prop_shuffle(),
            back in 0..=200usize,
            most in 1..=BATCH,
        ) {
            let mut pool = Pool::default();
            let slots: Vec<_> = order.iter().map(|_| pool.add_slot()).collect();
            order[..back].iter().for_each(|pair| pool.put(*pair, Some(slots[*pair])));
            pool.put(999, None);

            let mut lent = Vec::new();
            for _ in 0..200 {
                lent.extend(pool.take_batch(most).collect::<Vec<_>>().into_iter().rev());
            }
            let mut expected = order[..back].to_vec();
            expected.sort_unstable();
            prop_assert_eq!(lent, expected.iter().map(|pair| (*pair, slots[*pair])).collect::<Vec<_>>());
            prop_assert_eq!(pool.into_pairs().collect::<Vec<_>>(), [999]);
        }
    }
}
