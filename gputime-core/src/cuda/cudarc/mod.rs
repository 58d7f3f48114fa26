//! Takes raw handles out of cudarc's types, and stands in for them.

mod buffer;
mod builder;

use std::fmt::Debug;
use std::mem::ManuallyDrop;
use std::sync::Arc;

use cudarc::driver::{CudaContext, CudaEvent, CudaFunction, CudaStream, LaunchArgs, sys};

pub use self::buffer::Buffer;
pub use self::builder::{Builder, LaunchWatcher, Launched};
use super::stream::StreamOwner;
use super::{
    AsStream, ContextHandle, EventHandle, FunctionHandle, KeepAlive, RawStream, StreamHandle,
};

impl AsStream for CudaStream {
    fn as_stream(&self) -> RawStream<'_> {
        RawStream { handle: StreamHandle(self.cu_stream().cast()), owner: Some(self.context()) }
    }

    fn shared_as_stream(this: &Arc<Self>) -> RawStream<'_> {
        RawStream { owner: Some(this), ..(**this).as_stream() }
    }
}

impl StreamOwner for Arc<CudaContext> {
    fn context(&self) -> ContextHandle {
        ContextHandle(self.cu_ctx().cast())
    }

    fn keep_context(&self) -> KeepAlive {
        self.clone()
    }
}

impl StreamOwner for Arc<CudaStream> {
    fn context(&self) -> ContextHandle {
        CudaStream::context(self).context()
    }

    fn keep_context(&self) -> KeepAlive {
        CudaStream::context(self).keep_context()
    }

    fn keep_stream(&self) -> Option<KeepAlive> {
        Some(self.clone())
    }
}

/// The stream of a method call that is under way, or of a builder. It is not to be used for longer
/// than the call or the builder borrows the stream, which keeps it alive.
pub struct Origin {
    handle: StreamHandle,
    context: Arc<CudaContext>,
}

impl Origin {
    pub(crate) fn of(stream: &CudaStream) -> Self {
        Self { handle: stream.as_stream().handle, context: Arc::clone(stream.context()) }
    }

    /// Whether cudarc makes this stream wait for other streams' use of any buffer.
    pub(crate) fn inserts_waits(&self) -> bool {
        self.context.is_managing_stream_synchronization()
    }

    pub(crate) fn has_siblings(&self) -> bool {
        self.context.is_in_multi_stream_mode()
    }
}

impl AsStream for Origin {
    fn as_stream(&self) -> RawStream<'_> {
        RawStream { handle: self.handle, owner: Some(&self.context) }
    }
}

impl RawStream<'_> {
    /// How many streams its owner has made and not destroyed.
    pub(crate) fn siblings(&self) -> Option<usize> {
        let context = self.owner?.keep_context();
        private_field(context.downcast_ref::<CudaContext>()?, "num_streams")?.parse().ok()
    }
}

/// Whether a launch will first wait for other work on its arguments.
pub(crate) fn has_waits(launch: &LaunchArgs<'_>) -> bool {
    private_field(launch, "waits").is_none_or(|waits| waits != "[]")
}

/// The start of a field that cudarc shows only through `Debug`.
fn private_field(value: &impl Debug, name: &str) -> Option<String> {
    let text = format!("{value:?}");
    let (_, rest) = text.split_once(&format!(" {name}: "))?;
    rest.split([',', ' ']).next().map(str::to_owned)
}

/// `None` with a cudarc that keeps the handle private, as 0.19.8 does.
pub(crate) fn function_handle(function: &CudaFunction) -> Option<FunctionHandle> {
    #[allow(dead_code, reason = "cudarc's own method takes priority, where it exists")]
    trait Fallback {
        fn cu_function(&self) -> sys::CUfunction {
            std::ptr::null_mut()
        }
    }
    impl Fallback for CudaFunction {}

    let handle = function.cu_function();
    (!handle.is_null()).then(|| FunctionHandle(handle.cast()))
}

/// cudarc's destructor must not run for an event that we have taken over. It takes the program's
/// deferred error for a moment, and can leave one of ours in its place.
impl From<CudaEvent> for EventHandle {
    fn from(event: CudaEvent) -> Self {
        let event = ManuallyDrop::new(event);
        let (start, context) = (std::ptr::from_ref::<CudaEvent>(&event).addr(), event.context());
        if (start..start + size_of::<CudaEvent>()).contains(&std::ptr::from_ref(context).addr()) {
            // SAFETY: the `Arc` is a field of the event, which is never dropped, so it is released once.
            drop(unsafe { std::ptr::read(context) });
        }
        Self(event.cu_event().cast())
    }
}
