//! A simulated CUDA driver, which cudarc loads in place of `libcuda`.
//!
//! The driver has no threads and runs no PTX. A stream is the time at which it will be free, an event is a
//! timestamp, a query compares one with the host's clock, and a sync sleeps. `api` holds the
//! exported C functions, and `model` the rules behind them. `cupti` makes it a CUPTI as well.
//!
//! | Work | Takes |
//! |---|---|
//! | A kernel named `spin*` | its first argument (`u64`) in nanoseconds, for each time that it fills the device |
//! | `gputime_empty` | nothing |
//! | `fault` | nothing; from then on its context returns error 700 |
//! | Any other kernel | 2 µs, and 1 ns for every 100 threads |
//! | A copy or memset | 2 µs, and its bytes at 25 GB/s over the bus or 1 TB/s on the device |
//!
//! Work starts no sooner than 4 µs after it is queued. Copies move their bytes inside the call, so
//! a large one costs the host a real `memcpy`. As on hardware, streams share a few queues, a full
//! stream blocks the host, and a kernel that fills the device keeps others waiting.
//!
//! The model is as strict as the driver. What is undefined there, such as using a destroyed event
//! or calling from a forked child, prints its cause here and aborts.
//!
//! It follows `CUDA_LAUNCH_BLOCKING`, `CUDA_DEVICE_MAX_CONNECTIONS` and `CUDA_SCALE_LAUNCH_QUEUES`.
//! `GPUTIME_SIM_STUB=1` makes every call fail as the toolkit's stub library does. The
//! `gputime_sim_*` functions inject faults.

mod api;
mod clock;
mod controls;
mod cupti;
mod model;
mod process;
mod status;
mod table;
mod thread;
