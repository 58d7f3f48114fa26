//! Units of work, and graphs that replay them.

use super::kernel::Kernel;
use super::{Deferred, Sim, Transfer};
use crate::clock::Nanos;
use crate::process::undefined;
use crate::status::{Result, Status, require};
use crate::table::{Handle, Kind};

#[derive(Clone, Copy)]
pub(super) struct Work {
    pub(super) duration: Nanos,
    pub(super) effect: Effect,
    /// Its id as a node of a graph, or 0.
    pub(super) node: u64,
    pub(super) is_in_child: bool,
}

impl Work {
    pub(super) const fn new(duration: Nanos, effect: Effect) -> Self {
        Self { duration, effect, node: 0, is_in_child: false }
    }
}

/// What work does besides taking time.
#[derive(Clone, Copy)]
pub(super) enum Effect {
    None,
    Kernel(Kernel),
    Record(Handle),
    Transfer(Transfer),
    /// With the graph that is its body.
    While(Handle),
}

/// A graph, or its executable copy.
#[derive(Clone, Default)]
pub(super) struct Graph {
    /// Only an executable copy has one.
    pub(super) id: u32,
    pub(super) context: Handle,
    /// Each node, with the time from the start of a replay to its own.
    pub(super) nodes: Vec<(Nanos, Work)>,
    pub(super) duration: Nanos,
}

impl Kind for Graph {
    const NAME: &str = "graph";
}

impl Sim {
    pub(crate) fn instantiate_graph(&mut self, graph: Handle) -> Result<Handle> {
        let mut copy = self.unrolled(self.graphs.find(graph)?.clone());
        self.check_health(copy.context)?;
        copy.id = self.next_id() as u32;
        self.clone_nodes(&mut copy);
        // These move into the parent, and CUPTI is told neither of their new ids nor of the old ones' end.
        for (_, work) in copy.nodes.iter_mut().filter(|(_, work)| work.is_in_child) {
            work.node = self.next_id();
        }
        Ok(self.graphs.insert(copy))
    }

    pub(crate) fn clone_graph(&mut self, graph: Handle) -> Result<Handle> {
        let mut copy = self.graphs.find(graph)?.clone();
        self.clone_nodes(&mut copy);
        Ok(self.graphs.insert(copy))
    }

    /// The nodes of the executable graph keep their ids, and take the other's work.
    pub(crate) fn update_graph(&mut self, executable: Handle, graph: Handle) -> Result {
        let mut update = self.graphs.find(graph)?.clone();
        let old = self.graphs.find(executable)?;
        require(old.nodes.len() == update.nodes.len(), Status::GRAPH_EXEC_UPDATE_FAILURE)?;
        for ((_, new), (_, old)) in update.nodes.iter_mut().zip(&old.nodes) {
            new.node = old.node;
        }
        self.graphs[executable] = Graph { id: old.id, ..update };
        Ok(())
    }

    /// The next graph may have its handle, even before this call returns.
    pub(crate) fn destroy_graph(&mut self, graph: Handle) -> Result<Deferred> {
        self.graphs.find(graph)?;
        let graph = self.graphs.recycle(graph);
        self.trace_destruction(&graph);
        let stall = self.controls.stall_after_destroying_graph.take().unwrap_or(0);
        Ok(Deferred { stall, ..Deferred::default() })
    }

    pub(crate) fn node_count(&self, graph: Handle) -> Result<usize> {
        Ok(self.graphs.find(graph)?.nodes.len())
    }

    pub(crate) fn upload_graph(&mut self, graph: Handle, stream: Handle) -> Result {
        self.graphs.find(graph)?;
        let stream = self.usable_stream(stream)?;
        self.forbid_capturing(stream)
    }

    pub(crate) fn launch_graph(&mut self, graph: Handle, stream: Handle) -> Result<Deferred> {
        let graph = self.graphs.find(graph)?.clone();
        let stream = self.usable_stream(stream)?;
        self.forbid_capturing(stream)?;
        let start = self.occupy(stream, graph.duration);
        self.trace_replay(stream, &graph, start);
        let Graph { context, nodes, duration, .. } = graph;
        let mut deferred = self.after_launch(stream, Some(start.saturating_add(duration)));
        for (offset, work) in nodes {
            self.take_effect(context, &work, start.saturating_add(offset));
            if let Effect::Transfer(transfer) = work.effect {
                if self.memory.check(&transfer).is_err() {
                    undefined("cuGraphLaunch replayed a copy or memset of freed memory");
                }
                deferred.transfers.extend(self.memory.commit(transfer));
            }
        }
        Ok(deferred)
    }

    /// Schedules the effects that hang on the clock. Transfers are the caller's to defer.
    pub(super) fn take_effect(&mut self, context: Handle, work: &Work, start: Nanos) {
        match work.effect {
            Effect::Kernel(Kernel { faults: true, .. }) => {
                self.contexts[context].schedule_fault(start)
            }
            Effect::Record(event) => self.fire_at(event, start),
            Effect::None | Effect::While(_) | Effect::Kernel(_) | Effect::Transfer(_) => {}
        }
    }
}
