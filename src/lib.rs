#![doc = include_str!("../docs/overview.md")]
#![forbid(unsafe_code)]

#[cfg(feature = "off")]
#[allow(dead_code, unused_imports, reason = "in the tests and the manual, `off` is overridden")]
mod off;

pub use gputime_core::bench::bench;
#[doc(hidden)]
pub use gputime_core::hooks as __private;
pub use gputime_core::{AsStream, CalibrateError, Calibration, Engine, Flushed, RawStream};
#[doc(inline)]
pub use report::Report;

gputime_core::__unless_off!({
    #[cfg(feature = "metrics")]
    pub use gputime_core::metrics_layer;
    #[cfg(feature = "nvtx")]
    pub use gputime_core::nvtx_layer;
    #[cfg(feature = "opentelemetry")]
    pub use gputime_core::opentelemetry_layer;
    #[cfg(feature = "prometheus")]
    pub use gputime_core::prometheus_layer;
    pub use gputime_core::{Builder, CallGuard, CallHandle, Handle, HandleGuard, ReportGuard};
    pub use gputime_core::{builder, calibrate, flush, init, is_enabled, layer, set_enabled, window};

    #[doc = include_str!("../docs/attribute.md")]
    pub use gputime_macros::gpu_timed;
} else {
    pub use self::off::*;
});

// The code in the manual is compiled with the doctests.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../README.md")]
    struct Readme;
    #[doc = include_str!("../docs/package.md")]
    struct Package;
    #[doc = include_str!("../docs/guide.md")]
    struct Guide;
    #[doc = include_str!("../docs/stacks.md")]
    struct Stacks;
    #[doc = include_str!("../docs/settings.md")]
    struct Settings;
    #[doc = include_str!("../docs/budget.md")]
    struct Budget;
    #[doc = include_str!("../docs/formats.md")]
    struct Formats;
    #[cfg(all(feature = "nvtx", feature = "opentelemetry"))]
    #[doc = include_str!("../docs/integrations.md")]
    struct Integrations;
    #[cfg(all(feature = "metrics", feature = "prometheus"))]
    #[doc = include_str!("../docs/metrics.md")]
    struct Metrics;
    #[doc = include_str!("../docs/slow.md")]
    struct Slow;
}

#[doc = include_str!("../docs/benchmarking.md")]
pub mod benchmark {
    pub use gputime_core::bench::{
        Benchmark, Builder, Cache, Conditions, Error, Outcome, SpeedUps, Stop, named, save,
    };
}

/// The data of a [`Report`].
pub mod report {
    pub use gputime_core::{
        Blind, CallPart, Device, Distribution, DriverStatus, FirstCall, HostParts, Idle, Loss,
        Memory, OpKind, Operation, Overhead, Quality, ReadError, Report, Row, Shape, SlowCall,
        UntimedThreads, Windows,
    };
}

/// Times a part of a function as a whole, as `stream =` does for all of one.
///
/// The part gets a span and a row of its own, under the timed call that it is in, if any. With a
/// name and a stream (or several) it returns a [`CallGuard`]; with a closure too, it runs the
/// closure and returns its result.
///
/// Give it the `Arc<CudaStream>`. Nothing keeps a bare `&CudaStream` alive until the region ends,
/// so unless that is a default stream, the region is counted as lost.
///
/// ```no_run
/// # use std::sync::Arc;
/// # use cudarc::driver::{CudaGraph, CudaStream, DriverError};
/// fn replay(stream: &Arc<CudaStream>, first: &CudaGraph, second: &CudaGraph) -> Result<(), DriverError> {
///     gputime::region!("first", stream, || first.launch())?;
///
///     let _region = gputime::region!("second", stream);
///     second.launch()
/// }
/// ```
#[macro_export]
macro_rules! region {
    ($name:expr, $stream:expr $(,)?) => {
        $crate::__private::unless_off!({
            $crate::__private::enter(
                match $crate::__private::entry(
                    $crate::__private::site!(Part, $name),
                    if $crate::__private::wanted() {
                        $crate::__private::tracing::info_span!(
                            $name,
                            gputime = $crate::__private::tracing::field::Empty
                        )
                    } else {
                        $crate::__private::tracing::Span::none()
                    },
                ) {
                    // A guard can be returned or forgotten, and a closure can drop what it owns.
                    $crate::__private::Some(entry) => {
                        $crate::__private::Some(entry.streams(&$stream, false))
                    }
                    $crate::__private::None => $crate::__private::None,
                },
            )
        } else {
            {
                if false {
                    let _ = ($name, &$stream);
                }
                $crate::CallGuard::NONE
            }
        })
    };
    ($name:expr, $stream:expr, $work:expr $(,)?) => {{
        let region = $crate::region!($name, $stream);
        region.within($work)
    }};
}
