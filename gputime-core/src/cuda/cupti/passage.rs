//! A thread's way into a driver call and out again, which makes an [`ApiCall`] of it.

use std::cell::Cell;
use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use super::allocator;
use super::api::CallbackData;
use super::buffers::{Serial, SerialRange};
use super::calls::{ApiCall, Effect, Function, Role, Symbol};
use super::graphs::{Change, Replay};
use super::nodes::Origin;
use super::recording::Recording;
use super::session::{Cupti, Listener};
use crate::base::Nanos;
use crate::cuda::{ContextHandle, CudaError};
use crate::sys;

/// The driver call that a thread is in.
#[derive(Clone, Copy)]
pub(super) struct Entered {
    pub(super) began: Nanos,
    /// 0 for a plain launch, which gives no executable graph its nodes.
    pub(super) correlation: u32,
    /// The first buffer that it may use.
    pub(super) first: Serial,
    /// The id of the graph node that it has made, or 0 if ids are not being kept.
    pub(super) node: Option<u64>,
    pub(super) recording: Recording,
}

thread_local! {
    pub(super) static ENTERED: Cell<Option<Entered>> = const { Cell::new(None) };
    /// The buffer that this thread was given last, with its size.
    pub(super) static LATEST_OF_THREAD: Cell<(Serial, usize)> = const { Cell::new((0, 0)) };
}

impl Entered {
    #[inline(always)]
    fn now(recording: Recording) -> Self {
        let first = LATEST_OF_THREAD.get().0;
        Self { first, began: sys::now(), correlation: 0, node: None, recording }
    }

    pub(super) fn origin(self) -> Origin {
        Origin { began: self.began, correlation: self.correlation }
    }
}

/// [`cross`], on the way into a plain launch. False, with nothing done, if there is more to do.
#[inline(always)]
pub(super) fn enter_plainly(cupti: &Cupti, listener: &impl Listener) -> bool {
    let is_plain = ENTERED.get().is_none() && cupti.tariff.get().is_some();
    if is_plain {
        ENTERED.replace(Some(Entered::now(cupti.record_work(listener.wants()))));
    }
    is_plain
}

/// As [`enter_plainly`], on the way out.
///
/// # Safety
/// `data` must be of the exit of a call of `function`, which launches a single kernel.
#[inline(always)]
pub(super) unsafe fn leave_plainly(
    cupti: &Cupti,
    listener: &impl Listener,
    function: &Function,
    data: &CallbackData,
) -> bool {
    // SAFETY: on exit it points to the call's `CUresult`.
    let (Some(Entered { began, first, node: None, recording, .. }), Some(0), false) =
        (ENTERED.get(), unsafe { data.result.as_ref() }, data.symbol.is_null())
    else {
        return false;
    };
    let call = ApiCall {
        function: function.name,
        effect: Effect::Launch,
        is_single: true,
        correlation: data.correlation,
        began,
        took: if recording.is_wanted { sys::now() - began } else { 0 },
        is_wanted: true,
        result: Ok(()),
        node: None,
        buffers: SerialRange { first, last: cupti.latest.load(Relaxed) },
        // SAFETY: it is of a launch, and not null.
        kernel: Some(unsafe { kernel_of(cupti, data) }),
        replay: None,
    };
    let is_done = if recording.is_wanted { listener.takes(&call) } else { !recording.is_on() };
    if is_done {
        cupti.leak_watch.note(Effect::Launch);
        ENTERED.take();
        cupti.release(recording);
    }
    is_done
}

/// For either callback of any driver call.
///
/// # Safety
/// `data` must be of a call of `function`.
pub(super) unsafe fn cross(cupti: &'static Cupti, function: &Function, data: &CallbackData) {
    if function.brings_peers {
        let _ = cupti.gate.expect_peers(&cupti.symbols).map_err(|error| cupti.fail(error));
    }
    let role = function.role;
    if let Some(deal) = function.deal {
        // SAFETY: the caller vouches for the data.
        unsafe { allocator::cross(cupti, deal, matches!(role, Role::Timed(_)), data) };
    }
    let is_of_graph =
        matches!(role, Role::Timed(Effect::Replay) | Role::Graph(_) | Role::MakesGraph);
    if matches!(role, Role::Trivial | Role::Shares | Role::Deals) || is_of_graph && !cupti.keep() {
        return;
    }
    let earlier = ENTERED.take();
    // SAFETY: the caller vouches for the data.
    unsafe {
        match (data.is_exit, earlier) {
            (0, _) => enter(cupti, role, data),
            (_, Some(entered)) => leave(cupti, function, data, entered),
            (_, None) => {}
        }
    }
    // Only now, so that whoever closes the gate finds the call's ticket on its way.
    if let Some(earlier) = earlier {
        cupti.release(earlier.recording);
    }
}

