//! The figures are right, and timing does the program no harm.

#![allow(
    clippy::undocumented_unsafe_blocks,
    reason = "each is a launch with its kernel's arguments"
)]

#[path = "../common/mod.rs"]
mod common;

mod capture;
mod classic;
mod crowds;
mod cupti;
mod driver_faults;
mod estimates;
mod exits;
mod jobs;
mod limits;
mod numbers;
mod queues;
mod random_trees;
mod regions;
mod sampling;
mod scheduling;
mod settings;
mod skipped;
mod stalls;
mod tasks;
mod threads;
mod tolls;
mod visits;
mod words;
