//! Turns CUPTI's callbacks into [`ApiCall`]s.

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_void};
use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};

use super::api::{
    CONTEXT_DESTROYING, CallbackData, DRIVER_API, FATAL_ERROR, MODULE_UNLOADING, RESOURCE, STATE,
};
use super::buffers::{Serial, SerialRange};
use super::calls::{ApiCall, Effect, Role, Symbol};
use super::graphs::{Change, Replay};
use super::recording::Recording;
use super::session::{Cupti, OWN, Own, loaded};
use crate::base::{Nanos, warn_once};
use crate::cuda::{ContextHandle, CudaError};
use crate::model::cost::{Lap, Part};
use crate::sys;

/// The driver call that a thread is in.
#[derive(Clone, Copy)]
struct Entered {
    began: Nanos,
    /// The first buffer that it may use.
    first: Serial,
    /// The id of the graph node that it has made, or 0 if ids are not being kept.
    node: Option<u64>,
    recording: Recording,
}

thread_local! {
    static ENTERED: Cell<Option<Entered>> = const { Cell::new(None) };
    /// The buffer that this thread was given last, with its size.
    pub(super) static LATEST_OF_THREAD: Cell<(Serial, usize)> = const { Cell::new((0, 0)) };
}

pub(super) unsafe extern "C" fn callback(
    _: *mut c_void,
    domain: u32,
    id: u32,
    data: *const CallbackData,
) {
    let Some(cupti) = loaded().filter(|cupti| sys::may_call_driver() && !cupti.has_stopped())
    else {
        return;
    };
    // SAFETY: the domain says what the data is, and it lasts until this returns.
    unsafe {
        match (domain, id, OWN.get()) {
            (DRIVER_API, _, Own::No) => driver_call(cupti, id, &*data),
            (DRIVER_API, _, Own::Detaching) if (*data).is_exit != 0 => cupti.finalize(),
            (RESOURCE, CONTEXT_DESTROYING | MODULE_UNLOADING, _) => {
                cupti.era.fetch_add(1, SeqCst);
                cupti.graphs.nodes.as_ref().inspect(|nodes| nodes.note_unloading());
            }
            (RESOURCE, _, Own::No) if cupti.keep() => {
                let call = ENTERED.get();
                let began = call.map_or(0, |call| call.began);
                let node = match &cupti.graphs.nodes {
                    Some(nodes) => nodes.note(&cupti.symbols, id, data.cast(), began),
                    None => Some(0),
                };
                ENTERED.set(call.map(|call| Entered { node: node.or(call.node), ..call }));
            }
            (STATE, FATAL_ERROR, _) => fatal_error(cupti, &*data.cast()),
            _ => {}
        }
    }
}

/// # Safety
/// `data` must be what CUPTI gave with `id`.
unsafe fn driver_call(cupti: &'static Cupti, id: u32, data: &CallbackData) {
    let Some(&Some((function, role))) = cupti.functions.get(id as usize) else {
        return;
    };
    let is_of_graph =
        matches!(role, Role::Timed(Effect::Replay) | Role::Graph(_) | Role::MakesGraph);
    if matches!(role, Role::Trivial) || is_of_graph && !cupti.keep() {
        return;
    }
    let (lap, earlier) = (Lap::begin(), ENTERED.take());
    // SAFETY: the role is that of this function.
    let call = unsafe {
        match data.is_exit {
            0 => Some(enter(cupti, role, data)),
            _ => earlier.inspect(|entered| leave(cupti, function, role, data, entered)),
        }
    };
    // Only now, so that whoever closes the gate finds the call's ticket on its way.
    if let Some(earlier) = earlier {
        cupti.release(earlier.recording);
    }
    if let (Some(lap), Some(call), Role::Timed(effect)) = (lap, call, role) {
        let Recording { is_wanted, is_on, .. } = call.recording;
        cupti.meter.add(if is_wanted { Part::Work } else { Part::Attached }, lap.end());
        if let Some(Some(tariff)) = cupti.tariff.get().filter(|_| data.is_exit != 0) {
            tariff.charge(cupti.meter, effect, is_on, lap.began - call.began, lap.weight);
        }
    }
}

