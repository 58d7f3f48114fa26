//! What must be known of a graph to trust the records of its nodes.
//!
//! The records of a conditional node's body cannot be matched to their replay. If the graph was
//! instantiated under CUPTI they come late, and in 13.0 with no correlation id; if it is
//! older, only the last lap has any.

use std::collections::VecDeque;
use std::ffi::c_void;
use std::sync::Mutex;

use rustc_hash::{FxHashMap, FxHashSet};

use super::api::{CallbackData, Symbols};
use crate::base::{Nanos, lock};
use crate::sys;

const MODULE_UNLOADING: u32 = 7;
const NODE_CREATED: u32 = 13;
const NODE_DESTROYING: u32 = 14;
const NODE_CLONED: u32 = 20;
/// 13.4 Update 1 no longer gives a new kernel the name of an unloaded one.
const NAMES_MENDED: u32 = 130_401;
/// A node's records may come after it is destroyed, so the names of this many are kept on.
const MOST_RETIRED: usize = 16_384;

/// How replays are recorded.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Tracing {
    /// One record each.
    Whole,
    /// By node, to be put together again.
    Joined,
    /// By node, each with its name.
    Split,
}

/// What an executable graph is known to hold.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Content {
    Plain,
    Conditional,
    /// It is older than the engine, or is traced whole.
    Unknown,
}

/// A launch of a graph.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Replay {
    pub(crate) returned: Nanos,
    pub(crate) content: Content,
    pub(crate) device: u32,
    /// As records number it. Only a graph of unknown content that is traced by node has it.
    pub(crate) stream: Option<u32>,
}

/// What a driver call does to the graphs that there are.
#[derive(Clone, Copy)]
pub(super) enum Change {
    AddsCondition,
    Instantiates,
    Destroys,
}

impl Change {
    pub(super) fn of(function: &str) -> Option<Self> {
        let is = |prefix| function.starts_with(prefix);
        if is("cuGraphConditionalHandleCreate") {
            Some(Self::AddsCondition)
        } else if is("cuGraphInstantiate") {
            Some(Self::Instantiates)
        } else {
            matches!(function, "cuGraphDestroy" | "cuGraphExecDestroy").then_some(Self::Destroys)
        }
    }
}

pub(super) struct Graphs {
    pub(super) tracing: Tracing,
    names_go_stale: bool,
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    /// The addresses of graphs. One with a conditional node cannot be cloned or made a child.
    conditional: FxHashSet<usize>,
    /// By the address of an executable graph.
    contents: FxHashMap<usize, Content>,
    /// By node id. `None` where no name can be trusted.
    names: FxHashMap<u64, Option<&'static str>>,
    retired: VecDeque<u64>,
    /// When a module was last unloaded.
    unloaded: Option<Nanos>,
}

/// `CUpti_ResourceData`.
#[repr(C)]
pub(super) struct Resource {
    _context_and_stream: [usize; 2],
    /// In the callbacks of nodes, the start of a `CUpti_GraphData`: two graphs, the node, and the
    /// node that it is a clone of.
    graph: *const [*mut c_void; 4],
}

pub(super) fn resource_callbacks(tracing: Tracing) -> impl Iterator<Item = u32> {
    let for_names = [NODE_CLONED, NODE_DESTROYING, MODULE_UNLOADING];
    for_names.into_iter().filter(move |_| tracing == Tracing::Split).chain([NODE_CREATED])
}

