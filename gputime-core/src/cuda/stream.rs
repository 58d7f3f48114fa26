//! Streams as the user hands them to us.

use std::any::Any;
use std::ffi::c_void;
use std::fmt;
use std::rc::Rc;
use std::sync::Arc;

use super::{ContextHandle, CudaError, Driver, StreamHandle};

/// Keeps a context or a stream from being destroyed.
pub(crate) type KeepAlive = Arc<dyn Any + Send + Sync>;

/// What the library that owns a stream can tell of it.
pub(crate) trait StreamOwner: Sync {
    fn context(&self) -> ContextHandle;
    fn keep_context(&self) -> KeepAlive;
    fn keep_stream(&self) -> Option<KeepAlive> {
        None
    }
}

/// A borrowed CUDA stream, from any library.
#[derive(Clone, Copy)]
pub struct RawStream<'a> {
    pub(crate) handle: StreamHandle,
    pub(crate) owner: Option<&'a dyn StreamOwner>,
}

impl RawStream<'_> {
    /// Wraps a `CUstream` or a `cudaStream_t`. Null is the legacy stream of the current context.
    ///
    /// # Safety
    ///
    /// The stream must stay valid until every call or region that is given it has ended, which
    /// may be long after the borrow: a function can drop its `self`, or return a future. Its
    /// context must stay valid until a later [`flush`](crate::flush) has completed.
    pub unsafe fn new(stream: *mut c_void) -> Self {
        Self { handle: StreamHandle(stream), owner: None }
    }

    pub(crate) fn context(&self, driver: &Driver) -> Result<ContextHandle, CudaError> {
        match self.owner {
            Some(owner) => Ok(owner.context()),
            None => driver.stream_context(self.handle),
        }
    }

    /// Only cudarc can count its streams.
    #[cfg(not(feature = "cudarc"))]
    pub(crate) fn siblings(&self) -> Option<usize> {
        None
    }
}

impl fmt::Debug for RawStream<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("RawStream").field(&self.handle.0).finish()
    }
}

/// Something that has a CUDA stream: what `stream =`, `region!` and `calibrate` take.
///
/// With the `cudarc` feature it is implemented for cudarc's `CudaStream`. Implement it for a type
/// of your own by handing on to the stream inside, or with [`RawStream::new`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a CUDA stream",
    note = "give a `CudaStream` of cudarc 0.19, or wrap a raw handle with `gputime::RawStream::new`"
)]
pub trait AsStream {
    /// Borrows the stream.
    fn as_stream(&self) -> RawStream<'_>;

    /// Lets cudarc's stream offer its `Arc` as a keep-alive.
    #[doc(hidden)]
    fn shared_as_stream(this: &Arc<Self>) -> RawStream<'_>
    where
        Self: Sized,
    {
        (**this).as_stream()
    }
}

#[diagnostic::do_not_recommend]
impl<T: AsStream> AsStream for Arc<T> {
    fn as_stream(&self) -> RawStream<'_> {
        T::shared_as_stream(self)
    }
}

impl AsStream for RawStream<'_> {
    fn as_stream(&self) -> RawStream<'_> {
        *self
    }
}

macro_rules! through_pointers {
    ($($pointer:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl<T: AsStream + ?Sized> AsStream for $pointer {
            fn as_stream(&self) -> RawStream<'_> {
                (**self).as_stream()
            }
        }
    )*};
}
through_pointers!(&T, &mut T, Box<T>, Rc<T>);

/// One stream or several.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a CUDA stream",
    label = "expected a stream, or an array, slice, `Vec` or `Option` of streams",
    note = "give a `CudaStream` of cudarc 0.19, or wrap a raw handle with `gputime::RawStream::new`"
)]
pub trait Streams {
    /// Shows `visit` each stream.
    fn each(&self, visit: &mut dyn FnMut(RawStream<'_>));
}

#[diagnostic::do_not_recommend]
impl<T: AsStream + ?Sized> Streams for T {
    fn each(&self, visit: &mut dyn FnMut(RawStream<'_>)) {
        visit(self.as_stream());
    }
}

macro_rules! collections {
    ($($collection:ty $(: $length:ident)?),*) => {$(
        #[diagnostic::do_not_recommend]
        impl<T: AsStream $(, const $length: usize)?> Streams for $collection {
            fn each(&self, visit: &mut dyn FnMut(RawStream<'_>)) {
                self.iter().for_each(|stream| visit(stream.as_stream()));
            }
        }
    )*};
}
collections!([T], &[T], &mut [T], [T; N]: N, &[T; N]: N, Vec<T>, &Vec<T>, Option<T>, &Option<T>);

/// Where a buffer lies.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Memory {
    Device,
    Pinned,
    /// The driver stages such a copy on the calling thread, which blocks meanwhile.
    Pageable,
}

/// Is told of each buffer of a copy, once the stream has been made to wait for its other users.
pub(crate) trait BufferWatcher: Sync {
    fn buffer_ready(&self, stream: RawStream<'_>, memory: Memory, bytes: Option<usize>);
}

/// A stream that a call holds on to, from entry to return.
pub(crate) struct HeldStream {
    handle: StreamHandle,
    owner: Option<HeldOwner>,
}

/// The context, what keeps it alive, and what keeps the stream alive.
type HeldOwner = (ContextHandle, KeepAlive, Option<KeepAlive>);

impl HeldStream {
    /// `None` if the stream might be destroyed meanwhile. It cannot be if the borrow `lasts`, if we
    /// share its ownership, or if it is one of the context's own. A stream with no owner has the
    /// promise of [`RawStream::new`].
    pub(crate) fn new(stream: RawStream<'_>, lasts: bool) -> Option<Self> {
        let RawStream { handle, owner } = stream;
        let Some(owner) = owner else {
            return Some(Self { handle, owner: None });
        };
        let keep_stream = owner.keep_stream();
        (lasts || keep_stream.is_some() || handle.is_implicit()).then(|| Self {
            handle,
            owner: Some((owner.context(), owner.keep_context(), keep_stream)),
        })
    }
}

impl AsStream for HeldStream {
    fn as_stream(&self) -> RawStream<'_> {
        let owner = self.owner.as_ref().map(|owner| owner as &dyn StreamOwner);
        RawStream { handle: self.handle, owner }
    }
}

impl StreamOwner for HeldOwner {
    fn context(&self) -> ContextHandle {
        self.0
    }

    fn keep_context(&self) -> KeepAlive {
        Arc::clone(&self.1)
    }
}
