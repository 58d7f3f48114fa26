//! Watches the simulated driver, and makes it misbehave.
//!
//! Everything here affects the whole process, and panics if the driver is real. A function's name
//! stands for all its versions: `cuEventDestroy` and `cuEventDestroy_v2` are one. Counts and
//! failures take in cudarc's calls as well as gputime's.

use std::ffi::{CString, c_char};
use std::path::PathBuf;
use std::time::Duration;

use crate::driver::{Driver, has_symbol, load_driver, simulator_path, symbol};
use crate::gpu::nanoseconds;

/// Calls `gputime_sim_<name>`, whose signature is spelt out at each use.
macro_rules! control {
    ($name:ident($($argument:expr => $type:ty),*) $(-> $output:ty)?) => {{
        require_simulator();
        let name = concat!("gputime_sim_", stringify!($name));
        // SAFETY: each use gives the signature that the simulator exports, and the only pointers
        // passed are to C strings that outlive the call.
        unsafe { symbol::<unsafe extern "C" fn($($type),*) $(-> $output)?>(name)($($argument),*) }
    }};
}

enum Threads {
    All = 0,
    Caller = 1,
    Others = 2,
}

fn require_simulator() {
    assert!(
        load_driver() == Driver::Simulated,
        "this needs the simulated driver: set GPUTIME_TEST_DRIVER=sim"
    );
}

/// Refuses a misspelt name, which would count no calls and so pass many a test.
fn function_name(name: &str) -> CString {
    require_simulator();
    let known = has_symbol(name) || has_symbol(&format!("{name}_v2"));
    assert!(known, "the simulated driver has no function {name}");
    CString::new(name).expect("a symbol has no zero byte")
}

fn fail_on(threads: Threads, name: &str, code: u32, skip: u64, times: u64) {
    let name = function_name(name);
    control!(fail(
        name.as_ptr() => *const c_char,
        code => u32,
        skip => u64,
        times => u64,
        threads as u32 => u32
    ));
}

/// Lets `skip` calls of a driver function through, and makes the next `times` do nothing and return
/// `code`. This replaces any failure set earlier for that function.
pub fn fail(name: &str, code: u32, skip: u64, times: u64) {
    fail_on(Threads::All, name, code, skip, times);
}

/// As [`fail`], for the calling thread's calls only.
pub fn fail_on_this_thread(name: &str, code: u32, skip: u64, times: u64) {
    fail_on(Threads::Caller, name, code, skip, times);
}

/// As [`fail`], for every thread's calls but the calling thread's.
pub fn fail_on_other_threads(name: &str, code: u32, skip: u64, times: u64) {
    fail_on(Threads::Others, name, code, skip, times);
}

/// Ends failures, stalls, bad readings and drift, and restores the driver's version. Counts stay.
pub fn clear_faults() {
    control!(clear_faults());
}

/// How often a driver function has been called, whatever it returned.
pub fn calls(name: &str) -> u64 {
    let name = function_name(name);
    control!(calls(name.as_ptr() => *const c_char) -> u64)
}

/// The events that exist, in all contexts.
pub fn live_events() -> u64 {
    control!(live_events() -> u64)
}

/// The created streams that exist, in all contexts.
pub fn live_streams() -> u64 {
    control!(live_streams() -> u64)
}

/// Stalls the next launches of kernels or graphs before the work is queued, as lazy loading does.
pub fn stall_before_launch(stall: Duration, times: u64) {
    control!(stall_before_launch(nanoseconds(stall) => u64, times => u64));
}

/// Stalls the next launches after the work is queued, as if the thread had been descheduled.
pub fn stall_after_launch(stall: Duration, times: u64) {
    control!(stall_after_launch(nanoseconds(stall) => u64, times => u64));
}

/// Stalls the next calls of `cuEventRecord`, as a wait for the driver's lock does.
pub fn stall_before_record(stall: Duration, times: u64) {
    control!(stall_before_record(nanoseconds(stall) => u64, times => u64));
}

/// Stalls the next calls of `cuEventQuery`, so that events are seen late.
pub fn stall_before_query(stall: Duration, times: u64) {
    control!(stall_before_query(nanoseconds(stall) => u64, times => u64));
}

/// Stalls the next call that destroys a graph, executable or not, once its handle is free for another.
pub fn stall_after_destroying_graph(stall: Duration) {
    control!(stall_after_destroying_graph(nanoseconds(stall) => u64));
}

/// Lets a stream hold any number of launches, where it would block the host after about 1,000.
pub fn never_fill_streams() {
    control!(never_fill_streams());
}

/// Makes the clock that stamps events gain on the host's from now on, or lose if `ppm` is negative.
pub fn set_drift_ppm(ppm: f64) {
    control!(set_drift_ppm(ppm => f64));
}

/// Makes the next successful calls of `cuEventElapsedTime` give `ms`.
pub fn bad_elapsed(ms: f32, times: u64) {
    control!(bad_elapsed(ms => f32, times => u64));
}

/// Sets the version that the driver reports. Below 12030 `cuFuncGetName` is not supported, and
/// below 12000 neither are `cuStreamGetId` and `cuCtxGetId`.
pub fn set_driver_version(version: i32) {
    control!(set_driver_version(version => i32));
}

/// Makes the driver count one device, and not two.
pub fn show_one_device() {
    control!(show_one_device());
}

/// Sets the API version that CUPTI reports. Below 20 it has no state callbacks.
pub fn set_cupti_version(version: u32) {
    control!(set_cupti_version(version => u32));
}

/// Puts CUPTI's times on `CLOCK_MONOTONIC_RAW`, as they are under WSL.
pub fn use_wsl_clock() {
    control!(use_wsl_clock());
}

/// Leaves the device out of the record of each replay, as for a graph that starts with a host node.
pub fn hide_graph_device() {
    control!(hide_graph_device());
}

/// Makes each record begin this long before its work, as real ones do by a microsecond.
pub fn pad_records(padding: Duration) {
    control!(pad_records(nanoseconds(padding) => u64));
}

/// Makes CUPTI report a fatal error, and detach itself.
pub fn fail_cupti() {
    control!(fail_cupti());
}

/// Whether anything is subscribed to CUPTI.
pub fn cupti_has_subscriber() -> bool {
    control!(cupti_has_subscriber() -> bool)
}

/// Whether CUPTI has its records of kernels on.
pub fn cupti_is_recording() -> bool {
    control!(cupti_is_recording() -> bool)
}

/// Whether CUPTI has ever had its records of peer copies on.
pub fn cupti_has_recorded_peers() -> bool {
    control!(cupti_has_recorded_peers() -> bool)
}

/// Makes CUPTI add `idle` to each launch from its first record until it is detached, and `recording`
/// to that while records are on.
pub fn slow_cupti(idle: Duration, recording: Duration) {
    control!(slow_cupti(nanoseconds(idle) => u64, nanoseconds(recording) => u64));
}

/// Stalls the next driver call that has a record and no buffer for it, before it asks for one.
pub fn stall_before_buffer(stall: Duration) {
    control!(stall_before_buffer(nanoseconds(stall) => u64));
}

/// The size of all the buffers that CUPTI has been lent and has not given back.
pub fn cupti_held_bytes() -> u64 {
    control!(cupti_held_bytes() -> u64)
}

/// The simulator that cargo built, for a child process to load.
pub fn library_path() -> PathBuf {
    require_simulator();
    simulator_path()
}
