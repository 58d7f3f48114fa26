//! Graphs that are built node by node, and their while nodes. Such nodes run one after another.

use super::graph::{Effect, Graph, Work};
use super::{Shape, Sim};
use crate::status::Result;
use crate::table::Handle;

/// The `spin_lap` kernel ends its loop at this lap.
pub(super) const LAPS: u32 = 10;

impl Graph {
    fn append(&mut self, work: Work) {
        self.nodes.push((self.duration, work));
        self.duration = self.duration.saturating_add(work.duration);
    }
}

impl Sim {
    pub(crate) fn create_graph(&mut self) -> Result<Handle> {
        let context = self.healthy_context()?;
        Ok(self.graphs.insert(Graph { context, ..Graph::default() }))
    }

    pub(crate) fn create_condition(&mut self, graph: Handle) -> Result<u64> {
        self.graphs.find(graph)?;
        Ok(self.next_id())
    }

    /// Gives the node.
    pub(crate) fn add_kernel_node(
        &mut self,
        graph: Handle,
        function: Handle,
        shape: &Shape,
        first_argument: impl FnOnce() -> Result<u64>,
    ) -> Result<Handle> {
        self.graphs.find(graph)?;
        let mut work = self.kernel_work(function, shape, first_argument)?;
        let node = self.make_node(&mut work);
        self.graphs[graph].append(work);
        Ok(Handle(node))
    }

    /// Gives the node.
    pub(crate) fn add_child_node(&mut self, graph: Handle, child: Handle) -> Result<Handle> {
        self.graphs.find(graph)?;
        let mut child = self.graphs.find(child)?.clone();
        let mut holder = Work::new(0, Effect::None);
        let node = self.make_node(&mut holder);
        self.clone_nodes(&mut child);
        self.graphs[graph].append(holder);
        for (_, work) in child.nodes {
            self.graphs[graph].append(Work { is_in_child: true, ..work });
        }
        Ok(Handle(node))
    }

    /// Gives the node, and the graph that is its body.
    pub(crate) fn add_while_node(&mut self, graph: Handle) -> Result<(Handle, Handle)> {
        self.graphs.find(graph)?;
        let body = self.create_graph()?;
        let mut work = Work::new(0, Effect::While(body));
        let node = self.make_node(&mut work);
        self.graphs[graph].append(work);
        Ok((Handle(node), body))
    }

    /// The graph with each lap of its while nodes written out.
    pub(super) fn unrolled(&self, graph: Graph) -> Graph {
        if !graph.nodes.iter().any(|(_, work)| matches!(work.effect, Effect::While(_))) {
            return graph;
        }
        let mut unrolled = Graph { context: graph.context, ..Graph::default() };
        for (_, work) in graph.nodes {
            let Effect::While(body) = work.effect else {
                unrolled.append(work);
                continue;
            };
            for lap in 1..=LAPS {
                for &(_, mut work) in &self.graphs[body].nodes {
                    if let Effect::Kernel(kernel) = &mut work.effect {
                        kernel.lap = Some(lap);
                    }
                    unrolled.append(work);
                }
            }
        }
        unrolled
    }
}
