//! What must be known of a graph to trust the records of its nodes.
//!
//! The records of a conditional node's body cannot be matched to their replay. If the graph was
//! instantiated under CUPTI they come late, and in 13.0 with no correlation id; if it is
//! older, only the last lap has any.

use std::cell::Cell;
use std::ffi::c_void;
use std::sync::Mutex;

use rustc_hash::{FxHashMap, FxHashSet};

use super::api::{CONTEXT_DESTROYING, CallbackData, MODULE_UNLOADING, Symbols};
use super::nodes::{self, Nodes, Origin};
use super::replays::{Past, Replays};
use crate::base::{Nanos, lock};
use crate::sys;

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
    /// What CUPTI added to the call.
    pub(crate) cost: Nanos,
    pub(crate) content: Content,
    pub(crate) device: u32,
    /// As records number it. Only a graph of unknown content that is traced by node has it.
    pub(crate) stream: Option<u32>,
}

/// What a driver call does to the graphs that there are.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Change {
    AddsCondition,
    Instantiates,
    /// It may give a node another kernel.
    Edits,
    /// It gives an executable graph the work of another graph.
    Updates,
    Destroys,
}

impl Change {
    pub(super) fn of(function: &str) -> Option<Self> {
        let is = |prefix| function.starts_with(prefix);
        if is("cuGraphConditionalHandleCreate") {
            Some(Self::AddsCondition)
        } else if is("cuGraphInstantiate") {
            Some(Self::Instantiates)
        } else if is("cuGraphExecUpdate")
            || is("cuGraphExecChildGraphNodeSetParams")
            || is("cuGraphExecNodeSetParams")
        {
            Some(Self::Updates)
        } else if function.contains("KernelNodeSetParams") || is("cuGraphNodeSetParams") {
            Some(Self::Edits)
        } else {
            matches!(function, "cuGraphDestroy" | "cuGraphExecDestroy").then_some(Self::Destroys)
        }
    }
}

pub(crate) struct Graphs {
    pub(super) tracing: Tracing,
    /// Only where replays are split.
    pub(crate) nodes: Option<Nodes>,
    pub(super) replays: Replays,
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    /// The addresses of graphs. One with a conditional node cannot be cloned or made a child.
    conditional: FxHashSet<usize>,
    /// By the address of an executable graph, with the call that gave it its nodes.
    contents: FxHashMap<usize, (Content, Origin)>,
}

/// What was known of the graph that a thread is destroying.
#[derive(Clone, Copy)]
struct Doomed {
    address: usize,
    is_conditional: bool,
    content: Option<(Content, Origin)>,
    past: Option<Past>,
}

thread_local! {
    static DOOMED: Cell<Option<Doomed>> = const { Cell::new(None) };
}

impl Graphs {
    pub(super) fn new(tracing: Tracing, version: u32) -> Self {
        let nodes = (tracing == Tracing::Split).then(|| Nodes::new(version));
        let replays = Replays::new(tracing != Tracing::Whole);
        Self { tracing, nodes, replays, known: Mutex::default() }
    }

    pub(super) fn resource_callbacks(&self) -> impl Iterator<Item = u32> {
        self.nodes.iter().flat_map(|_| nodes::CALLBACKS).chain([
            nodes::CREATED,
            CONTEXT_DESTROYING,
            MODULE_UNLOADING,
        ])
    }

    /// # Safety
    /// `data` must be of the call `origin`, which has made that change.
    pub(super) unsafe fn note(&self, change: Change, data: &CallbackData, origin: Origin) {
        // SAFETY: every version of these functions begins with the parameters that are read.
        let parameter = |place| unsafe { data.parameters.add(place).read() };
        let known = &mut *lock(&self.known);
        match (change, &self.nodes) {
            (Change::AddsCondition, _) => _ = known.conditional.insert(parameter(1).addr()),
            (Change::Instantiates, _) => {
                let is_conditional = known.conditional.contains(&parameter(1).addr());
                let content = if is_conditional { Content::Conditional } else { Content::Plain };
                // SAFETY: the call has written the executable graph there.
                let executable = unsafe { parameter(0).cast::<usize>().read() };
                known.contents.insert(executable, (content, origin));
                self.replays.forget(executable);
            }
            (Change::Edits, Some(nodes)) => nodes.note_edit(),
            (Change::Updates, Some(nodes)) => {
                nodes.note_edit();
                if let Some((_, earlier)) = known.contents.get_mut(&parameter(0).addr()) {
                    nodes.end_graph(std::mem::replace(earlier, origin));
                }
            }
            (Change::Edits | Change::Updates, None) | (Change::Destroys, _) => {}
        }
    }

    /// Sets aside what is known of a graph. Before the call returns, another thread's may be at that `address`.
    pub(super) fn begin_destroying(&self, address: usize) {
        let known = &mut *lock(&self.known);
        DOOMED.set(Some(Doomed {
            address,
            is_conditional: known.conditional.remove(&address),
            content: known.contents.remove(&address),
            past: self.replays.forget(address),
        }));
    }

    /// Unless it `is_gone`, the graph is still at its address, and may be used again.
    pub(super) fn end_destroying(&self, is_gone: bool) {
        let Some(Doomed { address, is_conditional, content, past }) = DOOMED.take() else {
            return;
        };
        if is_gone {
            if let Some((nodes, (_, origin))) = self.nodes.as_ref().zip(content) {
                nodes.end_graph(origin);
            }
            return;
        }
        let known = &mut *lock(&self.known);
        known.conditional.extend(is_conditional.then_some(address));
        known.contents.extend(content.map(|content| (address, content)));
        if let Some(past) = past {
            self.replays.restore(address, past);
        }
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
        let mut replay = Self {
            returned: sys::now(),
            cost: 0,
            content: Content::Unknown,
            device: 0,
            stream: None,
        };
        // SAFETY: the parameters are the graph and the stream, and each call writes one integer.
        unsafe {
            let _ = symbols.cuptiGetDeviceId(data.context, &mut replay.device);
            if graphs.tracing == Tracing::Whole {
                return replay;
            }
            let [graph, stream] = data.parameters.cast::<[*mut c_void; 2]>().read();
            if let Some(&(content, _)) = lock(&graphs.known).contents.get(&graph.addr()) {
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
