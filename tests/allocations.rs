//! In a steady state, timing allocates nothing on the calling thread, and a backlog leaves little.

#![allow(clippy::undocumented_unsafe_blocks, reason = "launches, and calls that are handed on")]

mod common;

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::pin::pin;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Barrier, Mutex};
use std::task::{Context, Waker};

use cudarc::driver::{CudaSlice, CudaStream, PushKernelArg};
use gputime::gpu_timed;
use gputime_testkit::resident_bytes;
use tracing_subscriber::prelude::*;

use crate::common::*;

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

static LIVE_BYTES: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static ALLOCATIONS: Cell<u64> = const { Cell::new(0) };
}

unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        LIVE_BYTES.fetch_add(layout.size(), Relaxed);
        unsafe { System.alloc(layout) }
    }

    unsafe fn realloc(&self, address: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        LIVE_BYTES.fetch_add(size.wrapping_sub(layout.size()), Relaxed);
        unsafe { System.realloc(address, layout, size) }
    }

    unsafe fn dealloc(&self, address: *mut u8, layout: Layout) {
        LIVE_BYTES.fetch_sub(layout.size(), Relaxed);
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

/// Blocks in each event for as long as the gate is locked.
struct Gated(&'static Mutex<()>);

impl<S: tracing::Subscriber> tracing_subscriber::Layer<S> for Gated {
    fn on_event(&self, _: &tracing::Event<'_>, _: tracing_subscriber::layer::Context<'_, S>) {
        drop(self.0.lock());
    }
}

/// Has each thread in turn run `work`, and then runs `meanwhile` while all of them lie idle.
fn take_turns(threads: usize, work: impl Fn() + Sync, meanwhile: impl FnOnce()) {
    let (turn, worked, resting) = (Mutex::new(()), Barrier::new(threads + 1), Mutex::new(()));
    std::thread::scope(|scope| {
        let _rest = resting.lock().unwrap();
        for _ in 0..threads {
            scope.spawn(|| {
                turn.lock().map(|_turn| work()).unwrap();
                worked.wait();
                drop(resting.lock());
            });
        }
        worked.wait();
        meanwhile();
    });
}

#[test]
#[cfg_attr(windows, ignore = "under wine, each thread's stack is resident")]
fn threads_that_take_turns_at_a_backlog_do_not_each_keep_room_for_it() {
    const THREADS: usize = 24;
    const CALLS: usize = 16_000;
    static GATE: Mutex<()> = Mutex::new(());
    #[gpu_timed]
    fn nothing() {}

    // glibc comes to these by itself once the program has freed a large buffer.
    let keeps_pages =
        [("MALLOC_MMAP_THRESHOLD_", "33554432"), ("MALLOC_TRIM_THRESHOLD_", "67108864")];
    own_process(&keeps_pages, || {
        let (layer, handle) = gputime::layer();
        tracing_subscriber::registry().with(Gated(&GATE)).with(layer).init();
        let (live, resident) = (LIVE_BYTES.load(Relaxed), resident_bytes());
        let grown = || LIVE_BYTES.load(Relaxed) - live;
        let backlog = || {
            GATE.lock().map(|_closed| (0..CALLS).for_each(|_| nothing())).unwrap();
            gputime::flush(LONG);
        };
        // Each thread's records take 4 MiB, and its spans would take more than 1.5.
        take_turns(THREADS, backlog, || {
            assert!(grown() < 44 << 20, "{} bytes at work", grown());
            eventually(|| grown() < 20 << 20);
            let resident = resident_bytes().saturating_sub(resident);
            assert!(resident < 40 << 20, "{resident} bytes resident at rest");
        });
        let report = handle.snapshot();
        assert_eq!((row(&report, "nothing").calls, report.lost), ((THREADS * CALLS) as u64, 0));
    });
}

#[test]
fn nor_do_they_each_keep_room_for_many_futures() {
    #[gpu_timed]
    async fn nothing() {}

    own_process(&[], || {
        let (layer, handle) = gputime::layer();
        tracing_subscriber::registry().with(layer).init();
        let live = LIVE_BYTES.load(Relaxed);
        let many_at_once = || {
            let mut futures: Vec<_> = (0..200).map(|_| Box::pin(nothing())).collect();
            for future in &mut futures {
                _ = future.as_mut().poll(&mut Context::from_waker(Waker::noop()));
            }
        };
        // Beyond its share, a thread keeps only the registry's pages for those spans.
        let most = (8 << 20) + 200 * (40 << 10);
        take_turns(200, many_at_once, || eventually(|| LIVE_BYTES.load(Relaxed) - live < most));
        assert_eq!(row(&handle.report(), "nothing").calls, 200 * 200);
    });
}