/// Gives the id of the node that has been made, if that is the news, or 0 if ids are not kept.
///
/// # Safety
/// `resource` must be what CUPTI gave with `id`.
pub(super) unsafe fn note_resource(
    graphs: &Graphs,
    symbols: &Symbols,
    id: u32,
    resource: *const Resource,
) -> Option<u64> {
    if graphs.tracing != Tracing::Split {
        return (id == NODE_CREATED).then_some(0);
    }
    if id == MODULE_UNLOADING {
        lock(&graphs.known).unloaded = Some(sys::now());
        return None;
    }
    let node_id = |place: usize| {
        let mut node = 0;
        // SAFETY: the other callbacks are all of nodes, which are alive during them.
        unsafe {
            let handles = (*resource).graph.as_ref()?;
            symbols.cuptiGetGraphNodeId(handles[place], &mut node).ok().map(|()| node)
        }
    };
    let node = node_id(2).unwrap_or(0);
    let original = (id == NODE_CLONED).then(|| node_id(3)).flatten();
    let known = &mut *lock(&graphs.known);
    match id {
        NODE_CREATED if graphs.names_go_stale && known.unloaded.is_some() => {
            known.names.insert(node, None);
        }
        NODE_CLONED => match original.and_then(|original| known.names.get(&original)) {
            Some(&name) => _ = known.names.insert(node, name),
            None => _ = known.names.remove(&node),
        },
        NODE_DESTROYING if known.names.contains_key(&node) => {
            known.retired.push_back(node);
            if known.retired.len() > MOST_RETIRED {
                known.retired.pop_front().and_then(|oldest| known.names.remove(&oldest));
            }
        }
        _ => {}
    }
    (id == NODE_CREATED).then_some(node)
}

impl Graphs {
    pub(super) fn new(tracing: Tracing, version: u32) -> Self {
        Self { tracing, names_go_stale: version < NAMES_MENDED, known: Mutex::default() }
    }

    /// # Safety
    /// `data` must be of a call that has made that change.
    pub(super) unsafe fn note(&self, change: Change, data: &CallbackData) {
        // SAFETY: every version of these functions begins with the parameters that are read.
        let parameter = |place| unsafe { data.parameters.add(place).read() };
        let known = &mut *lock(&self.known);
        match change {
            Change::AddsCondition => _ = known.conditional.insert(parameter(1).addr()),
            Change::Instantiates => {
                let is_conditional = known.conditional.contains(&parameter(1).addr());
                let content = if is_conditional { Content::Conditional } else { Content::Plain };
                // SAFETY: the call has written the executable graph there.
                known.contents.insert(unsafe { parameter(0).cast::<usize>().read() }, content);
            }
            Change::Destroys => {
                known.conditional.remove(&parameter(0).addr());
                known.contents.remove(&parameter(0).addr());
            }
        }
    }

    /// Notes the kernel of a launch that was captured.
    pub(super) fn name_node(&self, node: u64, name: impl FnOnce() -> Option<&'static str>) {
        if node != 0 {
            let name = name();
            lock(&self.known).names.insert(node, name);
        }
    }

    /// The name of a node's kernel, whose record is in a buffer that was `lent` then. The name
    /// `in_record` is a last resort, and is not read if its module may have gone.
    pub(super) fn node_name(
        &self,
        node: u64,
        lent: Nanos,
        in_record: impl FnOnce() -> Option<&'static str>,
    ) -> Option<&'static str> {
        // The lock also keeps a module from being unloaded meanwhile.
        let known = (self.tracing == Tracing::Split).then(|| lock(&self.known))?;
        let is_alive = known.unloaded.is_none_or(|unloaded| unloaded < lent);
        known.names.get(&node).copied().unwrap_or_else(|| is_alive.then(in_record)?)
    }
}

impl Replay {
    /// # Safety
    /// `data` must be of a call of `function`, a `cuGraphLaunch`, that has succeeded.
    pub(super) unsafe fn of(
        graphs: &Graphs,
        symbols: &Symbols,
        function: &str,
        data: &CallbackData,
    ) -> Self {
        let mut replay =
            Self { returned: sys::now(), content: Content::Unknown, device: 0, stream: None };
        // SAFETY: the parameters are the graph and the stream, and each call writes one integer.
        unsafe {
            let _ = symbols.cuptiGetDeviceId(data.context, &mut replay.device);
            if graphs.tracing == Tracing::Whole {
                return replay;
            }
            let [graph, stream] = data.parameters.cast::<[*mut c_void; 2]>().read();
            if let Some(&content) = lock(&graphs.known).contents.get(&graph.addr()) {
                return Self { content, ..replay };
            }
            let per_thread = stream.addr() == 2 || stream.is_null() && function.ends_with("_ptsz");
            let mut id = 0;
            let found =
                symbols.cuptiGetStreamIdEx(data.context, stream, per_thread.into(), &mut id);
            Self { stream: found.ok().map(|()| id), ..replay }
        }
    }
}
