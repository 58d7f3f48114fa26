//! gputime fits the subscriber, the viewers and the dashboards that a program already has.

#![allow(
    clippy::undocumented_unsafe_blocks,
    reason = "each is a launch with its kernel's arguments"
)]

#[path = "../common/mod.rs"]
mod common;
mod support;

mod breakdown;
mod filters;
mod findings;
#[cfg(feature = "metrics")]
mod metrics;
#[cfg(feature = "nvtx")]
mod nvtx;
mod open;
#[cfg(feature = "opentelemetry")]
mod otel;
#[cfg(feature = "prometheus")]
mod prometheus;
mod reports;
mod slow;
mod spans;
mod subscribers;
mod timeline;
mod unseen;
