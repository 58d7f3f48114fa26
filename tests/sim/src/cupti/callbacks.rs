//! The subscriber, and what it is told round each driver call.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::ffi::{c_char, c_void};
use std::ptr::null;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::{buffers, functions};
use crate::api::lock;
use crate::process::{self, undefined};
use crate::status::Status;
use crate::table::Handle;
use crate::{clock, thread};

pub(super) const DRIVER_API: u32 = 1;
pub(super) const RESOURCE: u32 = 3;
pub(super) const STATE: u32 = 6;
const CONTEXT_DESTROY_STARTING: u32 = 2;
const MODULE_UNLOAD_STARTING: u32 = 7;
const GRAPH_NODE_CREATED: u32 = 13;
const GRAPH_NODE_DESTROY_STARTING: u32 = 14;
const GRAPH_NODE_CLONED: u32 = 20;
const FATAL_ERROR: u32 = 1;

pub(super) type Callback = unsafe extern "C" fn(usize, u32, u32, *const c_void);

pub(super) struct Subscriber {
    pub(super) callback: Callback,
    pub(super) user_data: usize,
    /// Each a domain and an id.
    pub(super) enabled: BTreeSet<(u32, u32)>,
}

/// What has happened to a node of a graph. Its handle is its id.
#[derive(Clone, Copy)]
pub(crate) enum News {
    Created(u64),
    Cloned { node: u64, original: u64 },
    Destroying(u64),
}

/// Until CUPTI is first used, a driver call costs no more for it.
pub(super) static IN_USE: AtomicBool = AtomicBool::new(false);

thread_local! {
    static IN_CLIENT: Cell<bool> = const { Cell::new(false) };
    /// The correlation id of a call whose callback was switched off between its entry and its exit. All
    /// the thread's later calls have it too. With it is how often CUPTI had been detached.
    static STUCK: Cell<Option<(u32, u64)>> = const { Cell::new(None) };
}

/// `CUpti_CallbackData`.
#[repr(C)]
struct CallbackData {
    is_exit: u32,
    function: *const c_char,
    parameters: *const c_void,
    result: *const Status,
    symbol: *const c_char,
    context: Handle,
    context_id: u32,
    scratch: *mut u64,
    correlation: u32,
}

pub(super) fn call_client(callback: impl FnOnce()) {
    let outer = IN_CLIENT.replace(true);
    callback();
    IN_CLIENT.set(outer);
}

pub(super) fn is_in_callback() -> bool {
    IN_CLIENT.get()
}

pub(super) fn forbid_in_callback(function: &str) {
    if is_in_callback() {
        undefined(&format!("{function} was called inside a CUPTI callback"));
    }
}

/// Returns whether anything listened.
fn tell<T>(domain: u32, id: u32, data: &T) -> bool {
    let wanted = |subscriber: &&Subscriber| subscriber.enabled.contains(&(domain, id));
    let found = lock().tracer.subscriber.as_ref().filter(wanted).map(|s| (s.callback, s.user_data));
    if let Some((callback, user_data)) = found {
        // SAFETY: the client gave it as a subscriber's callback, and the data is of that domain.
        call_client(|| unsafe { callback(user_data, domain, id, (&raw const *data).cast()) });
    }
    found.is_some()
}

/// Runs a driver call between its callbacks. `shown` stands for its parameters.
///
/// The records are reserved after `enqueue`, and before `finish`, which may block.
pub(crate) fn around<T>(
    name: &str,
    id: Option<u32>,
    shown: [Handle; 2],
    enqueue: impl FnOnce() -> Result<T, Status>,
    finish: impl FnOnce(T) -> Result<(), Status>,
) -> Result<(), Status> {
    if !IN_USE.load(Relaxed) || process::admit(name).is_err() {
        // CUPTI may be attached while the call is under way.
        let queued = enqueue().inspect(|_| _ = IN_USE.load(Relaxed).then(buffers::place_records));
        return queued.and_then(finish);
    }
    forbid_in_callback(name);
    let (correlation, detaches, symbol) = {
        let mut sim = lock();
        let named =
            shown.into_iter().find(|it| name.starts_with("cuLaunch") && *it != Handle::NULL);
        let symbol = named.and_then(|kernel| sim.record_name(kernel));
        let stuck = STUCK.get().filter(|(_, detaches)| *detaches == sim.tracer.detaches);
        let (correlation, detaches) =
            stuck.unwrap_or((sim.tracer.next_correlation(), sim.tracer.detaches));
        (correlation, detaches, symbol.map_or(null(), std::ptr::with_exposed_provenance))
    };
    let mut scratch = 0;
    let mut tell_site = |result: Option<&Status>| {
        let Some(id) = id else { return false };
        let data = CallbackData {
            is_exit: result.is_some().into(),
            function: functions::name(id).unwrap_or_default().as_ptr(),
            parameters: shown.as_ptr().cast(),
            result: result.map_or(null(), std::ptr::from_ref),
            symbol,
            context: thread::current_context().unwrap_or(Handle::NULL),
            context_id: 0,
            scratch: &mut scratch,
            correlation,
        };
        tell(DRIVER_API, id, &data)
    };

    let has_entered = tell_site(None);
    if name == "cuModuleUnload" {
        tell(RESOURCE, MODULE_UNLOAD_STARTING, &[0usize; 3]);
    }
    if name == "cuCtxDestroy_v2" {
        tell(RESOURCE, CONTEXT_DESTROY_STARTING, &[shown[0], Handle::NULL, Handle::NULL]);
    }
    if name.starts_with("cuLaunch") || name == "cuGraphLaunch" {
        let toll = lock().tracer.toll();
        clock::pause(toll);
    }
    thread::CORRELATION.set(correlation);
    let queued = enqueue();
    let news = lock().tracer.news.remove(&thread::id());
    news.into_iter().flatten().for_each(tell_news);
    buffers::place_records();
    let result = queued.and_then(finish);
    if !tell_site(Some(&result.err().unwrap_or(Status::SUCCESS))) && has_entered {
        STUCK.set(Some((correlation, detaches)));
    }
    result
}

fn tell_news(news: News) {
    let (id, node, original) = match news {
        News::Created(node) => (GRAPH_NODE_CREATED, node, 0),
        News::Cloned { node, original } => (GRAPH_NODE_CLONED, node, original),
        News::Destroying(node) => (GRAPH_NODE_DESTROY_STARTING, node, 0),
    };
    // A `CUpti_GraphData`, in a `CUpti_ResourceData`.
    let graph = [0, 0, node, original, 0, 0, 0];
    tell(RESOURCE, id, &[null(), null(), graph.as_ptr()]);
}

/// Says that CUPTI cannot go on, and detaches it. The buffers that it has are never given back.
pub(super) fn fail() {
    /// `CUpti_StateData`.
    #[repr(C)]
    struct Notice(u32, *const c_char);
    tell(STATE, FATAL_ERROR, &Notice(8, c"the simulator was told to fail".as_ptr()));
    let tracer = &mut lock().tracer;
    tracer.subscriber = None;
    tracer.kinds.clear();
    tracer.buffers.abandon();
}
