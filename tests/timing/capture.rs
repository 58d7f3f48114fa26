//! Timing never disturbs a graph capture.

use cudarc::driver::sys::{self, CUgraphInstantiate_flags, CUstreamCaptureMode};
use cudarc::driver::{CudaGraph, CudaStream};
use gputime::gpu_timed;
use gputime::report::Loss;

use crate::common::*;

pub fn begin(stream: &CudaStream) {
    stream.begin_capture(CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL).unwrap();
}

pub fn end(stream: &std::sync::Arc<CudaStream>) -> CudaGraph {
    let flags = CUgraphInstantiate_flags::CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH;
    stream.end_capture(flags).unwrap().unwrap()
}

fn nodes(graph: &CudaGraph) -> usize {
    let mut count = 0;
    unsafe { sys::cuGraphGetNodes(graph.cu_graph(), std::ptr::null_mut(), &mut count) }
        .result()
        .unwrap();
    count
}

#[test]
fn pending_calls_resolve_during_a_global_capture_without_destroying_it() {
    let gpu = gpu();
    let [working, capturing] = [(); 2].map(|()| gpu.context.new_stream().unwrap());
    undisturbed(|| {
        let timing = Timing::new();
        timing.run(|| (0..10).for_each(|_| spin(&gpu, &working, 5 * MS)));
        begin(&capturing);
        spin_untimed(&gpu, &capturing, MS);
        // Long enough for the collector to let go of the context, too.
        sleep(500 * MS);
        let during = timing.report();
        assert_eq!(nodes(&end(&capturing)), 1);
        assert_measured(row(&during, "spin"), 50 * MS);
    });
}

#[test]
fn a_captured_call_is_marked_and_its_replays_get_the_time() {
    #[gpu_timed(stream = stream)]
    fn step(gpu: &Gpu, stream: &CudaStream) {
        spin(gpu, stream, MS);
        spin(gpu, stream, 2 * MS);
    }
    #[gpu_timed(stream = stream)]
    fn replay(graph: &CudaGraph, stream: &CudaStream) {
        graph.launch().unwrap();
    }
    let gpu = gpu();
    let stream = gpu.context.new_stream().unwrap();
    undisturbed(|| {
        let report = report_of(|| {
            begin(&stream);
            step(&gpu, &stream);
            let graph = end(&stream);
            assert_eq!(nodes(&graph), 2);
            graph.upload().unwrap();
            (0..10).for_each(|_| replay(&graph, &stream));
            stream.synchronize().unwrap();
        });
        let spin = row(&report, "spin");
        assert_eq!((spin.captured, spin.gpu_ns, report.lost), (2, None, 0));
        assert!(report.to_string().contains("captured"));
        assert_near(row(&report, "replay").gpu_ns, 30 * MS);
    });
}

#[test]
fn a_capture_may_begin_or_end_inside_a_region() {
    let gpu = gpu();
    let stream = gpu.context.new_stream().unwrap();
    let report = report_of(|| {
        gputime::region!("begins", stream, || {
            begin(&stream);
            spin(&gpu, &stream, MS);
        });
        let graph = gputime::region!("ends", stream, || end(&stream));
        assert_eq!(nodes(&graph), 1);
    });
    let expected = (!is_cupti(&report)).then_some(&2);
    assert_eq!(report.losses.get(&Loss::CaptureBoundary), expected);
    assert_eq!(row(&report, "spin").captured, 1);
}
