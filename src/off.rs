//! What the feature `off` puts in place of the functions and types that time. None holds anything.
//!
//! Each is inlined by force, so that a release build keeps no trace of it.

#![allow(missing_docs, reason = "the real ones are documented")]

use std::marker::PhantomData;
use std::path::PathBuf;
use std::time::Duration;

#[doc(inline)]
pub use gputime_macros::untimed as gpu_timed;
use tracing::Subscriber;
use tracing_subscriber::layer::{Identity, Layer};
use tracing_subscriber::registry::LookupSpan;

use crate::{AsStream, CalibrateError, Calibration, Engine, Flushed, Report};

/// Defines functions that are inlined by force.
macro_rules! inlined {
    ($($function:item)*) => {$(#[inline(always)] $function)*};
}

/// Unlike a bare `Identity`, it does not ask for the program's spans.
const NO_LAYER: Option<Identity> = None;

inlined! {
    pub fn init() -> ReportGuard {
        ReportGuard(Handle(()))
    }

    pub fn layer<S: Subscriber + for<'a> LookupSpan<'a>>() -> (impl Layer<S> + Send + Sync, Handle) {
        (NO_LAYER, Handle(()))
    }

    pub fn builder() -> Builder {
        Builder(())
    }

    pub fn calibrate(_: &(impl AsStream + ?Sized)) -> Result<Calibration, CalibrateError> {
        Ok(Calibration::default())
    }

    pub fn flush(_: Duration) -> Flushed {
        Flushed::NOTHING
    }

    pub fn is_enabled() -> bool {
        false
    }

    pub fn set_enabled(_: bool) {}

    pub fn window(_: Duration) {}

    #[cfg(feature = "metrics")]
    pub fn metrics_layer<S: Subscriber>() -> impl Layer<S> + Send + Sync {
        NO_LAYER
    }

    #[cfg(feature = "nvtx")]
    pub fn nvtx_layer<S: Subscriber>() -> impl Layer<S> + Send + Sync {
        NO_LAYER
    }

    #[cfg(feature = "opentelemetry")]
    pub fn opentelemetry_layer<S: Subscriber, T>(_: T) -> impl Layer<S> + Send + Sync {
        NO_LAYER
    }

    #[cfg(feature = "prometheus")]
    pub fn prometheus_layer<S: Subscriber>(
        _: &mut prometheus_client::registry::Registry,
    ) -> impl Layer<S> + Send + Sync + use<S> {
        NO_LAYER
    }
}

#[derive(Clone, Debug, Default)]
#[must_use = "settings take effect in `init`, `layer` or `apply`"]
pub struct Builder(());

macro_rules! settings {
    ($($name:ident($value:ty)),*) => {$(
        #[inline(always)]
        pub fn $name(self, _: $value) -> Self {
            self
        }
    )*};
}

impl Builder {
    settings!(enabled(bool), engine(Engine), split_graphs(bool), sample(u32), detach(bool));
    settings!(max_pending(u32), group_by(impl Into<String>), cupti_path(impl Into<PathBuf>));
    settings!(json(impl Into<PathBuf>), trace(impl Into<PathBuf>), slow(Duration));
    settings!(spans(impl Into<String>), adopt(bool), memory(bool), budget(f64));

    #[inline(always)]
    pub fn apply(self) {}

    #[inline(always)]
    pub fn layer<S>(self) -> (impl Layer<S> + Send + Sync, Handle)
    where
        S: Subscriber + for<'a> LookupSpan<'a>,
    {
        layer()
    }

    #[inline(always)]
    pub fn init(self) -> ReportGuard {
        init()
    }
}

#[derive(Debug)]
#[must_use = "the table is printed when this is dropped: bind it with `let _report = ..`"]
pub struct ReportGuard(Handle);

impl ReportGuard {
    #[inline(always)]
    pub fn handle(&self) -> Option<&Handle> {
        Some(&self.0)
    }
}

#[derive(Clone, Debug)]
pub struct Handle(());

impl Handle {
    /// An empty one, which says that timing is off.
    pub fn report(&self) -> Report {
        let mut report = gputime_core::internal::Aggregator::default().report();
        report.off = true;
        report
    }

    pub fn snapshot(&self) -> Report {
        self.report()
    }

    pub fn interval(&self) -> Report {
        self.report()
    }
}

/// Like the real one, it cannot be sent: what compiles with `off` should compile without it.
#[derive(Debug)]
#[must_use = "timing ends when the guard is dropped: bind it with `let _region = ..`"]
pub struct CallGuard(PhantomData<*const ()>);

impl CallGuard {
    #[doc(hidden)]
    pub const NONE: Self = Self(PhantomData);

    #[doc(hidden)]
    #[inline(always)]
    pub fn within<T>(self, work: impl FnOnce() -> T) -> T {
        work()
    }
}

#[derive(Clone, Debug)]
pub struct CallHandle(());

impl CallHandle {
    #[inline(always)]
    pub fn current() -> Self {
        Self(())
    }

    #[inline(always)]
    pub fn in_scope<T>(&self, work: impl FnOnce() -> T) -> T {
        work()
    }

    #[inline(always)]
    pub fn enter(&self) -> HandleGuard<'_> {
        HandleGuard(PhantomData)
    }
}

#[derive(Debug)]
#[must_use = "the thread leaves the call when the guard is dropped: bind it with `let _call = ..`"]
pub struct HandleGuard<'a>(PhantomData<(&'a CallHandle, *const ())>);

/// A program may well call `drop` on these, which clippy questions for a type with no destructor.
macro_rules! droppable {
    ($($type:ty),*) => {$(
        impl Drop for $type {
            #[inline(always)]
            fn drop(&mut self) {}
        }
    )*};
}
droppable!(CallGuard, CallHandle, Handle, HandleGuard<'_>);
