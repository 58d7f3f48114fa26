//! The attribute goes on any function, sees its GPU work, and changes nothing else.

#![allow(
    clippy::undocumented_unsafe_blocks,
    reason = "each is a launch with its kernel's arguments"
)]

#[path = "../common/mod.rs"]
mod common;

mod arguments;
mod async_fn;
mod containers;
mod copies;
mod foreign;
mod functions;
mod futures;
mod launches;
mod lifetimes;
mod receivers;
mod stacked;
mod support;
mod waits;
