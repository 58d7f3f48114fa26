//! Has records on only while they are wanted.
//!
//! The thread that is about to enqueue wanted work switches them on, from the callback on its way
//! into the driver, and *holds* them on until its call returns. A thread whose work is not wanted
//! switches them off, once recording such work has cost more than two switches would.
//!
//! It does so only while no other thread is enqueueing. If records go off in the middle of such a
//! call, CUPTI never uses that buffer on the device again: up to 10 MB are lost for each 100,000
//! kernels, until it is detached.

use std::sync::Mutex;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU32};

use crossbeam_utils::CachePadded;

use super::api::{Error, Symbols};
use super::kinds::Peers;
use super::records::PEER_MEMCPY;
use crate::base::{MICROSECOND, Nanos, lock};
use crate::sys;

/// In the count of holds.
const ON: u32 = 1 << 31;
/// Recording is about one part in eight of the time in a launch, and more of that in a replay.
const PARTS: Nanos = 8;
/// A switch that takes longer was interrupted.
const LONGEST_SWITCH: Nanos = 250 * MICROSECOND;

#[derive(Default)]
pub(super) struct Gate {
    holds: CachePadded<AtomicU32>,
    /// The driver calls under way that hold nothing, and began before the gate was closed. Any of
    /// them may have been recorded, and have yet to ask for a buffer.
    passers: CachePadded<AtomicU32>,
    /// The time in driver calls that were recorded for nothing, since one was last wanted.
    needless: AtomicI64,
    /// What it last took to switch off, and on.
    took: [AtomicI64; 2],
    /// Whether records may be switched on. It changes only under the lock.
    is_open: AtomicBool,
    /// Records may be going off, so a call must wait for the lock before it passes.
    is_resting: AtomicBool,
    /// No other lock is held across a call of CUPTI, and the callbacks for buffers never take this
    /// one.
    switching: Mutex<Peers>,
}

impl Gate {
    pub(super) fn is_on(&self) -> bool {
        self.holds.load(Relaxed) & ON != 0
    }

    /// Whether records are on with no call holding them.
    pub(super) fn is_idly_on(&self) -> bool {
        self.holds.load(Relaxed) == ON
    }

    pub(super) fn is_open(&self) -> bool {
        self.is_open.load(SeqCst)
    }

    /// Has records on until [`Self::release`]. Gives the time that it took to switch them on, or
    /// `None`, with nothing held, if the gate is closed.
    #[inline]
    pub(super) fn hold(&self, symbols: &Symbols) -> Result<Option<Nanos>, Error> {
        if self.holds.fetch_add(1, SeqCst) & ON != 0 {
            Ok(Some(0))
        } else {
            self.switch_on(symbols)
        }
    }

    #[cold]
    fn switch_on(&self, symbols: &Symbols) -> Result<Option<Nanos>, Error> {
        let mut peers = lock(&self.switching);
        let held = match self.is_open() {
            true if self.is_on() => Ok(Some(0)),
            true => self.switch(symbols, &mut peers, true).map(Some),
            false => Ok(None),
        };
        match held {
            Ok(Some(_)) => _ = self.holds.fetch_or(ON, SeqCst),
            _ => self.release(),
        }
        held
    }

    pub(super) fn release(&self) {
        self.holds.fetch_sub(1, SeqCst);
    }

    /// Counts a call until [`Self::end_pass`]. False, with nothing counted, if the gate is closed.
    pub(super) fn pass(&self) -> bool {
        // The first look keeps a stream of calls from holding off a detach. The second makes sure
        // that a detach finds this call counted.
        if !self.is_open() {
            return false;
        }
        self.passers.fetch_add(1, SeqCst);
        if self.is_resting.load(SeqCst) {
            drop(lock(&self.switching));
        }
        if !self.is_open() {
            self.end_pass();
            return false;
        }
        true
    }

    pub(super) fn end_pass(&self) {
        self.passers.fetch_sub(1, SeqCst);
    }

