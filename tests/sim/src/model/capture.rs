//! Stream capture, and the many calls that destroy one.

use std::collections::BTreeSet;

use super::Sim;
use super::graph::{Graph, Work};
use super::stream::Ordering;
use crate::clock::Nanos;
use crate::status::{Result, Status, require};
use crate::table::{Handle, Kind};
use crate::thread::{self, CAPTURE_MODE, CaptureMode};

pub(super) struct Capture {
    pub(super) graph: Graph,
    origin: Handle,
    thread: u64,
    mode: CaptureMode,
    /// Whether a blocking stream takes part, which puts the legacy stream out of bounds.
    blocking: bool,
    invalidated: bool,
    /// The nodes that nothing depends on yet. The origin must have waited for them all by the end.
    leaves: BTreeSet<usize>,
}

impl Kind for Capture {
    const NAME: &str = "capture";
}

/// A place in a graph under construction.
#[derive(Clone, Default)]
pub(super) struct Position {
    /// The time from the start of a replay.
    offset: Nanos,
    /// The nodes that the next one will depend on.
    after: BTreeSet<usize>,
}

pub(super) struct Membership {
    capture: Handle,
    position: Position,
}

/// A `CUstreamCaptureStatus`.
pub(crate) enum CaptureStatus {
    None = 0,
    Active = 1,
    Invalidated = 2,
}

impl Sim {
    pub(crate) fn begin_capture(&mut self, stream: Handle, mode: CaptureMode) -> Result {
        let origin = self.usable_stream(stream)?;
        let stream = &mut self.streams[origin];
        require(stream.ordering != Ordering::Legacy, Status::STREAM_CAPTURE_UNSUPPORTED)?;
        require(stream.capture.is_none(), Status::ILLEGAL_STATE)?;
        let capture = self.captures.insert(Capture {
            graph: Graph { context: stream.context, ..Graph::default() },
            origin,
            thread: thread::id(),
            mode,
            blocking: stream.ordering == Ordering::Blocking,
            invalidated: false,
            leaves: BTreeSet::new(),
        });
        stream.capture = Some(Membership { capture, position: Position::default() });
        Ok(())
    }

    pub(crate) fn end_capture(&mut self, stream: Handle) -> Result<Handle> {
        let stream = self.resolve_stream(stream)?;
        let member = self.streams[stream].capture.as_ref().ok_or(Status::ILLEGAL_STATE)?;
        let handle = member.capture;
        if self.captures[handle].origin != stream {
            return Err(self.invalidate(handle, Status::STREAM_CAPTURE_UNMATCHED));
        }
        let joined = self.captures[handle].leaves.is_subset(&member.position.after);
        let capture = self.close_capture(handle);
        let may_end = capture.mode == CaptureMode::Relaxed || capture.thread == thread::id();
        require(may_end, Status::STREAM_CAPTURE_WRONG_THREAD)?;
        require(!capture.invalidated, Status::STREAM_CAPTURE_INVALIDATED)?;
        require(joined, Status::STREAM_CAPTURE_UNJOINED)?;
        Ok(self.graphs.insert(capture.graph))
    }

    /// The one question that never harms a capture.
    pub(crate) fn capture_status(&mut self, stream: Handle) -> Result<CaptureStatus> {
        let stream = self.resolve_stream(stream)?;
        self.check_health(self.streams[stream].context)?;
        let stream = &self.streams[stream];
        if stream.ordering == Ordering::Legacy {
            let barred = self.captures.iter().any(|(_, it)| it.bars_legacy_stream(stream.context));
            require(!barred, Status::STREAM_CAPTURE_IMPLICIT)?;
        }
        Ok(match &stream.capture {
            None => CaptureStatus::None,
            Some(member) if self.captures[member.capture].invalidated => CaptureStatus::Invalidated,
            Some(_) => CaptureStatus::Active,
        })
    }

    /// The capture that a stream is in, if any, and how far the stream has got in it.
    pub(super) fn capture_position(&self, stream: Handle) -> Result<Option<(Handle, Position)>> {
        let Some(member) = &self.streams[stream].capture else {
            return Ok(None);
        };
        require(!self.captures[member.capture].invalidated, Status::STREAM_CAPTURE_INVALIDATED)?;
        Ok(Some((member.capture, member.position.clone())))
    }

