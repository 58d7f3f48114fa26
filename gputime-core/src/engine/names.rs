//! The names of kernels and devices.

use std::cell::{Cell, RefCell};
use std::ffi::CStr;
use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use crate::base::intern::Interner;
use crate::driver::{self, FunctionHandle};

static KERNELS: Interner = Interner::new(8192);

/// A lasting copy of a kernel's name, unless there are too many.
#[inline]
pub(super) fn kernel_name(name: &CStr) -> Option<&'static str> {
    const RECENT: usize = 64;
    thread_local! {
        static NAMES: [Cell<&'static str>; RECENT] = const { [const { Cell::new("") }; RECENT] };
        static SEEN: RefCell<FxHashSet<&'static str>> = RefCell::default();
    }
    let slot = FxBuildHasher.hash_one(name.as_ptr()) as usize % RECENT;
    // An address may be used again once its module is unloaded, so only the text can be trusted.
    let recent = NAMES.with(|names| names[slot].get());
    if recent.as_bytes() == name.to_bytes() {
        return Some(recent);
    }
    let name = name.to_str().ok()?;
    let name = SEEN.try_with(|seen| KERNELS.get_cached(name, &mut seen.borrow_mut())).ok()??;
    NAMES.with(|names| names[slot].set(name));
    Some(name)
}

/// The name of a kernel that is being launched.
#[inline]
pub(crate) fn function_name(function: FunctionHandle) -> Option<&'static str> {
    driver::driver()?.function_name(function, kernel_name)
}

pub(super) fn device_name(device: u32) -> &'static str {
    static DEVICES: Interner = Interner::new(256);
    let name = driver::driver().and_then(|driver| driver.device_name(device).ok());
    name.and_then(|name| DEVICES.get(&name)).unwrap_or_default()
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
