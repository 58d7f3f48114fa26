//! What CUPTI is told of each piece of work.

use super::Sim;
use super::graph::{Effect, Graph, Work};
use crate::clock::Nanos;
use crate::cupti::{CONCURRENT_KERNEL, GRAPH_TRACE, Record, Subject};
use crate::process::undefined;
use crate::table::Handle;
use crate::thread;

impl Sim {
    /// Reports work that has been queued outside a graph.
    pub(super) fn trace(&mut self, stream: Handle, work: &Work, start: Nanos) {
        self.trace_node(stream, work, start, 0);
    }

    pub(super) fn trace_replay(&mut self, stream: Handle, graph: &Graph, start: Nanos) {
        if self.tracer.records(GRAPH_TRACE) {
            let end = start.saturating_add(graph.duration);
            let record = self.record(stream, Subject::Graph, start, end);
            if record.context.1 < self.tracer.whole_graphs_since {
                undefined("a graph was traced whole in a context that CUPTI did not see created");
            }
            self.tracer.note(Record { graph: graph.id, ..record });
        } else if self.tracer.records(CONCURRENT_KERNEL) {
            for (offset, work) in &graph.nodes {
                self.trace_node(stream, work, start.saturating_add(*offset), graph.id);
            }
        }
    }

    /// Work that a fault cuts off never ends, unless its context goes.
    pub(crate) fn has_ended(&self, record: &Record, now: Nanos) -> bool {
        let (handle, id) = record.context;
        let context = self.contexts.get(handle).filter(|context| context.id == Some(id));
        record.end <= now && context.is_none_or(|context| context.reaches(record.end))
    }

    /// When all the work that has been queued will have ended.
    pub(crate) fn busy_until(&self) -> Nanos {
        let ends = self.contexts.iter().map(|(handle, it)| self.wait(handle, it.free_at).until);
        ends.max().unwrap_or(0)
    }

    fn trace_node(&mut self, stream: Handle, work: &Work, start: Nanos, graph: u32) {
        let subject = match work.effect {
            Effect::Kernel(kernel) => Subject::Kernel { name: kernel.name, shape: kernel.shape },
            Effect::Transfer(transfer) => Subject::Transfer(transfer),
            Effect::None | Effect::Record(_) => return,
        };
        let record = self.record(stream, subject, start, start.saturating_add(work.duration));
        self.tracer.note(Record { graph, ..record });
    }

    fn record(&self, stream: Handle, subject: Subject, start: Nanos, end: Nanos) -> Record {
        let stream = &self.streams[stream];
        let context = &self.contexts[stream.context];
        Record {
            subject,
            correlation: thread::CORRELATION.get(),
            context: (stream.context, context.id.unwrap_or(0)),
            device: context.device as u32,
            stream: stream.id as u32,
            graph: 0,
            start,
            end,
        }
    }
}
