//! One copy or fill, from the hooks on its arguments to the hook on its result.

use std::sync::Mutex;

use crate::base::lock;
use crate::call::{Op, OpSite, Wait};
use crate::cuda::{BufferWatcher, ContextHandle, KeepAlive, Memory, RawStream};
use crate::engine::{Load, Shape};
use crate::model::schema::{Loss, OpKind};

/// A copy or a fill.
pub struct Transfer {
    pub(super) site: OpSite,
    kind: OpKind,
    /// A mutex only so that a future which holds this stays `Send`.
    progress: Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    buffers_to_come: usize,
    bytes: Option<u64>,
    blocks: bool,
    between_contexts: bool,
    /// cudarc's waits for other streams come after the start.
    holds_waits: bool,
    context: Option<ContextHandle>,
    op: Op,
    wait: Option<Wait>,
    /// A copy that consumes its buffer may drop the last owner of the stream.
    _keep_stream: Option<KeepAlive>,
}

impl Transfer {
    /// Timing starts when the last of `buffers` has been shown the stream.
    pub fn new(site: OpSite, kind: OpKind, buffers: usize) -> Self {
        // A copy to the host with no destination makes a `Vec`, which is pageable.
        let blocks = kind == OpKind::D2h && buffers == 1;
        let progress = Progress { buffers_to_come: buffers, blocks, ..Progress::default() };
        Self { site, kind, progress: Mutex::new(progress) }
    }

    /// Starts the timing ahead of a copy whose one buffer cannot be given a stand-in.
    pub(super) fn begin_unhooked(&self, stream: RawStream<'_>, bytes: usize, holds_waits: bool) {
        {
            let progress = &mut *lock(&self.progress);
            progress.holds_waits = holds_waits;
            progress._keep_stream = stream.owner.and_then(|owner| owner.keep_stream());
        }
        self.buffer_ready(stream, Memory::Device, Some(bytes));
    }

    /// The copy was enqueued. `made` is the stream and size of the buffer that it made, if any.
    pub(super) fn enqueued(&self, made: Option<(RawStream<'_>, usize)>) {
        let progress = &mut *lock(&self.progress);
        progress.wait = None;
        let op = &mut progress.op;
        let context = |stream: RawStream<'_>| stream.owner.map(|owner| owner.context());
        match made {
            // A clone into another context showed its source only the source's own stream.
            Some((stream, _)) if context(stream) != progress.context => {
                op.lose(Loss::UnknownStream)
            }
            Some((_, bytes)) => op.stop(Some(bytes as u64)),
            None => op.stop(progress.bytes),
        }
    }
}

impl BufferWatcher for Transfer {
    fn buffer_ready(&self, stream: RawStream<'_>, memory: Memory, bytes: Option<usize>) {
        let progress = &mut *lock(&self.progress);
        // The host buffer decides how much moves, or else the source.
        if memory != Memory::Device || progress.bytes.is_none() {
            progress.bytes = bytes.map(|bytes| bytes as u64);
        }
        progress.blocks |= memory == Memory::Pageable;
        let context = stream.owner.map(|owner| owner.context());
        progress.between_contexts |= progress.context.is_some_and(|first| Some(first) != context);
        progress.context = context;
        progress.buffers_to_come = progress.buffers_to_come.wrapping_sub(1);
        if progress.buffers_to_come == 0 {
            let shape = match progress.between_contexts || progress.holds_waits {
                _ if progress.blocks => Shape::Staged,
                true => Shape::Loose,
                false => Shape::Transfer,
            };
            let load = match self.kind {
                OpKind::H2d => Load::Upload,
                OpKind::D2h => Load::Download,
                _ => Load::Any,
            };
            progress.op.start(self.site, stream, self.kind, shape, load, None);
            progress.wait = progress.blocks.then(Wait::begin).flatten();
        }
    }
}
