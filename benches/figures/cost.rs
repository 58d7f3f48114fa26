//! What timing adds to the calling thread.

use std::hint::black_box;
use std::sync::Barrier;

use cudarc::driver::sys::{self, CUevent_flags};
use cudarc::driver::{CudaEvent, CudaStream, PushKernelArg};
use gputime::gpu_timed;
use gputime_testkit::{Gpu, ONE_THREAD};
use tracing_subscriber::prelude::*;

use crate::support::*;

/// Few enough that the driver's queue never fills.
const LAUNCHES: u32 = 200;

struct Lane<'a> {
    gpu: &'a Gpu,
    stream: &'a CudaStream,
    events: Vec<CudaEvent>,
}

impl<'a> Lane<'a> {
    fn new(gpu: &'a Gpu, stream: &'a CudaStream) -> Self {
        let event = |_| gpu.context.new_event(Some(CUevent_flags::CU_EVENT_DEFAULT)).unwrap();
        Self { gpu, stream, events: (0..2 * LAUNCHES).map(event).collect() }
    }

    /// Nanoseconds for two bare records, a bare launch, a launch between two records, a timed launch,
    /// and the least that a timed launch could be: the same events in a bare span. `ready` is called
    /// before each.
    fn round(&self, ready: impl Fn()) -> [f64; 5] {
        let Self { gpu, stream, .. } = self;
        let mut events = self.events.iter().cycle();
        let mut record = || {
            _ = unsafe { sys::cuEventRecord(events.next().unwrap().cu_event(), stream.cu_stream()) }
        };
        let time = |work: &mut dyn FnMut()| {
            stream.synchronize().unwrap();
            ready();
            each_takes(LAUNCHES, work)
        };
        [
            time(&mut || (0..2).for_each(|_| record())),
            time(&mut || bare_spin(gpu, stream, 0)),
            time(&mut || {
                record();
                bare_spin(gpu, stream, 0);
                record();
            }),
            time(&mut || timed_spin(gpu, stream, 0)),
            time(&mut || {
                let _span = tracing::info_span!("floor").entered();
                if stream.context().is_managing_stream_synchronization() {
                    let mut launch = stream.launch_builder(&gpu.spin);
                    launch.arg(&0u64).record_kernel_launch(CUevent_flags::CU_EVENT_DEFAULT);
                    unsafe { launch.launch(ONE_THREAD) }.unwrap();
                } else {
                    record();
                    bare_spin(gpu, stream, 0);
                    record();
                }
            }),
        ]
    }
}

pub fn with_a_launch() {
    heading("Host time added to a call with one launch, layer included");
    let _handle = subscribe_to_all();
    let (gpu, tracking) = (Gpu::new().unwrap(), Gpu::new().unwrap());
    let tracked = tracking.context.new_stream().unwrap();
    for (name, lane) in [
        ("plain", Lane::new(&gpu, &gpu.stream)),
        ("buffers tracked", Lane::new(&tracking, &tracked)),
    ] {
        let [_, bare, _, timed, in_span] = medians(301, || lane.round(|| ()));
        let (added, floor) = (timed - bare, in_span - bare);
        println!(
            "{name}: +{added:.0} ns on a launch of {bare:.0} ns, {:.2} × the same events in a bare span \
             (+{floor:.0} ns); target 1.35 ×: {}",
            added / floor,
            verdict(added / floor <= 1.35)
        );
    }
}

#[inline(never)]
fn plain(x: u64) -> u64 {
    black_box(x)
}

#[gpu_timed]
#[inline(never)]
fn timed(x: u64) -> u64 {
    black_box(x)
}

#[tracing::instrument(skip_all)]
#[inline(never)]
fn instrumented(x: u64) -> u64 {
    black_box(x)
}

/// Turns on the baselines' spans, which gputime's layer does not ask for, and does no more.
struct WantsSpans;

impl<S: tracing::Subscriber> tracing_subscriber::Layer<S> for WantsSpans {}

fn subscribe_to_all() -> gputime::Handle {
    let (layer, handle) = gputime::layer();
    tracing_subscriber::registry().with(layer).with(WantsSpans).init();
    handle
}

/// Bursts short enough that no call is dropped, which would be cheaper than timing it.
fn burst(function: fn(u64) -> u64) -> f64 {
    each_takes(2000, || _ = function(1))
}

pub fn with_no_work() {
    heading("A timed call with no GPU work");
    let [bare, unwanted] =
        medians(101, || [plain, timed].map(|f| each_takes(100_000, || _ = f(1))));
    println!(
        "no subscriber: +{:.1} ns; target 5 ns: {}",
        unwanted - bare,
        verdict(unwanted - bare <= 5.0)
    );

    let handle = subscribe_to_all();
    let [span, call] = medians(301, || {
        flush();
        [instrumented, timed].map(burst)
    });
    assert_eq!(handle.report().lost, 0);
    let ratio = call / span;
    println!(
        "with the layer: {call:.0} ns, {ratio:.2} × #[instrument] ({span:.0} ns); target 3 ×: {}",
        verdict(ratio <= 3.0)
    );
}

/// The figures of `Lane::round` and then a call with no work and a bare span, with `threads` at it together.
fn on_threads(gpu: &Gpu, threads: usize) -> [f64; 6] {
    let together = Barrier::new(threads);
    let run = || {
        let stream = gpu.context.new_stream().unwrap();
        let lane = Lane::new(gpu, &stream);
        medians(101, || {
            let [records, bare, between, launch, _] = lane.round(|| _ = together.wait());
            std::thread::sleep(std::time::Duration::from_millis(20));
            together.wait();
            let span = burst(instrumented);
            together.wait();
            [records, bare, between, launch, burst(timed), span]
        })
    };
    let each: Vec<_> = std::thread::scope(|scope| {
        let running: Vec<_> = (0..threads).map(|_| scope.spawn(run)).collect();
        running.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    std::array::from_fn(|figure| median(each.iter().map(|thread| thread[figure]).collect()))
}

pub fn with_threads() {
    heading(
        "Cost per call with 8 threads against one; target: 1.5 × beyond the driver's contention",
    );
    let handle = subscribe_to_all();
    let gpu = Gpu::new().unwrap();
    unsafe { gpu.context.disable_event_tracking() };
    let [one, eight] = [1, 8].map(|threads| on_threads(&gpu, threads));
    assert_eq!(handle.report().lost, 0);

    let ratio = eight[4] / one[4];
    println!(
        "no GPU work: {:.0} ns and {:.0} ns, {ratio:.2} ×: {}",
        one[4],
        eight[4],
        verdict(ratio <= 1.5)
    );
    println!(
        "  #[instrument]: {:.0} ns and {:.0} ns; without that rise, which is the registry's: {:.2} ×",
        one[5],
        eight[5],
        (eight[4] - (eight[5] - one[5])) / one[4]
    );
    let added = |figures: [f64; 6], figure: usize| figures[figure] - figures[1];
    let (driver, ours) = (added(eight, 2) / added(one, 2), added(eight, 3) / added(one, 3));
    println!(
        "one launch: +{:.0} ns and +{:.0} ns, {ours:.2} ×; two bare records +{:.0} ns and +{:.0} ns, {driver:.2} ×; \
         beyond the driver {:.2} ×: {}",
        added(one, 3),
        added(eight, 3),
        added(one, 2),
        added(eight, 2),
        ours / driver,
        verdict(ours / driver <= 1.5)
    );
}
