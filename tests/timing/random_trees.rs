//! Over random call trees, streams, threads, spans and graphs, the books balance.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use cudarc::driver::{CudaStream, PushKernelArg};
use fastrand::Rng;
use gputime::report::Loss;
use gputime::{CallHandle, gpu_timed};
use gputime_testkit::Graph;
use tracing::{Span, trace_span};

use crate::common::*;
use crate::visits::elsewhere;

struct World<'a> {
    gpu: &'a Gpu,
    timing: Timing,
    streams: Vec<Arc<CudaStream>>,
    /// It is made once, and is timed.
    span: Option<Span>,
    calls: AtomicU64,
    launches: AtomicU64,
    spun_ns: AtomicU64,
}

#[gpu_timed]
impl World<'_> {
    fn red(&self, rng: &mut Rng, depth: u32) {
        self.act(rng, depth);
    }

    fn green(&self, rng: &mut Rng, depth: u32) {
        self.act(rng, depth);
    }

    #[gpu_timed(stream = self.streams[rng.usize(..3)])]
    fn region(&self, rng: &mut Rng, depth: u32) {
        self.act(rng, depth);
    }

    fn launch(&self, rng: &mut Rng) {
        self.calls.fetch_add(1, Relaxed);
        let (stream, ns) = (&self.streams[rng.usize(..3)], rng.u64(20 * US..80 * US));
        unsafe { stream.launch_builder(&self.gpu.spin).arg(&ns).launch(ONE_THREAD) }.unwrap();
        self.launches.fetch_add(1, Relaxed);
        self.spun_ns.fetch_add(ns, Relaxed);
    }

    #[gpu_timed(skip)]
    fn act(&self, rng: &mut Rng, depth: u32) {
        self.calls.fetch_add(1, Relaxed);
        (0..rng.u32(..5)).for_each(|_| self.step(rng, depth));
    }

    #[gpu_timed(skip)]
    fn step(&self, rng: &mut Rng, depth: u32) {
        match if depth == 0 { 0 } else { rng.u32(..if self.span.is_some() { 11 } else { 9 }) } {
            0..=2 => self.launch(rng),
            3 => self.red(rng, depth - 1),
            4 => self.green(rng, depth - 1),
            5 => self.region(rng, depth - 1),
            6 => self.streams[rng.usize(..3)].synchronize().unwrap(),
            7 => {
                let call = CallHandle::current();
                elsewhere(|| call.in_scope(|| self.step(rng, depth - 1)));
            }
            8 => self.hand_over(rng, depth - 1),
            9 => self.span.as_ref().unwrap().in_scope(|| self.act(rng, depth - 1)),
            _ => self.capture_and_replay(rng),
        }
    }

    fn hand_over(&self, rng: &mut Rng, depth: u32) {
        let span = Span::current();
        elsewhere(|| span.in_scope(|| self.act(rng, depth)));
    }

    #[gpu_timed(skip)]
    fn capture_and_replay(&self, rng: &mut Rng) {
        let (stream, mut made) = (self.gpu.context.new_stream().unwrap(), Made::default());
        let graph = Graph::capture(&stream, || self.captor(&stream, &mut made, rng, 3));
        let (graph, replays) = (graph.instantiate(), rng.u64(..3));
        (0..replays).for_each(|_| graph.launch(&stream));
        stream.synchronize().unwrap();
        // Each call is reported as it is captured, and again for each replay.
        self.calls.fetch_add(made.calls * (1 + replays), Relaxed);
        self.launches.fetch_add(made.launches * replays, Relaxed);
    }

    fn captor(&self, stream: &CudaStream, made: &mut Made, rng: &mut Rng, depth: u32) {
        for _ in 0..rng.u32(..=depth) {
            self.captor(stream, made, rng, depth - 1);
        }
        trace_span!(target: "chosen", "node").in_scope(|| spin_untimed(self.gpu, stream, 5 * US));
        (made.calls, made.launches) = (made.calls + 2, made.launches + 1);
    }
}

#[derive(Default)]
struct Made {
    calls: u64,
    launches: u64,
}

