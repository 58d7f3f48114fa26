//! What tests use to watch the driver and to make it misbehave.
//!
//! A function's name stands for all its versions: `cuEventDestroy` and `cuEventDestroy_v2` are one.

use super::{Text, lock};
use crate::controls::{Entry, Failure, Repeat, Threads};
use crate::status::Status;
use crate::thread;

fn with_entry<T>(function: &Text, action: impl FnOnce(&mut Entry) -> T) -> T {
    let name = function.get().unwrap_or_default().to_string_lossy();
    let controls = &mut lock().controls;
    let index = controls.index_of(&name);
    action(&mut controls.entries[index])
}

/// After `skip` calls, the next `times` do nothing and return `status`. This replaces any failure
/// set earlier for the function. `threads` says whose calls count: 0 for every thread's, 1 for the
/// caller's, 2 for all but the caller's.
#[unsafe(no_mangle)]
extern "C" fn gputime_sim_fail(
    function: Text,
    status: Status,
    skip: u64,
    times: u64,
    threads: u32,
) {
    let threads = match threads {
        1 => Threads::Only(thread::id()),
        2 => Threads::Except(thread::id()),
        _ => Threads::All,
    };
    let status = Repeat { value: status, times };
    with_entry(&function, |entry| entry.failure = Some(Failure { threads, skip, status }));
}

/// Ends failures, stalls, bad readings and drift, and restores the driver's version.
#[unsafe(no_mangle)]
extern "C" fn gputime_sim_clear_faults() {
    let mut sim = lock();
    sim.controls.clear();
    sim.event_clock.set_drift_ppm(0.0);
}

#[unsafe(no_mangle)]
extern "C" fn gputime_sim_calls(function: Text) -> u64 {
    with_entry(&function, |entry| entry.calls)
}

#[unsafe(no_mangle)]
extern "C" fn gputime_sim_live_events() -> u64 {
    lock().live_events() as u64
}

#[unsafe(no_mangle)]
extern "C" fn gputime_sim_live_streams() -> u64 {
    lock().live_streams() as u64
}

#[unsafe(no_mangle)]
extern "C" fn gputime_sim_stall_before_launch(ns: u64, times: u64) {
    lock().controls.stall_before_launch = Repeat { value: ns, times };
}

#[unsafe(no_mangle)]
extern "C" fn gputime_sim_stall_after_launch(ns: u64, times: u64) {
    lock().controls.stall_after_launch = Repeat { value: ns, times };
}

#[unsafe(no_mangle)]
extern "C" fn gputime_sim_stall_before_record(ns: u64, times: u64) {
    lock().controls.stall_before_record = Repeat { value: ns, times };
}

#[unsafe(no_mangle)]
extern "C" fn gputime_sim_stall_before_query(ns: u64, times: u64) {
    lock().controls.stall_before_query = Repeat { value: ns, times };
}

#[unsafe(no_mangle)]
extern "C" fn gputime_sim_stall_before_buffer(ns: u64) {
    lock().controls.stall_before_buffer = Repeat { value: ns, times: 1 };
}

#[unsafe(no_mangle)]
extern "C" fn gputime_sim_stall_after_destroying_graph(ns: u64) {
    lock().controls.stall_after_destroying_graph = Repeat { value: ns, times: 1 };
}

#[unsafe(no_mangle)]
extern "C" fn gputime_sim_never_fill_streams() {
    lock().limits.stream_entries = usize::MAX;
}

#[unsafe(no_mangle)]
extern "C" fn gputime_sim_set_drift_ppm(ppm: f64) {
    lock().event_clock.set_drift_ppm(ppm);
}

#[unsafe(no_mangle)]
extern "C" fn gputime_sim_bad_elapsed(ms: f32, times: u64) {
    lock().controls.bad_elapsed = Repeat { value: ms, times };
}

#[unsafe(no_mangle)]
extern "C" fn gputime_sim_set_driver_version(version: i32) {
    lock().controls.version = Some(version);
}

#[unsafe(no_mangle)]
extern "C" fn gputime_sim_show_one_device() {
    lock().controls.shows_one_device = true;
}
