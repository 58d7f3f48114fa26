//! Passes the events on to other tools. Like the layer, each knows nothing but the spans and events.

#[cfg(feature = "metrics")]
mod metrics;
#[cfg(feature = "nvtx")]
mod nvtx;
#[cfg(feature = "opentelemetry")]
mod opentelemetry;
#[cfg(feature = "prometheus")]
mod prometheus;
#[cfg(any(feature = "metrics", feature = "prometheus"))]
mod series;
mod timeline;

#[cfg(feature = "metrics")]
pub use self::metrics::metrics_layer;
#[cfg(feature = "nvtx")]
pub use self::nvtx::nvtx_layer;
#[cfg(feature = "opentelemetry")]
pub use self::opentelemetry::opentelemetry_layer;
#[cfg(feature = "prometheus")]
pub use self::prometheus::prometheus_layer;
pub(crate) use self::timeline::Timeline;