/// # Safety
/// `data` must be of a call that has this role.
unsafe fn enter(cupti: &'static Cupti, role: Role, data: &CallbackData) {
    if !matches!(role, Role::Timed(Effect::Sync | Effect::Query)) {
        cupti.prepare((!data.context.is_null()).then_some(ContextHandle(data.context)));
    }
    if matches!(role, Role::Graph(Change::Destroys)) {
        // SAFETY: the call destroys a graph.
        cupti.graphs.begin_destroying(unsafe { graph_of(data) });
    }
    let recording = match role {
        Role::Timed(Effect::Launch | Effect::Transfer) => cupti.record_work(cupti.listener.wants()),
        // SAFETY: a replay has the parameters of `cuGraphLaunch`.
        Role::Timed(Effect::Replay) => cupti.record_replay(unsafe { graph_of(data) }),
        _ => Recording::default(),
    };
    ENTERED.set(Some(Entered { correlation: data.correlation, ..Entered::now(recording) }));
}

/// # Safety
/// `data` must be of the exit of a call of that function.
unsafe fn leave(
    cupti: &Cupti,
    &Function { name: function, role, is_single, .. }: &Function,
    data: &CallbackData,
    entered @ Entered { began, first, node, recording, .. }: Entered,
) {
    // SAFETY: on exit it points to the call's `CUresult`.
    let code = unsafe { data.result.as_ref() }.copied().unwrap_or(0);
    let effect = match role {
        Role::Timed(effect) => effect,
        Role::Graph(Change::Destroys) => {
            cupti.graphs.end_destroying(code == 0);
            // It is the collector that forgets the nodes.
            if cupti.graphs.nodes.is_some() {
                cupti.listener.wake();
            }
            return;
        }
        Role::Graph(change) if code == 0 => {
            // SAFETY: the change is that of this function, which has succeeded.
            return unsafe { cupti.graphs.note(change, data, entered.origin()) };
        }
        _ => return,
    };
    let took = sys::now() - began;
    sys::watch_for_exit();
    cupti.leak_watch.note(effect);
    if recording.is_on() && !recording.is_wanted {
        cupti.gate.note_needless(took);
    }
    let did = |wanted| code == 0 && effect == wanted;
    // SAFETY: a launch has its kernel's name, and a replay the parameters of `cuGraphLaunch`.
    let (kernel, mut replay) = unsafe {
        (
            (did(Effect::Launch) && !data.symbol.is_null()).then(|| kernel_of(cupti, data)),
            did(Effect::Replay).then(|| Replay::of(&cupti.graphs, &cupti.symbols, function, data)),
        )
    };
    if let Some(replay) = &mut replay {
        // SAFETY: as above.
        let (graph, took) = (unsafe { graph_of(data) }, replay.returned - began);
        let times = cupti.graphs.replays.note(graph, recording.is_wanted, recording.is_on(), took);
        if let Some(Some(tariff)) = cupti.tariff.get() {
            replay.cost =
                tariff.charge_replay(cupti.meter, times, recording.record, recording.is_wanted);
        }
    }
    if let (Some(nodes), Some(node), Some(kernel)) = (&cupti.graphs.nodes, node, kernel) {
        nodes.set_name(node, cupti.listener.intern(kernel.text()));
    }
    let call = ApiCall {
        function,
        effect,
        is_single,
        correlation: data.correlation,
        began,
        took,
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
/// `data` must be of a call that launches or destroys a graph.
unsafe fn graph_of(data: &CallbackData) -> usize {
    // SAFETY: the graph is its first parameter.
    unsafe { data.parameters.read() }.addr()
}

/// # Safety
/// `data` must be of a launch, and its symbol not null.
#[inline(always)]
unsafe fn kernel_of<'a>(cupti: &Cupti, data: &'a CallbackData) -> Symbol<'a> {
    Symbol { first: data.symbol, lifetime: PhantomData, era: cupti.era.load(Acquire) }
}
