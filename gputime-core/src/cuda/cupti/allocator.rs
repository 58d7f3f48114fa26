//! Times the driver calls that allocate and free, and reads what they did.

use std::cell::Cell;
use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::api::CallbackData;
use super::deal::Deal;
use super::session::Cupti;
use crate::base::Nanos;
use crate::model::allocation::{Answer, MemoryNews};
use crate::model::driver_time::DriverTime;
use crate::model::schema::Blind;
use crate::sys;

const OUT_OF_MEMORY: u32 = 2;

/// The call that a thread is in.
#[derive(Clone, Copy)]
struct Dealing {
    /// CUPTI can be attached and detached during a call, so an exit may be that of another.
    correlation: u32,
    began: Nanos,
    /// It has made a node of a graph instead.
    is_captured: bool,
}

thread_local! {
    static DEALING: Cell<Option<Dealing>> = const { Cell::new(None) };
}

/// The thread's driver call has made a node.
pub(super) fn note_node() {
    DEALING.set(DEALING.get().map(|dealing| Dealing { is_captured: true, ..dealing }));
}

/// For either callback. A call that `waits` for the device has its time counted as that.
///
/// # Safety
/// `data` must be of a call that makes this deal.
pub(super) unsafe fn cross(cupti: &Cupti, deal: Deal, waits: bool, data: &CallbackData) {
    let (correlation, now) = (data.correlation, sys::now());
    if data.is_exit == 0 {
        return DEALING.set(Some(Dealing { correlation, began: now, is_captured: false }));
    }
    let Some(dealing) = DEALING.take().filter(|dealing| dealing.correlation == correlation) else {
        return;
    };
    let allocating = if waits { 0 } else { now - dealing.began };
    let allocations = i64::from(!matches!(deal, Deal::Frees { .. } | Deal::Rearranges));
    cupti.listener.spent(DriverTime { allocating, allocations, ..DriverTime::default() });
    if cupti.listener.follows_memory()
        // SAFETY: the caller vouches for the data, which is of an exit.
        && let Some(news) = unsafe { news(cupti, deal, dealing, data) }
    {
        tell(cupti, news);
    }
}

/// # Safety
/// `resource` must be a `CUpti_ResourceData`.
pub(super) unsafe fn note_end_of_context(cupti: &Cupti, resource: *const *const c_void) {
    if cupti.listener.follows_memory() {
        // SAFETY: it begins with the context.
        tell(cupti, MemoryNews::ContextEnds(unsafe { resource.read() }.addr()));
    }
}

fn tell(cupti: &Cupti, news: MemoryNews) {
    // A panic in a subscriber must not unwind into the driver.
    let _ = catch_unwind(AssertUnwindSafe(|| cupti.listener.memory(news)));
}

/// # Safety
/// `data` must be of the exit of a call that makes this deal.
unsafe fn news(
    cupti: &Cupti,
    deal: Deal,
    dealing: Dealing,
    data: &CallbackData,
) -> Option<MemoryNews> {
    // SAFETY: the deal says what the parameters are, and each is as wide as a pointer. Those that point
    // to a result are read only once the call has written it.
    unsafe {
        let number = |place| data.parameters.add(place).read().addr() as u64;
        let written = |place| data.parameters.add(place).read().cast::<u64>().as_ref().copied();
        let succeeded = match data.result.as_ref()? {
            0 => true,
            &OUT_OF_MEMORY => false,
            _ => return None,
        };
        let bytes = match deal {
            Deal::Frees { .. } if succeeded && !dealing.is_captured => {
                return Some(MemoryNews::Freed { address: number(0), began: dealing.began });
            }
            Deal::Frees { .. } | Deal::Pins | Deal::Rearranges => return None,
            Deal::Allocates { .. } | Deal::Reserves => {
                Some(number(1)).filter(|bytes| *bytes > 0)?
            }
            Deal::AllocatesRows if succeeded => written(1)?.saturating_mul(number(3)),
            Deal::AllocatesRows => number(2).saturating_mul(number(3)),
            Deal::Makes(_) => 0,
        };
        let answer = match deal {
            _ if !succeeded => Answer::Refused,
            _ if dealing.is_captured => Answer::Hidden(Blind::Graph),
            // Nothing says which device it is on.
            _ if data.context.is_null() => Answer::Hidden(Blind::Indirect),
            Deal::Reserves => Answer::Hidden(Blind::Indirect),
            Deal::Makes(why) => Answer::Hidden(why),
            _ => Answer::Given {
                address: written(0)?,
                context: (!deal.is_with_pool()).then_some(data.context.addr()),
            },
        };
        let mut device = 0;
        if !data.context.is_null() {
            let _ = cupti.symbols.cuptiGetDeviceId(data.context, &mut device);
        }
        Some(MemoryNews::Asked { device, bytes, answer })
    }
}