fn run(gpu: &Gpu, seed: u64) -> World<'_> {
    let timing = Timing::new();
    let has_spans = std::env::var_os("GPUTIME_SPANS").is_some();
    let world = World {
        gpu,
        span: has_spans.then(|| timing.run(|| trace_span!(target: "chosen", "blue"))),
        timing,
        streams: (0..3).map(|_| gpu.context.new_stream().unwrap()).collect(),
        calls: AtomicU64::new(0),
        launches: AtomicU64::new(0),
        spun_ns: AtomicU64::new(0),
    };
    std::thread::scope(|threads| {
        for thread in 0..3 {
            let (world, mut rng) = (&world, Rng::with_seed(seed * 3 + thread));
            threads.spawn(move || world.timing.run(|| (0..5).for_each(|_| world.red(&mut rng, 5))));
        }
    });
    world
}

/// Checks what holds whether or not anything was lost, and returns the report.
fn balanced(world: &World<'_>, seed: u64) -> gputime::Report {
    let report = world.timing.report();
    let case = format!("seed {seed}\n{report}");
    let counted: u64 = report.functions.iter().map(|row| row.calls).sum();
    let dropped = report.losses.get(&Loss::DroppedCall).unwrap_or(&0);
    assert_eq!((counted + dropped, report.pending), (world.calls.load(Relaxed), 0), "{case}");

    let calls = world.timing.events.matching(|event| event.text("gputime") == "call");
    let sum = |events: &mut dyn Iterator<Item = &Fields>, field| {
        events.filter_map(|event| event.number(field)).sum::<u64>()
    };
    for call in &calls {
        let callees = sum(
            &mut calls.iter().filter(|callee| callee.number("parent_id") == call.number("id")),
            "gpu_ns",
        );
        assert_eq!(
            call.number("gpu_ns").unwrap_or(0),
            call.number("gpu_self_ns").unwrap_or(0) + callees,
            "{case}"
        );
        assert!(
            call.number("total_ns") >= call.number("host_ns").max(call.number("busy_ns")),
            "{call:?}"
        );
    }
    assert_eq!(
        sum(&mut calls.iter(), "gpu_self_ns"),
        sum(&mut world.timing.events.ops().iter(), "gpu_ns"),
        "{case}"
    );
    for rows in [&report.functions, &report.paths] {
        assert_eq!(
            rows.iter().filter_map(|row| row.gpu_self_ns).sum::<u64>(),
            report.gpu_ns.unwrap_or(0),
            "{case}"
        );
    }
    report
}

fn every_launch_is_counted_once() {
    let gpu = gpu();
    for seed in 0..20 {
        if seed == 10 {
            unsafe { gpu.context.disable_event_tracking() };
        }
        let world = run(&gpu, seed);
        let report = balanced(&world, seed);
        let kernels =
            world.timing.events.ops().into_iter().filter(|op| op.text("kind") == "kernel");
        assert_eq!(
            (kernels.count() as u64, report.lost),
            (world.launches.load(Relaxed), 0),
            "seed {seed}"
        );
        assert!(
            row(&report, "launch").gpu_ns >= Some(world.spun_ns.load(Relaxed) * 8 / 10),
            "seed {seed}"
        );
    }
}

#[test]
fn self_times_add_up_and_every_launch_is_counted_once() {
    every_launch_is_counted_once();
}

#[test]
fn so_they_do_with_spans_and_captures() {
    let variables =
        [("GPUTIME_ENGINE", "cupti"), ("GPUTIME_SPANS", "chosen"), ("GPUTIME_SPLIT_GRAPHS", "on")];
    own_process(&variables, every_launch_is_counted_once);
}

#[test]
fn under_a_tight_cap_every_call_is_counted_or_lost_exactly_once() {
    own_process(&[("GPUTIME_MAX_PENDING", "20")], || {
        let gpu = gpu();
        let lost: u64 = (0..20).map(|seed| balanced(&run(&gpu, seed), seed).lost).sum();
        assert!(lost > 0);
    });
}
