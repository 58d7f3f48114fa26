//! What the CUPTI engine costs, and whether it lasts.

use std::sync::Arc;

use cudarc::driver::sys::{CUgraphInstantiate_flags, CUstreamCaptureMode};
use cudarc::driver::{CudaGraph, CudaStream};
use gputime::{Engine, gpu_timed};
use gputime_testkit::{Gpu, resident_bytes};

use crate::support::*;

/// The path of `tracer.cpp`, built as a shared library.
const TRACER: &str = "GPUTIME_BENCH_TRACER";
const LAUNCHES: u32 = 200;

fn launch_takes(gpu: &Gpu, mut launch: impl FnMut()) -> f64 {
    let [ns] = medians(501, || {
        gpu.stream.synchronize().unwrap();
        [each_takes(LAUNCHES, &mut launch)]
    });
    ns
}

/// Prints what the minimal tracer adds to a launch.
pub fn print_tracer_cost() {
    let gpu = Gpu::new().unwrap();
    let before = launch_takes(&gpu, || bare_spin(&gpu, &gpu.stream, 0));
    unsafe {
        let tracer =
            Box::leak(Box::new(libloading::Library::new(std::env::var(TRACER).unwrap()).unwrap()));
        assert_eq!(tracer.get::<extern "C" fn() -> i32>("InitializeInjection").unwrap()(), 1);
    }
    println!("{}", launch_takes(&gpu, || bare_spin(&gpu, &gpu.stream, 0)) - before);
}

/// Prints what the engine adds to a launch inside a timed call, to a timed call with one launch,
/// and to a launch while timing is off.
pub fn print_engine_cost() {
    let gpu = Gpu::new().unwrap();
    let launch = || bare_spin(&gpu, &gpu.stream, 0);
    let before = launch_takes(&gpu, launch);
    gputime::builder().engine(Engine::Cupti).apply();
    let handle = subscribe();
    let inside = gputime::region!("launches", gpu.stream, || launch_takes(&gpu, launch));
    let own_call = launch_takes(&gpu, || timed_spin(&gpu, &gpu.stream, 0));
    let report = handle.report();
    assert_eq!((report.engine.as_str(), report.lost), ("cupti", 0));
    gputime::set_enabled(false);
    println!("{} {} {}", inside - before, own_call - before, launch_takes(&gpu, launch) - before);
}

pub fn cost() {
    heading("Host time that the CUPTI engine adds; target: 1.5 × bare records with a callback");
    if std::env::var_os(TRACER).is_none() {
        return println!("Skipped: benches/run builds the baseline.");
    }
    let figures = |part| {
        let output = crate::part(part).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout)
            .unwrap()
            .split_whitespace()
            .map(|ns| ns.parse().unwrap())
            .collect::<Vec<f64>>()
    };
    let [bare, launch, call, skipped] = medians(3, || {
        [figures("tracer-cost"), figures("engine-cost")].concat().try_into().unwrap()
    });
    let ratio = launch / bare;
    println!(
        "a launch: +{launch:.0} ns, {ratio:.2} × the minimal tracer (+{bare:.0} ns): {}",
        verdict(ratio <= 1.5)
    );
    println!("a timed call with one launch: +{call:.0} ns, {:.2} ×", call / bare);
    println!("a launch while timing is off: +{skipped:.0} ns");
}

const NODES: u64 = 900;
const LOOSE: u64 = 100;

#[gpu_timed]
fn round(gpu: &Gpu, stream: &Arc<CudaStream>, graph: &CudaGraph) {
    graph.launch().unwrap();
    (0..LOOSE).for_each(|_| bare_spin(gpu, stream, 0));
    stream.synchronize().unwrap();
}

pub fn soak() {
    heading("30 million kernel records under the CUPTI engine, nine in ten from graph replays");
    gputime::builder().engine(Engine::Cupti).split_graphs(true).apply();
    let handle = subscribe();
    let gpu = Gpu::new().unwrap();
    let stream = gpu.context.new_stream().unwrap();
    stream.begin_capture(CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL).unwrap();
    (0..NODES).for_each(|_| bare_spin(&gpu, &stream, 0));
    let flags = CUgraphInstantiate_flags::CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH;
    let graph = stream.end_capture(flags).unwrap().unwrap();

    println!("CUPTI: {:?}", gputime_core::internal::find_cupti().unwrap());
    let used: [[u64; 2]; 10] = std::array::from_fn(|_| {
        (0..3000).for_each(|_| round(&gpu, &stream, &graph));
        let (free, total) = cudarc::driver::result::mem_get_info().unwrap();
        [resident_bytes() >> 20, (total - free) as u64 >> 20]
    });
    flush();
    let report = handle.snapshot();
    let kernels = &report.operations.as_ref().unwrap()[0].duration;
    let flat = used[9].iter().zip(used[1]).all(|(last, early)| *last <= early + 16);
    println!("MiB on the host and on the device after each tenth: {used:?}");
    println!(
        "{} records, {} lost, from {} to {} ns long: {}",
        kernels.count,
        report.lost,
        kernels.min_ns,
        kernels.max_ns,
        verdict(
            flat && kernels.count == 30_000 * (NODES + LOOSE)
                && report.lost == 0
                && kernels.min_ns > 0
        )
    );
}