/// # Safety
/// `data` must be of a call that has this role.
unsafe fn enter(cupti: &'static Cupti, role: Role, data: &CallbackData) -> Entered {
    if !matches!(role, Role::Timed(Effect::Sync | Effect::Query)) {
        cupti.prepare((!data.context.is_null()).then_some(ContextHandle(data.context)));
    }
    let recording = match role {
        Role::Timed(Effect::Launch | Effect::Transfer) => cupti.record_work(),
        // SAFETY: a replay has the parameters of `cuGraphLaunch`.
        Role::Timed(Effect::Replay) => cupti.record_replay(unsafe { graph_of(data) }),
        _ => Recording::default(),
    };
    let first = LATEST_OF_THREAD.get().0;
    let entered = Entered { began: sys::now(), first, node: None, recording };
    ENTERED.set(Some(entered));
    entered
}

/// # Safety
/// `data` must be of the exit of a call of `function`, which has this role.
unsafe fn leave(
    cupti: &Cupti,
    function: &'static str,
    role: Role,
    data: &CallbackData,
    &Entered { began, first, node, recording }: &Entered,
) {
    // SAFETY: on exit it points to the call's `CUresult`.
    let code = unsafe { data.result.as_ref() }.copied().unwrap_or(0);
    let effect = match role {
        Role::Timed(effect) => effect,
        Role::Graph(change) if code == 0 => {
            // SAFETY: the change is that of this function, which has succeeded.
            unsafe { cupti.graphs.note(change, data, began) };
            // It is the collector that forgets the nodes.
            if change == Change::Destroys && cupti.graphs.nodes.is_some() {
                cupti.listener.wake();
            }
            return;
        }
        _ => return,
    };
    sys::watch_for_exit();
    cupti.leak_watch.note(effect);
    if recording.is_on && !recording.is_wanted {
        cupti.gate.note_needless(sys::now() - began);
    }
    let did = |wanted| code == 0 && effect == wanted;
    // SAFETY: a launch has its kernel's name, and a replay the parameters of `cuGraphLaunch`.
    let (kernel, mut replay) = unsafe {
        (
            (did(Effect::Launch) && !data.symbol.is_null()).then(|| Symbol {
                first: data.symbol,
                lifetime: PhantomData,
                era: cupti.era.load(Acquire),
            }),
            did(Effect::Replay).then(|| Replay::of(&cupti.graphs, &cupti.symbols, function, data)),
        )
    };
    if let (Some(replay), Some(Some(tariff))) = (&mut replay, cupti.tariff.get()) {
        // SAFETY: as above.
        let graph = unsafe { graph_of(data) };
        let [took, unrecorded] =
            cupti.graphs.replays.end(graph, recording.is_on, replay.returned - began);
        replay.cost = tariff.charge_replay(cupti.meter, took, unrecorded);
    }
    if let (Some(nodes), Some(node), Some(kernel)) = (&cupti.graphs.nodes, node, kernel) {
        nodes.set_name(node, cupti.listener.intern(kernel.text()));
    }
    let call = ApiCall {
        function,
        effect,
        correlation: data.correlation,
        began,
        is_wanted: recording.is_wanted,
        result: if code == 0 { Ok(()) } else { Err(CudaError(code)) },
        node,
        buffers: SerialRange { first, last: cupti.latest.load(Relaxed) },
        kernel,
        replay,
    };
    // A panic in a subscriber must not unwind into the driver.
    let _ = catch_unwind(AssertUnwindSafe(|| cupti.listener.returned(&call)));
}

/// # Safety
/// `data` must be of a `cuGraphLaunch`.
unsafe fn graph_of(data: &CallbackData) -> usize {
    // SAFETY: the executable graph is its first parameter.
    unsafe { data.parameters.read() }.addr()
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
