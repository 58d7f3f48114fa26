//! The report and the timeline survive however the program ends, and whatever is wrong with their files.

#![allow(clippy::undocumented_unsafe_blocks, reason = "each is a plain call to the system")]

#[path = "../common/mod.rs"]
mod common;
mod support;

mod endings;
#[cfg(unix)]
mod failures;
#[cfg(windows)]
mod held;
mod paths;
