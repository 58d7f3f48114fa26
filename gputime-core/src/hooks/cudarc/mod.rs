//! The hooks for a receiver that is one of cudarc's types.

mod buffer;
mod builder;

use std::cell::{Ref, RefMut};
use std::rc::Rc;
use std::sync::{Arc, LazyLock, MutexGuard, RwLockReadGuard, RwLockWriteGuard};

use cudarc::driver::{CudaContext, CudaEvent, CudaFunction, CudaGraph, CudaStream, LaunchArgs};

use self::buffer::{Buffer, Outcome};
use self::builder::{Builder, Follow, Kernel};
use super::transfer::Memory;
use super::{OpSite, Receiver, Transfer};
use crate::call::{self, Wait};
use crate::driver::AsStream;
use crate::driver::cudarc::{Origin, function_handle};

/// One of cudarc's types, or a pointer to one that has no methods of the same names.
pub trait Points {
    type To;
    fn target(&self) -> &Self::To;
}

macro_rules! targets {
    ($($target:ty),*) => {$(
        impl Points for $target {
            type To = Self;
            fn target(&self) -> &Self {
                self
            }
        }
    )*};
}
targets!(CudaStream, CudaContext, CudaEvent, CudaGraph, LaunchArgs<'_>);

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

/// Its `synchronize` blocks on the GPU.
pub trait Blocks {}
impl Blocks for CudaStream {}
impl Blocks for CudaContext {}
impl Blocks for CudaEvent {}

/// Its `launch` enqueues work on a stream that it keeps to itself.
pub trait Launches {}
impl Launches for LaunchArgs<'_> {}
impl Launches for CudaGraph {}

impl<R: Points<To: Blocks>> Receiver<R> {
    /// Before `synchronize`.
    #[inline]
    pub fn waits(&self) -> Option<Wait> {
        Wait::begin()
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
    #[inline]
    pub fn is_stream(&self) -> bool {
        true
    }

    /// The receiver's stream, unless nothing is being timed.
    #[inline]
    pub fn origin(&self, receiver: &R) -> Option<Origin> {
        call::may_time().then(|| Origin::of(receiver.target()))
    }

    /// On the argument of `launch_builder`.
    #[inline]
    pub fn kernel<'a>(
        &self,
        function: &'a CudaFunction,
        kernel: &mut Option<Kernel>,
    ) -> &'a CudaFunction {
        *kernel = function_handle(function).map(Kernel);
        function
    }

    /// On the result of `launch_builder`.
    #[inline]
    pub fn builder(
        &self,
        origin: Option<Origin>,
        kernel: Option<Kernel>,
        site: OpSite,
        escapes: bool,
    ) -> Follow {
        Follow { origin, kernel, site, escapes }
    }

    /// Before a copy whose buffers cannot be hooked.
    pub fn copies(&self, site: OpSite) {
        site.unknown_stream();
    }

    /// On the argument of `alloc_zeros`.
    pub fn zeroes(&self, length: usize, origin: Option<Origin>, transfer: &Transfer) -> usize {
        match origin {
            Some(origin) => transfer.buffer_ready(origin.as_stream(), Memory::Device, None),
            None => transfer.site().unknown_stream(),
        }
        length
    }

    /// On the source of a copy.
    #[inline]
    pub fn reads<'a, 'b, B: ?Sized>(
        &self,
        buffer: &'b B,
        transfer: &'b Transfer,
        slot: &'a mut Option<Buffer<'b, &'b B>>,
    ) -> &'a Buffer<'b, &'b B> {
        slot.insert(Buffer { buffer, transfer })
    }

    /// On the destination of a copy or a fill.
    #[inline]
    pub fn writes<'a, 'b, B: ?Sized>(
        &self,
        buffer: &'b mut B,
        transfer: &'b Transfer,
        slot: &'a mut Option<Buffer<'b, &'b mut B>>,
    ) -> &'a mut Buffer<'b, &'b mut B> {
        slot.insert(Buffer { buffer, transfer })
    }

    /// On the result of a copy or a fill.
    #[inline]
    pub fn outcome<'a>(&self, transfer: &'a Transfer) -> Outcome<'a> {
        Outcome(transfer)
    }
}

impl<'a, 'b> Receiver<&'a mut Builder<'b>> {
    /// Where a followed builder is lent out.
    #[inline]
    pub fn lends(&self, builder: &'a mut Builder<'b>) -> &'a mut LaunchArgs<'b> {
        builder
    }
}

impl<'a, 'b> Receiver<&'a Builder<'b>> {
    /// Where a followed builder is lent out.
    #[inline]
    pub fn lends(&self, builder: &'a Builder<'b>) -> &'a LaunchArgs<'b> {
        builder
    }
}