    pub(super) fn capture_work(&mut self, stream: Handle, mut work: Work) -> Result {
        self.capture_position(stream)?;
        self.make_node(&mut work);
        let member = self.streams[stream].capture.as_mut().ok_or(Status::ILLEGAL_STATE)?;
        let capture = &mut self.captures[member.capture];
        let Position { offset, after } = &mut member.position;
        let node = capture.graph.nodes.len();
        capture.graph.nodes.push((*offset, work));
        capture.leaves.retain(|leaf| !after.contains(leaf));
        capture.leaves.insert(node);
        *after = BTreeSet::from([node]);
        *offset = offset.saturating_add(work.duration);
        capture.graph.duration = capture.graph.duration.max(*offset);
        Ok(())
    }

    /// Makes a stream wait for a place in a capture, which draws the stream into it.
    pub(super) fn join_capture(&mut self, stream: Handle, handle: Handle, at: &Position) -> Result {
        let capture = self.captures.get_mut(handle).ok_or(Status::INVALID_VALUE)?;
        require(!capture.invalidated, Status::STREAM_CAPTURE_INVALIDATED)?;
        let stream = &mut self.streams[stream];
        if stream.ordering == Ordering::Legacy {
            return Err(self.invalidate(handle, Status::STREAM_CAPTURE_IMPLICIT));
        }
        if stream.context != capture.graph.context {
            return Err(self.invalidate(handle, Status::STREAM_CAPTURE_UNSUPPORTED));
        }
        let newcomer = Membership { capture: handle, position: Position::default() };
        let member = stream.capture.get_or_insert(newcomer);
        if member.capture != handle {
            capture.invalidated = true;
            let other = member.capture;
            return Err(self.invalidate(other, Status::STREAM_CAPTURE_MERGE));
        }
        capture.blocking |= stream.ordering == Ordering::Blocking;
        member.position.offset = member.position.offset.max(at.offset);
        member.position.after.extend(&at.after);
        Ok(())
    }

    /// A capture cannot outlive the stream that would have to end it.
    pub(super) fn abandon_capture(&mut self, stream: Handle) {
        let capture = self.streams[stream].capture.as_ref().map(|member| member.capture);
        if let Some(capture) = capture.filter(|&capture| self.captures[capture].origin == stream) {
            self.close_capture(capture);
        }
    }

    /// Destroys a capture, and passes on the error that the culprit gets.
    pub(super) fn invalidate(&mut self, capture: Handle, error: Status) -> Status {
        self.captures[capture].invalidated = true;
        error
    }

    /// For calls that make no sense on a capturing stream.
    pub(super) fn forbid_capturing(&mut self, stream: Handle) -> Result {
        match self.capture_position(stream)? {
            Some((capture, _)) => Err(self.invalidate(capture, Status::STREAM_CAPTURE_UNSUPPORTED)),
            None => Ok(()),
        }
    }

    /// For what CUDA terms potentially unsafe calls, which the thread's capture mode governs.
    pub(super) fn forbid_during_capture(&mut self) -> Result {
        self.forbid(Status::STREAM_CAPTURE_UNSUPPORTED, |capture| {
            let own = capture.thread == thread::id() && capture.mode != CaptureMode::Relaxed;
            match CAPTURE_MODE.get() {
                CaptureMode::Global => own || capture.mode == CaptureMode::Global,
                CaptureMode::ThreadLocal => own,
                CaptureMode::Relaxed => false,
            }
        })
    }

    /// For calls that wait for every stream of a context, whatever the mode.
    pub(super) fn forbid_captures_in(&mut self, context: Handle) -> Result {
        self.forbid(Status::STREAM_CAPTURE_UNSUPPORTED, |capture| capture.graph.context == context)
    }

    /// For any use of a stream that may be the legacy one.
    pub(super) fn forbid_implicit_dependency(&mut self, stream: Handle) -> Result {
        let stream = &self.streams[stream];
        let (context, legacy) = (stream.context, stream.ordering == Ordering::Legacy);
        self.forbid(Status::STREAM_CAPTURE_IMPLICIT, |capture| {
            legacy && capture.bars_legacy_stream(context)
        })
    }

    fn forbid(&mut self, error: Status, harmed: impl Fn(&Capture) -> bool) -> Result {
        let mut result = Ok(());
        if self.captures.len() > 0 {
            for capture in self.captures.values_mut().filter(|capture| harmed(capture)) {
                capture.invalidated = true;
                result = Err(error);
            }
        }
        result
    }

    fn close_capture(&mut self, capture: Handle) -> Capture {
        for stream in self.streams.values_mut() {
            stream.capture.take_if(|member| member.capture == capture);
        }
        self.captures.remove(capture)
    }
}

impl Capture {
    fn bars_legacy_stream(&self, context: Handle) -> bool {
        self.blocking && self.graph.context == context
    }
}
