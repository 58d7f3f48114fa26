//! The kernel of each node of a graph, and the call that captured it.
//!
//! CUPTI tells of each node that is made. It also tells of each clone, as when a graph is
//! instantiated, and what is known of the original then passes on. It does not tell which node an
//! update copies from, nor that instantiation gives the nodes of a child graph new ids.

use std::collections::VecDeque;
use std::ffi::c_void;
use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;

use super::api::Symbols;
use crate::base::{Nanos, lock, warn_once};
use crate::model::reading::Finished;
use crate::model::site::Trail;
use crate::sys;

pub(super) const CREATED: u32 = 13;
const DESTROYING: u32 = 14;
const CLONED: u32 = 20;
/// The callbacks that are needed besides [`CREATED`].
pub(super) const CALLBACKS: [u32; 2] = [CLONED, DESTROYING];
/// 13.4 Update 1 no longer gives a new kernel the name of an unloaded one.
const NAMES_MENDED: u32 = 130_401;
const MOST_NODES: usize = 200_000;

/// `CUpti_ResourceData`.
#[repr(C)]
pub(super) struct Resource {
    _context_and_stream: [usize; 2],
    /// In the callbacks of nodes, the start of a `CUpti_GraphData`: two graphs, the node, and the
    /// node that it is a clone of.
    graph: *const [*mut c_void; 4],
}

/// The driver call that gave a graph its nodes. Two can begin in one tick of the clock, and ids wrap,
/// so it takes both to tell them apart.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Origin {
    pub(super) began: Nanos,
    pub(super) correlation: u32,
}

pub(crate) struct Nodes {
    names_go_stale: bool,
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    /// By id.
    nodes: FxHashMap<u64, Node>,
    /// The nodes that have ended, and when. Their records may be yet to come.
    retired: VecDeque<(u64, Nanos)>,
    /// When a module was last unloaded.
    unloaded: Option<Nanos>,
    /// Some node has been given another kernel, or found no room, so `nodes` is not the whole truth.
    is_outdated: bool,
}

#[derive(Clone, Default)]
struct Node {
    /// `Some(None)` where no name can be trusted.
    name: Option<Option<&'static str>>,
    captor: Option<Arc<Trail>>,
    /// The driver call that cloned it.
    origin: Origin,
    /// When it was destroyed, or an update gave it the work of some other node.
    ended: Option<Nanos>,
}

impl Node {
    fn end(&mut self, id: u64, retired: &mut VecDeque<(u64, Nanos)>) {
        if self.ended.is_none() {
            retired.push_back((id, *self.ended.insert(sys::now())));
        }
    }
}

impl Known {
    fn entry(&mut self, id: u64) -> Option<&mut Node> {
        if self.nodes.len() >= MOST_NODES && !self.nodes.contains_key(&id) {
            let Some((oldest, _)) = self.retired.pop_front() else {
                self.is_outdated = true;
                warn_once!(
                    "graphs hold over {MOST_NODES} nodes, so the time of further ones stays with the \
                     calls that replay them"
                );
                return None;
            };
            self.nodes.remove(&oldest);
        }
        (id != 0).then(|| self.nodes.entry(id).or_default())
    }

    fn note_clone(&mut self, id: u64, original: Option<u64>, origin: Origin) {
        match original.and_then(|original| self.nodes.get(&original)).cloned() {
            Some(original) => {
                if let Some(node) = self.entry(id) {
                    *node = Node { origin, ..original };
                }
            }
            None => _ = self.nodes.remove(&id),
        }
    }
}

impl Nodes {
    pub(super) fn new(version: u32) -> Self {
        Self { names_go_stale: version < NAMES_MENDED, known: Mutex::default() }
    }

