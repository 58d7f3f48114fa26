//! The runtime, layer and report behind `gputime`. Depend on that crate, not on this one.
//!
//! Each module imports only from those listed before it.

mod base;

mod schema;

mod driver;

mod engine;

mod site;

mod collector;

mod call;

#[doc(hidden)]
pub mod hooks;

mod report;

mod layer;

mod export;

mod setup;

pub mod bench;

pub use crate::base::settings::{Engine, is_enabled, set_enabled};
pub use crate::call::{CallGuard, CallHandle};
pub use crate::collector::{Flushed, flush};
pub use crate::driver::{AsStream, RawStream};
pub use crate::engine::{CalibrateError, Calibration};
#[cfg(feature = "nvtx")]
pub use crate::export::nvtx_layer;
#[cfg(feature = "opentelemetry")]
pub use crate::export::opentelemetry_layer;
#[cfg(feature = "prometheus")]
pub use crate::export::prometheus_layer;
pub use crate::layer::Handle;
pub use crate::report::{
    Device, Distribution, FirstCall, Idle, Operation, Overhead, ReadError, Report, Row,
};
pub use crate::schema::{DriverStatus, Loss, OpKind, Quality};
pub use crate::setup::{Builder, ReportGuard, builder, calibrate, init, layer};

/// What the `gputime` command shares with the library. It may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::base::terminal::takes_colour;
    pub use crate::base::text::printable;
    pub use crate::base::units::{Time, bandwidth, counted, flop_rate, percent, time_range};
    pub use crate::driver::cupti::{cupti_flaw, find_cupti};
    pub use crate::layer::Aggregator;
    pub use crate::report::{Labels, Marks, Table, headline, unseen_work};
    pub use crate::schema::{EventReader, MARKER, Scalar};
}
