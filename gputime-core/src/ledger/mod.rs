//! Who holds what of each device's memory.
//!
//! It is kept as the program allocates, and not by the collector, for two reasons: a peak needs all threads'
//! calls in one order, and a program that has run out of memory may not live until the next pass. So this is
//! one lock that threads share, as they do the driver's allocator.

mod account;
mod failure;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::collections::hash_map::Entry;
use std::num::NonZeroUsize;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use rustc_hash::FxHashMap;

use self::account::{Account, Block};
use self::failure::Failures;
use crate::base::{Nanos, lock, warn};
use crate::model::allocation::Answer;
use crate::model::schema::{Blind, HeldEvent, MemoryEvent};
use crate::sys;

/// How many live allocations are followed. They take 21 MB.
const MOST_BLOCKS: usize = 400_000;

#[derive(Default)]
pub(crate) struct Ledger {
    books: Mutex<Books>,
    /// The holders' figures have changed since they were last taken.
    has_news: AtomicBool,
}

#[derive(Default)]
struct Books {
    /// By address.
    blocks: FxHashMap<u64, Block>,
    /// By device.
    accounts: BTreeMap<u32, Account>,
    failures: Failures,
}

impl Ledger {
    /// The call with this `path`, which is empty for untimed code, has asked for memory.
    pub(crate) fn asked(&self, path: &'static str, device: u32, bytes: u64, answer: Answer) {
        let mut message = None;
        self.change(|books, now| {
            // The call that freed this address may have yet to return on another thread.
            if let Answer::Given { address, .. } = answer {
                books.free(address, now, now);
            }
            let account = books.accounts.entry(device).or_default();
            let holder = account.holder(path);
            match answer {
                Answer::Given { .. } if books.blocks.len() >= MOST_BLOCKS => {
                    account.miss(holder, Blind::Overflow, bytes);
                }
                Answer::Given { address, context } => {
                    let context = context.and_then(NonZeroUsize::new);
                    let block = Block { bytes, device, holder, made: now, context };
                    account.add(&block, now);
                    books.blocks.insert(address, block);
                }
                Answer::Hidden(why) => account.miss(holder, why, 0),
                Answer::Refused => {
                    account.fail(holder);
                    let is_due = books.failures.is_worth_telling(now);
                    message = is_due.then(|| failure::message(path, device, bytes, account));
                }
            }
        });
        message.inspect(|message| warn(format_args!("{message}")));
    }

    /// By a call that `began` then.
    pub(crate) fn freed(&self, address: u64, began: Nanos) {
        self.change(|books, now| books.free(address, began, now));
    }

    pub(crate) fn end_context(&self, context: usize) {
        self.change(|Books { blocks, accounts, .. }, now| {
            for (_, block) in
                blocks.extract_if(|_, block| block.context.is_some_and(|it| it.get() == context))
            {
                accounts.entry(block.device).or_default().remove(&block, now);
            }
        });
    }

    pub(crate) fn has_news(&self) -> bool {
        self.has_news.load(SeqCst)
    }

    /// The holders whose figures have changed, or `all`. Every device may lack memory for the `blind` reasons.
    pub(crate) fn holders(&self, all: bool, blind: &[Blind]) -> Vec<HeldEvent> {
        let accounts = &mut lock(&self.books).accounts;
        self.has_news.store(false, SeqCst);
        accounts
            .iter_mut()
            .flat_map(|(device, account)| account.holders(*device, all, blind))
            .collect()
    }

    /// How each device's memory has moved since this was last asked.
    pub(crate) fn levels(&self) -> Vec<MemoryEvent> {
        let accounts = &mut lock(&self.books).accounts;
        accounts.iter_mut().flat_map(|(device, account)| account.levels(*device)).collect()
    }

    fn change(&self, change: impl FnOnce(&mut Books, Nanos)) {
        let books = &mut *lock(&self.books);
        change(books, sys::now());
        if !self.has_news() {
            self.has_news.store(true, SeqCst);
        }
    }
}

impl Books {
    /// A block that was made after `began` is the next at that address.
    fn free(&mut self, address: u64, began: Nanos, now: Nanos) {
        if let Entry::Occupied(entry) = self.blocks.entry(address)
            && entry.get().made <= began
        {
            let block = entry.remove();
            self.accounts.entry(block.device).or_default().remove(&block, now);
        }
    }
}