    /// Gives the id of the node that has been made, if that is the news. `origin` is this thread's
    /// driver call.
    ///
    /// # Safety
    /// `resource` must be what CUPTI gave with `id`.
    pub(super) unsafe fn note(
        &self,
        symbols: &Symbols,
        id: u32,
        resource: *const Resource,
        origin: Origin,
    ) -> Option<u64> {
        let node_id = |place: usize| {
            let mut node = 0;
            // SAFETY: the callbacks are all of nodes, which are alive during them.
            unsafe {
                let handles = (*resource).graph.as_ref()?;
                symbols.cuptiGetGraphNodeId(handles[place], &mut node).ok().map(|()| node)
            }
        };
        let node = node_id(2).unwrap_or(0);
        let original = (id == CLONED).then(|| node_id(3)).flatten();
        let known = &mut *lock(&self.known);
        match id {
            CREATED if self.names_go_stale && known.unloaded.is_some() => {
                if let Some(node) = known.entry(node) {
                    node.name = Some(None);
                }
            }
            CLONED => known.note_clone(node, original, origin),
            DESTROYING => {
                if let Some(ended) = known.nodes.get_mut(&node) {
                    ended.end(node, &mut known.retired);
                }
            }
            _ => {}
        }
        (id == CREATED).then_some(node)
    }

    pub(super) fn note_unloading(&self) {
        lock(&self.known).unloaded = Some(sys::now());
    }

    pub(super) fn set_name(&self, node: u64, name: Option<&'static str>) {
        if let Some(node) = lock(&self.known).entry(node) {
            node.name = Some(name);
        }
    }

    pub(crate) fn set_captor(&self, node: u64, captor: &Arc<Trail>) {
        if let Some(node) = lock(&self.known).entry(node) {
            node.captor = Some(Arc::clone(captor));
        }
    }

    /// Some node may have been given another kernel.
    pub(super) fn note_edit(&self) {
        lock(&self.known).is_outdated = true;
    }

    /// Ends the nodes of the executable graph that was given them by `origin`.
    pub(super) fn end_graph(&self, origin: Origin) {
        let Known { nodes, retired, .. } = &mut *lock(&self.known);
        let of_graph = nodes.iter_mut().filter(|(_, node)| node.origin == origin);
        of_graph.for_each(|(id, node)| node.end(*id, retired));
    }

    /// The name of a node's kernel, whose record is in a buffer that was `lent` then. The name
    /// `in_record` is a last resort, and is not read if its module may have gone.
    pub(super) fn name(
        &self,
        node: u64,
        lent: Nanos,
        in_record: impl FnOnce() -> Option<&'static str>,
    ) -> Option<&'static str> {
        // The lock also keeps a module from being unloaded meanwhile.
        let known = lock(&self.known);
        let noted = match known.is_outdated {
            false => known.nodes.get(&node).and_then(|node| node.name),
            true => known.unloaded.filter(|_| self.names_go_stale).map(|_| None),
        };
        let is_alive = known.unloaded.is_none_or(|unloaded| unloaded < lent);
        noted.unwrap_or_else(|| is_alive.then(in_record)?)
    }

    /// The call that captured each of a replay's operations, where that is known.
    pub(crate) fn captors(&self, ops: &[Finished]) -> Vec<Option<Arc<Trail>>> {
        let known = lock(&self.known);
        let captor = |op: &Finished| {
            let node = known.nodes.get(&op.node)?;
            let held = node.origin.began..node.ended.unwrap_or(Nanos::MAX);
            node.captor.clone().filter(|_| held.contains(&op.reading.enqueued))
        };
        ops.iter().map(captor).collect()
    }

    /// Forgets the nodes that ended before `time`.
    pub(crate) fn forget_before(&self, time: Nanos) {
        let Known { nodes, retired, .. } = &mut *lock(&self.known);
        let over = retired.partition_point(|(_, ended)| *ended < time);
        retired.drain(..over).for_each(|(node, _)| _ = nodes.remove(&node));
        nodes.shrink_to(4 * nodes.len());
        retired.shrink_to(4 * retired.len());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_graph_ends_alone_though_others_share_its_time_or_its_id() {
        let nodes = Nodes::new(NAMES_MENDED);
        let origins = [(100, 1), (100, 2), (200, 1)]
            .map(|(began, correlation)| Origin { began, correlation });
        nodes.set_name(1, Some("spin"));
        for (id, origin) in (2..).zip(origins) {
            lock(&nodes.known).note_clone(id, Some(1), origin);
        }
        nodes.end_graph(origins[0]);
        nodes.forget_before(Nanos::MAX);
        let names = [2, 3, 4].map(|id| nodes.name(id, 0, || None));
        assert_eq!(names, [None, Some("spin"), Some("spin")]);
    }
}
