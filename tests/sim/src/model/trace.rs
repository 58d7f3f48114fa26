//! What CUPTI is told of each piece of work.

use super::Sim;
use super::conditional::LAPS;
use super::graph::{Effect, Graph, Work};
use super::kernel::Kernel;
use crate::clock::Nanos;
use crate::cupti::{CONCURRENT_KERNEL, GRAPH_TRACE, News, Record, Subject};
use crate::process::undefined;
use crate::status::Result;
use crate::table::Handle;
use crate::thread;

impl Sim {
    /// Reports work that has been queued outside a graph.
    pub(super) fn trace(&mut self, stream: Handle, work: &Work, start: Nanos) {
        if let Some(record) = self.record_of(stream, work, start) {
            self.tracer.note(record);
        }
    }

    /// Gives work its id as a node of a graph.
    pub(super) fn make_node(&mut self, work: &mut Work) -> u64 {
        work.node = self.next_id();
        self.tracer.announce(News::Created(work.node));
        work.node
    }

    /// The nodes of a copy are new ones, be it executable or not.
    pub(super) fn clone_nodes(&mut self, graph: &mut Graph) {
        for (_, work) in &mut graph.nodes {
            let (original, node) = (work.node, self.make_node(work));
            self.tracer.announce(News::Cloned { node, original });
        }
    }

    pub(super) fn trace_destruction(&mut self, graph: &Graph) {
        for (_, work) in &graph.nodes {
            self.tracer.announce(News::Destroying(work.node));
        }
    }

    pub(super) fn trace_replay(&mut self, stream: Handle, graph: &Graph, start: Nanos) {
        self.tracer.note_replay(graph.id);
        if self.tracer.records(GRAPH_TRACE) {
            let end = start.saturating_add(graph.duration);
            let record = self.record(stream, Subject::Graph, start, end);
            if record.context.1 < self.tracer.subscribed_at {
                undefined("a graph was traced whole in a context that CUPTI did not see created");
            } else if u64::from(graph.id) < self.tracer.since(GRAPH_TRACE) {
                undefined("a graph was traced whole that is older than such tracing");
            }
            let device = if self.tracer.release.hides_graph_device {
                i32::MAX as u32
            } else {
                record.device
            };
            self.tracer.note(Record { graph: graph.id, device, ..record });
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
        let last_moment = record.end.saturating_sub(1).max(record.start);
        record.end <= now && context.is_none_or(|context| context.reaches(last_moment))
    }

    /// When all the work that has been queued will have ended.
    pub(crate) fn busy_until(&self) -> Nanos {
        let ends = self.contexts.iter().map(|(handle, it)| self.wait(handle, it.free_at).until);
        ends.max().unwrap_or(0)
    }

    /// The body of a while node is on a stream of its own. If the graph is older than the tracing,
    /// only its last lap has records; if not, they come late and lead back to no driver call.
    fn trace_node(&mut self, stream: Handle, work: &Work, start: Nanos, graph: u32) {
        let Some(record) = self.record_of(stream, work, start) else { return };
        let Effect::Kernel(Kernel { lap: Some(lap), .. }) = work.effect else {
            return self.tracer.note(Record { graph, ..record });
        };
        let record = Record { graph, stream: graph, ..record };
        if u64::from(graph) > self.tracer.since(CONCURRENT_KERNEL) {
            self.tracer.note_late(Record { correlation: 0, ..record });
        } else if lap == LAPS {
            self.tracer.note(record);
        }
    }

    pub(crate) fn traced_stream_id(&mut self, stream: Handle) -> Result<u32> {
        let stream = self.resolve_stream(stream)?;
        Ok(self.streams[stream].id as u32)
    }

    fn record_of(&self, stream: Handle, work: &Work, start: Nanos) -> Option<Record> {
        let subject = match work.effect {
            Effect::Kernel(Kernel { name, shape, .. }) => Subject::Kernel { name, shape },
            Effect::Transfer(transfer) => {
                Subject::Transfer(transfer, self.memory.is_staged(transfer))
            }
            Effect::None | Effect::Record(_) | Effect::While(_) => return None,
        };
        let end = start.saturating_add(work.duration);
        let record = self.record(stream, subject, start - self.tracer.release.padding, end);
        Some(Record { node: work.node, ..record })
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
            node: 0,
            start,
            end,
        }
    }
}
