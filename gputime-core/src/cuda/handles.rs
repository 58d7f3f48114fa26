//! The driver's handles and error codes.

use std::ffi::c_void;
use std::fmt;

macro_rules! handles {
    ($($(#[$doc:meta])* $name:ident $(: $copy:ident)?,)*) => {$(
        $(#[$doc])*
        #[derive(Debug, PartialEq, Eq, Hash $(, Clone, $copy)?)]
        #[repr(transparent)]
        pub(crate) struct $name(pub(super) *mut c_void);

        // SAFETY: a handle is an opaque name that we never dereference, and the driver takes it
        // from any thread.
        unsafe impl Send for $name {}
        // SAFETY: as above.
        unsafe impl Sync for $name {}
    )*};
}

handles! {
    /// A `CUcontext`, kept valid by a keep-alive or by the promise made to `RawStream::new`.
    ContextHandle: Copy,
    /// A `CUstream`, valid while its `RawStream` is in use.
    StreamHandle: Copy,
    /// A `CUfunction`, valid while it is being launched.
    FunctionHandle: Copy,
    /// A `CUevent` of ours. It is not `Copy`, so it is destroyed at most once.
    EventHandle,
}

impl StreamHandle {
    /// The legacy and per-thread streams, whose meaning depends on the current context.
    pub(crate) fn is_implicit(self) -> bool {
        self.0.addr() <= 2
    }

    pub(crate) fn is_legacy(self) -> bool {
        self.0.addr() <= 1
    }

    pub(crate) fn is_per_thread(self) -> bool {
        self.0.addr() == 2
    }

    pub(crate) fn address(self) -> u64 {
        self.0.addr() as u64
    }
}

impl ContextHandle {
    pub(crate) fn address(self) -> u64 {
        self.0.addr() as u64
    }
}

/// A `CUresult` other than success.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct CudaError(pub(crate) u32);

impl CudaError {
    pub(crate) const STUB_LIBRARY: Self = Self(34);
    pub(crate) const NO_DEVICE: Self = Self(100);
    pub(crate) const INVALID_CONTEXT: Self = Self(201);
    pub(crate) const NOT_READY: Self = Self(600);
    pub(crate) const NOT_SUPPORTED: Self = Self(801);
    pub(crate) const CAPTURE_IMPLICIT: Self = Self(906);

    /// A kernel has faulted, and every call in the context fails from now on.
    pub(crate) fn is_fault(self) -> bool {
        matches!(self.0, 214 | 220 | 226 | 700 | 702 | 710 | 714..=719 | 721 | 810 | 911)
    }
}

impl fmt::Display for CudaError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "CUDA error {}", self.0)
    }
}
