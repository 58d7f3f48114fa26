//! What is remembered of each graph from one replay to the next.

use std::sync::Mutex;

use rustc_hash::FxHashMap;

use crate::base::{Nanos, lock};

pub(super) struct Replays {
    by_node: bool,
    /// By the address of each executable graph that is alive.
    graphs: Mutex<FxHashMap<usize, Past>>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Past {
    was_wanted: bool,
    /// What its launch usually takes with records off, and on.
    usual: [Option<Nanos>; 2],
}

impl Replays {
    pub(super) fn new(by_node: bool) -> Self {
        Self { by_node, graphs: Mutex::default() }
    }

    /// Whether its next replay is *owed* records, even if it is not wanted.
    ///
    /// One that is not recorded writes its nodes' times over those of the last that was. So one that is
    /// wanted must be followed by one whose records can be spared.
    pub(super) fn is_owed(&self, graph: usize) -> bool {
        lock(&self.graphs).get(&graph).is_some_and(|past| past.was_wanted)
    }

    pub(super) fn forget(&self, graph: usize) -> Option<Past> {
        lock(&self.graphs).remove(&graph)
    }

    pub(super) fn restore(&self, graph: usize, past: Past) {
        lock(&self.graphs).insert(graph, past);
    }

    /// For a launch that has succeeded, and `took` so long. Gives the time to count for it, and the
    /// part of that which one with records off takes too. A launch also waits for room in its stream,
    /// and the first uploads the graph.
    pub(super) fn note(
        &self,
        graph: usize,
        is_wanted: bool,
        is_recorded: bool,
        took: Nanos,
    ) -> [Nanos; 2] {
        let mut graphs = lock(&self.graphs);
        let Past { was_wanted, usual } = graphs.entry(graph).or_default();
        *was_wanted = is_wanted;
        // Replays that are traced whole are always recorded.
        let is_avoidable = is_recorded && self.by_node;
        let least = &mut usual[usize::from(is_avoidable)];
        let counted = least.map_or(0, |least| took.min(2 * least));
        *least = Some(least.map_or(took, |least| least.min(took)));
        [counted, if is_avoidable { usual[0].unwrap_or(0).min(counted) } else { counted }]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_graph_owes_one_replay_after_a_wanted_one() {
        let replays = Replays::new(true);
        let turns = [(1, true), (2, true), (1, false), (1, false), (2, false), (2, false)];
        let found = turns.map(|(graph, is_wanted)| {
            let is_owed = replays.is_owed(graph);
            replays.note(graph, is_wanted, is_wanted || is_owed, 100);
            is_owed
        });
        assert_eq!(found, [false, false, true, false, true, false]);
    }

    #[test]
    fn an_upload_or_a_full_stream_is_not_taken_for_the_cost() {
        let replays = Replays::new(false);
        let counted = [9000, 100, 110, 5000].map(|took| replays.note(1, true, true, took)[0]);
        assert_eq!(counted, [0, 100, 110, 200]);
    }
}
