//! The figures are right, and timing does the program no harm.

#![allow(
    clippy::undocumented_unsafe_blocks,
    reason = "each is a launch with its kernel's arguments"
)]

#[path = "../common/mod.rs"]
mod common;

mod classic;
