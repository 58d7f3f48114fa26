//! The names of kernels and devices.

use std::cell::RefCell;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::base::intern::Interner;
use crate::driver;

static KERNELS: Interner = Interner::new(8192);

/// A lasting copy of a kernel's name, unless there are too many.
pub(crate) fn kernel_name(name: &str) -> Option<&'static str> {
    thread_local! {
        static SEEN: RefCell<FxHashSet<&'static str>> = RefCell::default();
    }
    SEEN.try_with(|seen| KERNELS.get_cached(name, &mut seen.borrow_mut())).ok()?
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
