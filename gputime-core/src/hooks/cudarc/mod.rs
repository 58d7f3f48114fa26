//! The hooks for a receiver that is one of cudarc's types.

mod copy;
mod launch;

use std::cell::{Ref, RefMut};
use std::rc::Rc;
use std::sync::{Arc, LazyLock, MutexGuard, RwLockReadGuard, RwLockWriteGuard};

use cudarc::driver::{
    CudaContext, CudaEvent, CudaFunction, CudaGraph, CudaSlice, CudaStream, LaunchArgs,
    PinnedHostSlice, UnifiedSlice,
};

use self::copy::Outcome;
use self::launch::{Follow, Kernel};
use super::{OpSite, Receiver, Transfer};
use crate::call::{self, Wait};
use crate::cuda::cudarc::{Buffer, Builder, Origin, function_handle};
use crate::cuda::{AsStream, BufferWatcher, Memory};
use crate::process::runtime;

/// One of cudarc's types, or a pointer to one that has no methods of the same names.
pub trait Points {
    type To;
    fn target(&self) -> &Self::To;
}

macro_rules! targets {
    ($($target:ty $(: $element:ident)?),*) => {$(
        impl$(<$element>)? Points for $target {
            type To = Self;
            fn target(&self) -> &Self {
                self
            }
        }
    )*};
}
targets!(CudaStream, CudaContext, CudaEvent, CudaGraph, LaunchArgs<'_>);
targets!(CudaSlice<T>: T, PinnedHostSlice<T>: T, UnifiedSlice<T>: T);

macro_rules! pointers {
    ($($pointer:ty),*) => {$(
        impl<T: Points> Points for $pointer {
            type To = T::To;
            fn target(&self) -> &T::To {
                (**self).target()
            }
        }
    )*};
}
pointers!(&T, &mut T, Box<T>, Rc<T>, Arc<T>, LazyLock<T>, Ref<'_, T>, RefMut<'_, T>);
pointers!(MutexGuard<'_, T>, RwLockReadGuard<'_, T>, RwLockWriteGuard<'_, T>);

/// It has methods that block on the GPU.
pub trait Blocks {}
impl Blocks for CudaStream {}
impl Blocks for CudaContext {}
impl Blocks for CudaEvent {}
impl<T> Blocks for PinnedHostSlice<T> {}
impl<T> Blocks for UnifiedSlice<T> {}

/// Its `launch` enqueues work on a stream that it keeps to itself.
pub trait Launches {}
impl Launches for LaunchArgs<'_> {}
impl Launches for CudaGraph {}

/// The gate to code that is for the receiver's type. See [`Shut`](super::receiver::Shut).
pub struct Open;

impl Open {
    pub fn is_open(&self) -> bool {
        true
    }

    pub fn pass(&self) {}
}

impl<R: Points<To: Blocks>> Receiver<R> {
    /// On the last value that is computed before a call that blocks.
    pub fn waits<A>(&self, last: A, wait: &mut Option<Wait>) -> A {
        *wait = Wait::begin();
        last
    }
}

impl<R: Points<To: Launches>> Receiver<R> {
    /// Before a `launch` that was not followed from its `launch_builder`.
    pub fn launches(&self, site: OpSite) {
        site.unknown_stream();
    }
}

impl<R: Points<To = CudaStream>> Receiver<R> {
    /// Whether [`Self::origin`] has any use for the receiver.
    pub fn if_stream(&self) -> Open {
        Open
    }

    /// Notes the receiver's stream, unless nothing is being timed.
    pub fn origin(&self, receiver: &R, origin: &mut Option<Origin>) {
        *origin = call::may_time(runtime()).then(|| Origin::of(receiver.target()));
    }

    /// On the argument of `launch_builder`.
    pub fn kernel<'a>(
        &self,
        function: &'a CudaFunction,
        kernel: &mut Option<Kernel>,
    ) -> &'a CudaFunction {
        *kernel = function_handle(function).map(Kernel);
        function
    }

    /// On the result of `launch_builder`.
    pub fn builder(
        &self,
        origin: Option<Origin>,
        kernel: Option<Kernel>,
        site: OpSite,
        escapes: bool,
    ) -> Follow {
        Follow::new(origin, kernel, site, escapes)
    }

    /// Before a copy whose buffers cannot be hooked.
    pub fn copies(&self, site: OpSite) {
        site.unknown_stream();
    }

    /// On the argument of `alloc_zeros`.
    pub fn zeroes(&self, length: usize, origin: Option<Origin>, transfer: &Transfer) -> usize {
        match origin {
            Some(origin) => transfer.buffer_ready(origin.as_stream(), Memory::Device, None),
            None => transfer.site.unknown_stream(),
        }
        length
    }

    /// On the source of a copy.
    pub fn reads<'a, 'b, B: ?Sized>(
        &self,
        buffer: &'b B,
        transfer: &'b Transfer,
        slot: &'a mut Option<Buffer<'b, &'b B>>,
    ) -> &'a Buffer<'b, &'b B> {
        slot.insert(Buffer { buffer, watcher: transfer })
    }

    /// On the destination of a copy or a fill.
    pub fn writes<'a, 'b, B: ?Sized>(
        &self,
        buffer: &'b mut B,
        transfer: &'b Transfer,
        slot: &'a mut Option<Buffer<'b, &'b mut B>>,
    ) -> &'a mut Buffer<'b, &'b mut B> {
        slot.insert(Buffer { buffer, watcher: transfer })
    }

    /// On the result of a copy or a fill.
    pub fn outcome<'a>(&self, transfer: &'a Transfer) -> Outcome<'a> {
        Outcome(transfer)
    }
}

impl<T, R: Points<To = CudaSlice<T>>> Receiver<R> {
    /// Whether [`Self::copies_all`] has any use for the receiver.
    pub fn if_slice(&self) -> Open {
        Open
    }

    /// Before a slice copies itself, on its own stream.
    pub fn copies_all(&self, slice: &R, transfer: &Transfer) {
        let slice = slice.target();
        let holds_waits = Origin::of(slice.stream()).inserts_waits();
        transfer.begin_unhooked(slice.stream().as_stream(), slice.num_bytes(), holds_waits);
    }

    /// The same, for a slice that is out of reach.
    pub fn copies_unseen(&self, site: OpSite) {
        site.unknown_stream();
    }

    /// On the result of that copy.
    pub fn copied_all<'a>(&self, transfer: &'a Transfer) -> Outcome<'a> {
        Outcome(transfer)
    }
}

impl<'a, 'b> Receiver<&'a mut Builder<'b, Follow>> {
    /// Where a followed builder is lent out.
    pub fn lends(&self, builder: &'a mut Builder<'b, Follow>) -> &'a mut LaunchArgs<'b> {
        builder
    }
}

impl<'a, 'b> Receiver<&'a Builder<'b, Follow>> {
    /// Where a followed builder is lent out.
    pub fn lends(&self, builder: &'a Builder<'b, Follow>) -> &'a LaunchArgs<'b> {
        builder
    }
}
