//! The events of one context that no operation is using.
//!
//! The driver keeps some 600 bytes for an event, laid out in the order of creation. To record
//! events in a scattered order was measured to cost up to 60% more, so each pair has a numbered
//! slot, and the lowest are lent first.

use std::collections::VecDeque;

use crate::driver::EventHandle;

/// A start event and an end event.
pub(super) type Events = [EventHandle; 2];

/// How many pairs a thread takes at a time.
pub(super) const BATCH: usize = u64::BITS as usize;

/// Where a pair goes when it has been read.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Slot(u32);

pub(super) struct Pool<T = Events> {
    slots: Vec<Option<T>>,
    /// A bit for each slot that is filled.
    filled: Vec<u64>,
    /// Pairs that somebody else made, which wait to be destroyed.
    spent: VecDeque<T>,
}

impl<T> Default for Pool<T> {
    fn default() -> Self {
        Self { slots: Vec::new(), filled: Vec::new(), spent: VecDeque::new() }
    }
}

impl<T> Pool<T> {
    /// An empty slot, for a new pair.
    pub(super) fn add_slot(&mut self) -> Slot {
        self.slots.push(None);
        self.filled.resize(self.slots.len().div_ceil(BATCH), 0);
        Slot(self.slots.len() as u32 - 1)
    }

    #[inline]
    pub(super) fn put(&mut self, pair: T, slot: Option<Slot>) {
        let Some(index) = slot.map(|slot| slot.0 as usize) else {
            return self.spent.push_back(pair);
        };
        self.slots[index] = Some(pair);
        self.filled[index / BATCH] |= 1 << (index % BATCH);
    }

    /// Takes the pairs of the lowest batch of slots that has any, highest first.
    pub(super) fn take_batch(&mut self) -> impl Iterator<Item = (T, Slot)> {
        let batch = self.filled.iter().position(|bits| *bits != 0);
        let indices = batch.map_or(0..0, |batch| {
            self.filled[batch] = 0;
            batch * BATCH..self.slots.len().min((batch + 1) * BATCH)
        });
        indices.rev().filter_map(|index| Some((self.slots[index].take()?, Slot(index as u32))))
    }

    /// Takes a batch of the oldest spent pairs, newest first.
    pub(super) fn take_spent(&mut self) -> impl Iterator<Item = T> {
        self.spent.drain(..self.spent.len().min(BATCH)).rev()
    }

    pub(super) fn into_pairs(self) -> impl Iterator<Item = T> {
        self.slots.into_iter().flatten().chain(self.spent)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn pairs_are_lent_in_order_however_they_came_back(
            order in Just((0..200usize).collect::<Vec<_>>()).prop_shuffle(),
            back in 0..=200usize,
        ) {
            let mut pool = Pool::default();
            let slots: Vec<_> = order.iter().map(|_| pool.add_slot()).collect();
            order[..back].iter().for_each(|pair| pool.put(*pair, Some(slots[*pair])));
            pool.put(999, None);

            let mut lent = Vec::new();
            for _ in 0..4 {
                lent.extend(pool.take_batch().collect::<Vec<_>>().into_iter().rev());
            }
            let mut expected = order[..back].to_vec();
            expected.sort_unstable();
            prop_assert_eq!(lent, expected.iter().map(|pair| (*pair, slots[*pair])).collect::<Vec<_>>());
            prop_assert_eq!(pool.into_pairs().collect::<Vec<_>>(), [999]);
        }
    }
}
