//! Benchmarks read true, know when to stop, and survive whatever the closure does.

#[path = "../common/mod.rs"]
mod common;

mod failures;
mod readings;
mod results;
