//! The runtime, layer and report behind `gputime`. Depend on that crate, not on this one.
//!
//! The modules are in the order in which data flows, and each imports only from those before it.

#![deny(unsafe_code)]
#![cfg_attr(not(feature = "cudarc"), allow(dead_code, unused_imports))]

mod base;

#[allow(unsafe_code)]
mod sys;

mod disk;

mod model;

#[allow(unsafe_code)]
mod cuda;

mod engine;

mod queue;

mod ledger;

mod window;

mod runtime;

mod call;

mod collector;

mod process;

#[doc(hidden)]
pub mod hooks;

mod watcher;

mod layer;

mod export;

pub mod bench;

mod setup;

pub use crate::call::{CallGuard, CallHandle, HandleGuard};
pub use crate::cuda::{AsStream, RawStream};
pub use crate::engine::{CalibrateError, Calibration, Engine};
#[allow(unused_imports, reason = "each exporter is behind a feature")]
pub use crate::export::*;
pub use crate::model::report::{
    CallPart, Device, Distribution, FirstCall, HostParts, Idle, Memory, Operation, Overhead,
    ReadError, Report, Row, Shape, SlowCall, UntimedThreads, Windows,
};
pub use crate::model::schema::{Blind, DriverStatus, Loss, OpKind, Quality};
pub use crate::process::{Flushed, calibrate, flush, is_enabled, set_enabled, window};
pub use crate::setup::{Builder, Handle, ReportGuard, builder, init, layer};

/// What the `gputime` command shares with the library. It may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::base::capped::OTHER;
    pub use crate::base::grid::{Column, Grid, Ink};
    pub use crate::base::median::Confidence;
    pub use crate::base::sum::{add, add_some};
    pub use crate::base::terminal::takes_colour;
    pub use crate::base::text::printable;
    pub use crate::base::units::{Bytes, Time, bandwidth, counted, flop_rate, percent, time_range};
    pub use crate::cuda::cupti::cupti_flaw;
    pub use crate::cuda::{DeviceFacts, Survey};
    pub use crate::layer::{Aggregator, OpSums, RangeSum, RowSums};
    pub use crate::model::report::{
        Labels, Limit, Marks, Recorder, Run, Shares, Table, UNTIMED, VERSION, Verdict, branches,
        findings, headline, notes, shares, unseen_work,
    };
    pub use crate::model::schema::{CallEvent, DroppedEvent, Event, OpEvent, SkippedEvent};
    pub use crate::model::schema::{CostEvent, HeldEvent, MemoryEvent, WindowEvent};
    pub use crate::model::schema::{FieldRule, MARKER, Scalar, Schema};
    pub use crate::model::sight::MIXED;
    pub use crate::process::find_cupti;
}
