//! Sorts CUPTI's callbacks, and meters those of driver calls.

use std::ffi::{CStr, c_char, c_void};
use std::sync::atomic::Ordering::SeqCst;

use super::allocator;
use super::api::{
    CONTEXT_DESTROYING, CallbackData, DRIVER_API, FATAL_ERROR, MODULE_UNLOADING, RESOURCE, STATE,
};
use super::calls::{Effect, Function, Role};
use super::passage::{self, ENTERED, Entered};
use super::recording::Recording;
use super::session::{Cupti, Listener, OWN, Own, loaded};
use crate::base::warn_once;
use crate::model::cost::{Lap, Part};
use crate::sys;

/// # Safety
/// `listener` must be the address of CUPTI's listener, and that must be an `L`.
pub(super) unsafe extern "C" fn callback<L: Listener>(
    listener: *mut c_void,
    domain: u32,
    id: u32,
    data: *const CallbackData,
) {
    // SAFETY: the caller vouches for the listener, and the rest is as CUPTI gave it.
    let handle = move || unsafe { sort(&*listener.cast::<L>(), domain, id, data) };
    match Lap::begin() {
        None => handle(),
        // SAFETY: as above.
        Some(lap) => unsafe { meter(lap, domain, id, data, handle) },
    }
}

#[inline(always)]
fn listening() -> Option<&'static Cupti> {
    loaded().filter(|cupti| sys::may_call_driver() && !cupti.has_stopped())
}

/// The function that the program is calling, if this is a callback of one.
#[inline(always)]
fn called(domain: u32, id: u32) -> Option<(&'static Cupti, &'static Function)> {
    let cupti = listening().filter(|_| (domain, OWN.get()) == (DRIVER_API, Own::No))?;
    Some((cupti, cupti.functions.get(id as usize)?.as_ref()?))
}

/// Between two launches a real program pushes all of this out of the processor's nearest caches, so the
/// cost is that of the code's length and jumps. A plain launch therefore has a short, straight way.
///
/// # Safety
/// `data` must be what CUPTI gave with `domain` and `id`.
#[inline(never)]
unsafe fn sort(listener: &impl Listener, domain: u32, id: u32, data: *const CallbackData) {
    // SAFETY: the domain says what the data is, and the function what call it is of.
    unsafe {
        if let Some((cupti, function @ Function { is_single: true, .. })) = called(domain, id) {
            let is_handled = match (*data).is_exit {
                0 => passage::enter_plainly(cupti, listener),
                _ => passage::leave_plainly(cupti, listener, function, &*data),
            };
            if is_handled {
                return;
            }
        }
        sort_others(domain, id, data);
    }
}

/// # Safety
/// As for [`sort`].
#[cold]
#[inline(never)]
unsafe fn sort_others(domain: u32, id: u32, data: *const CallbackData) {
    let Some(cupti) = listening() else {
        return;
    };
    // SAFETY: the domain says what the data is, and it lasts until this returns.
    unsafe {
        match (domain, id, OWN.get()) {
            (DRIVER_API, _, Own::No) => {
                if let Some(Some(function)) = cupti.functions.get(id as usize) {
                    passage::cross(cupti, function, &*data);
                }
            }
            (DRIVER_API, _, Own::Detaching) if (*data).is_exit != 0 => cupti.finalize(),
            (RESOURCE, CONTEXT_DESTROYING | MODULE_UNLOADING, _) => {
                cupti.era.fetch_add(1, SeqCst);
                cupti.graphs.nodes.as_ref().inspect(|nodes| nodes.note_unloading());
                if id == CONTEXT_DESTROYING {
                    allocator::note_end_of_context(cupti, data.cast());
                }
            }
            (RESOURCE, _, Own::No) if cupti.keep() => {
                allocator::note_node();
                let call = ENTERED.get();
                let origin = call.map(Entered::origin).unwrap_or_default();
                let node = match &cupti.graphs.nodes {
                    Some(nodes) => nodes.note(&cupti.symbols, id, data.cast(), origin),
                    None => Some(0),
                };
                ENTERED.set(call.map(|call| Entered { node: node.or(call.node), ..call }));
            }
            (STATE, FATAL_ERROR, _) => fatal_error(cupti, &*data.cast()),
            _ => {}
        }
    }
}

/// Runs `handle`, and charges for the callbacks that the lap stands for.
///
/// # Safety
/// As for [`sort`].
#[cold]
unsafe fn meter(lap: Lap, domain: u32, id: u32, data: *const CallbackData, handle: impl FnOnce()) {
    let earlier = ENTERED.get();
    handle();
    let took = lap.end();
    let Some((cupti, function)) = called(domain, id) else {
        return;
    };
    let (effect, began, recording) = match (function.role, ENTERED.get().or(earlier)) {
        (Role::Timed(effect), Some(Entered { began, recording, .. })) => (effect, began, recording),
        // Like a query, it has callbacks and no record.
        (Role::Deals, _) => (Effect::Query, lap.began, Recording::default()),
        _ => return,
    };
    cupti.meter.add(if recording.is_wanted { Part::Work } else { Part::Attached }, took);
    // SAFETY: it is of a driver call.
    if let Some(Some(tariff)) = cupti.tariff.get().filter(|_| unsafe { (*data).is_exit != 0 }) {
        tariff.charge(cupti.meter, effect, recording.record, lap.began - began, lap.weight);
    }
}

/// `CUpti_StateData`.
#[repr(C)]
struct Notice {
    code: u32,
    message: *const c_char,
}

/// # Safety
/// The message must be null or a C string.
unsafe fn fatal_error(cupti: &Cupti, &Notice { code, message }: &Notice) {
    cupti.note_stop();
    // SAFETY: the caller vouches for it.
    let message = if message.is_null() { c"" } else { unsafe { CStr::from_ptr(message) } };
    warn_once!(
        "CUPTI has stopped with error {code} ({message:?}), so GPU work is lost from here on; \
         GPUTIME_ENGINE=events does not need it"
    );
    cupti.listener.wake();
}
