//! In a steady state, timing allocates nothing on the calling thread.

#![allow(clippy::undocumented_unsafe_blocks, reason = "launches, and calls that are handed on")]

mod common;

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Waker};

use cudarc::driver::{CudaSlice, CudaStream, PushKernelArg};
use gputime::gpu_timed;
use tracing_subscriber::prelude::*;

use crate::common::*;

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

thread_local! {
    static ALLOCATIONS: Cell<u64> = const { Cell::new(0) };
}

unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, address: *mut u8, layout: Layout) {
        unsafe { System.dealloc(address, layout) }
    }
}

#[gpu_timed(bytes = 16)]
fn launch_and_copy(gpu: &Gpu, stream: &Arc<CudaStream>, buffer: &mut CudaSlice<u8>) {
    unsafe { stream.launch_builder(&gpu.spin).arg(&0u64).launch(ONE_THREAD) }.unwrap();
    stream.memcpy_htod(&[0; 16], buffer).unwrap();
    stream.synchronize().unwrap();
}

#[gpu_timed(stream = stream, cpu, fields(phase = "decode"))]
async fn step(gpu: &Gpu, stream: &Arc<CudaStream>, buffer: &mut CudaSlice<u8>) {
    launch_and_copy(gpu, stream, buffer);
}

const STEPS: u64 = 100;

fn allocates_no_more_than_untimed(gpu: &Gpu, stream: &Arc<CudaStream>) {
    let (layer, handle) = gputime::builder().group_by("phase").layer();
    tracing_subscriber::registry().with(layer).init();
    let mut buffer = stream.alloc_zeros(16).unwrap();
    let mut allocations = |timed| {
        gputime::set_enabled(timed);
        let before = ALLOCATIONS.get();
        for _ in 0..STEPS {
            let step = pin!(step(gpu, stream, &mut buffer));
            assert!(step.poll(&mut Context::from_waker(Waker::noop())).is_ready());
        }
        ALLOCATIONS.get() - before
    };
    let cudarcs_own = allocations(false).min(allocations(false));
    assert!(cudarcs_own >= STEPS);
    // Lists grow until they hold all that is sent between two passes of the collector.
    let rounds = (1..=50).find(|_| allocations(true) == cudarcs_own).expect("it never settled");

    let report = handle.report();
    assert_eq!((row(&report, "launch_and_copy").calls, report.lost), (rounds * STEPS, 0));
    assert!(row(&report, "launch_and_copy").gpu_ns.is_some() && report.groups.len() == 2);
}

#[test]
fn an_async_call_with_a_region_a_callee_a_launch_and_a_copy_allocates_nothing() {
    own_process(&[("GPUTIME_ENGINE", "events")], || {
        let gpu = gpu();
        allocates_no_more_than_untimed(&gpu, &gpu.stream);
    });
}

#[test]
fn nor_does_it_where_cudarc_tracks_buffers() {
    own_process(&[("GPUTIME_ENGINE", "events")], || {
        let gpu = gpu();
        allocates_no_more_than_untimed(&gpu, &gpu.context.new_stream().unwrap());
    });
}