    pub(super) fn has_passers(&self) -> bool {
        self.passers.load(SeqCst) > 0
    }

    pub(super) fn note_wanted(&self) {
        if self.needless.load(Relaxed) != 0 {
            self.needless.store(0, Relaxed);
        }
    }

    pub(super) fn note_needless(&self, time: Nanos) {
        self.needless.fetch_add(time, Relaxed);
    }

    /// Whether needless records have cost more than two switches would.
    pub(super) fn is_rest_due(&self, is_replay: bool) -> bool {
        let switches: Nanos = self.took.iter().map(|took| took.load(Relaxed)).sum();
        let parts = if is_replay { 1 } else { PARTS };
        self.needless.load(Relaxed) >= parts * switches
    }

    /// Switches records off unless another thread is enqueueing, and gives the time that it took.
    pub(super) fn rest(&self, symbols: &Symbols) -> Nanos {
        if !self.is_idly_on() || self.has_passers() {
            return 0;
        }
        let Ok(mut peers) = self.switching.try_lock() else {
            return 0;
        };
        // A call that begins now either finds this, or is found.
        self.is_resting.store(true, SeqCst);
        let took = if self.has_passers() { None } else { self.switch_off(symbols, &mut peers) };
        self.is_resting.store(false, SeqCst);
        took.unwrap_or(0)
    }

    pub(super) fn open(&self) {
        let _switching = lock(&self.switching);
        self.is_open.store(true, SeqCst);
    }

    /// The process sees one device. That counts only if nothing else is known yet.
    pub(super) fn rule_out_peers(&self) {
        let mut peers = lock(&self.switching);
        if *peers == Peers::Unknown {
            *peers = Peers::None;
        }
    }

    /// Copies between peers are recorded with the rest from now on.
    pub(super) fn expect_peers(&self, symbols: &Symbols) -> Result<(), Error> {
        let mut peers = lock(&self.switching);
        if std::mem::replace(&mut *peers, Peers::Possible) == Peers::None && self.is_on() {
            // SAFETY: a kind is a plain number, and the callbacks for buffers are registered.
            unsafe { symbols.cuptiActivityEnable(PEER_MEMCPY) }?;
        }
        Ok(())
    }

    /// Switches records off, and with `closes`, keeps them off. False if they are being held.
    ///
    /// It does not wait for passers, so it may strand a buffer until CUPTI is detached. That is why it
    /// serves only the trial and a detach.
    pub(super) fn stop(&self, symbols: &Symbols, closes: bool) -> bool {
        let mut peers = lock(&self.switching);
        let is_off = !self.is_on() || self.switch_off(symbols, &mut peers).is_some();
        if is_off && closes {
            self.is_open.store(false, SeqCst);
        }
        is_off
    }

    /// Under the lock. A thread that comes to hold the records meanwhile waits for it.
    fn switch_off(&self, symbols: &Symbols, peers: &mut Peers) -> Option<Nanos> {
        self.holds.compare_exchange(ON, 0, SeqCst, SeqCst).ok()?;
        Some(self.switch(symbols, peers, false).unwrap_or(0))
    }

    fn switch(&self, symbols: &Symbols, peers: &mut Peers, on: bool) -> Result<Nanos, Error> {
        let (began, kinds) = (sys::now(), peers.kinds().iter().copied());
        // SAFETY: a kind is a plain number, and the callbacks for buffers are registered.
        let enable = |kind| unsafe { symbols.cuptiActivityEnable(kind) };
        let enabled = if on { kinds.clone().try_for_each(enable) } else { Ok(()) };
        if !on || enabled.is_err() {
            // SAFETY: as above.
            kinds.for_each(|kind| _ = unsafe { symbols.cuptiActivityDisable(kind) });
        }
        let took = sys::now() - began;
        self.took[usize::from(on)].store(took.min(LONGEST_SWITCH), Relaxed);
        enabled.map(|()| took)
    }
}
