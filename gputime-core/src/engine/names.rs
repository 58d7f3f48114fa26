//! The names of kernels and devices.

use std::cell::{Cell, RefCell};
use std::ffi::CStr;
use std::hash::BuildHasher;
use std::sync::Mutex;

use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use crate::base::intern::Interner;
use crate::base::lock;
use crate::cuda::{self, cupti::Symbol};
use crate::model::reading::Card;

const RECENT: usize = 64;

/// Lasting copies of names.
#[derive(Default)]
pub(super) struct Names {
    pub(super) kernels: Interner<8192>,
    cards: Mutex<FxHashMap<u32, &'static Card>>,
}

/// The kernel names that one thread has met. A mangled name is too long to hash at every launch, so
/// the latest are also kept by address.
pub(super) struct Recent {
    by_address: [Cell<&'static str>; RECENT],
    all: RefCell<FxHashSet<&'static str>>,
    /// Where an engine tells of unloading, the address is enough: the era, and its names.
    symbols: RefCell<(u64, FxHashMap<usize, &'static str>)>,
}

impl Default for Recent {
    fn default() -> Self {
        Self {
            by_address: [const { Cell::new("") }; RECENT],
            all: RefCell::default(),
            symbols: RefCell::default(),
        }
    }
}

impl Recent {
    /// The name, if [`Names::symbol`] has given it to this thread and it still holds.
    #[inline(always)]
    pub(super) fn known(&self, symbol: Symbol<'_>) -> Option<&'static str> {
        let (era, known) = &*self.symbols.try_borrow().ok()?;
        known.get(&symbol.address()).copied().filter(|_| *era == symbol.era)
    }
}

impl Names {
    /// `None` if there are too many.
    pub(super) fn kernel(&self, recent: &Recent, name: &CStr) -> Option<&'static str> {
        let slot = &recent.by_address[FxBuildHasher.hash_one(name.as_ptr()) as usize % RECENT];
        // An address may be used again once its module is unloaded, so only the text can be trusted.
        if slot.get().as_bytes() != name.to_bytes() {
            slot.set(self.kernels.get_cached(name.to_str().ok()?, &mut recent.all.borrow_mut())?);
        }
        Some(slot.get())
    }

    pub(super) fn symbol(&self, recent: &Recent, symbol: Symbol<'_>) -> Option<&'static str> {
        let (era, known) = &mut *recent.symbols.borrow_mut();
        if std::mem::replace(era, symbol.era) != symbol.era {
            known.clear();
        }
        known.get(&symbol.address()).copied().or_else(|| {
            self.kernel(recent, symbol.text())
                .inspect(|name| _ = known.insert(symbol.address(), name))
        })
    }

    pub(super) fn card(&self, device: u32) -> &'static Card {
        let known = lock(&self.cards).get(&device).copied();
        let asked = || {
            let card = cuda::driver()?.card(device).ok()?;
            Some(*lock(&self.cards).entry(device).or_insert_with(|| Box::leak(Box::new(card))))
        };
        known.or_else(asked).unwrap_or_default()
    }
}

/// Turns C++ symbols into names, each once.
#[derive(Default)]
pub(crate) struct Demangler(FxHashMap<&'static str, &'static str>);

impl Demangler {
    pub(crate) fn readable(&mut self, name: &'static str) -> &'static str {
        if !name.starts_with("_Z") {
            return name;
        }
        self.0.entry(name).or_insert_with(|| {
            let symbol = cpp_demangle::Symbol::new(name).ok();
            symbol.and_then(|symbol| symbol.demangle().ok()).map_or(name, |text| text.leak())
        })
    }
}
