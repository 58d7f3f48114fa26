//! Stream capture, and what destroys it. These hold on a GPU too.

mod common;

use std::sync::Arc;

use common::{mark, query, spin, stream_id, take_turn};
use cudarc::driver::sys::{self, CUresult, CUstreamCaptureMode as Mode};
use cudarc::driver::{CudaGraph, CudaStream, DriverError};
use gputime_testkit::Gpu;

fn capture(stream: &Arc<CudaStream>, body: impl FnOnce()) -> Result<CudaGraph, DriverError> {
    stream.begin_capture(Mode::CU_STREAM_CAPTURE_MODE_GLOBAL)?;
    body();
    let flags = sys::CUgraphInstantiate_flags::CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH;
    Ok(stream.end_capture(flags)?.expect("a capture that succeeds gives a graph"))
}

fn survives(gpu: &Gpu, stream: &Arc<CudaStream>, meddle: impl FnOnce()) -> bool {
    let graph = capture(stream, || {
        spin(gpu, stream, 1);
        meddle();
    });
    graph.is_ok()
}

fn on_another_thread(mut mode: Mode, body: impl FnOnce() + Send) {
    std::thread::scope(|scope| {
        scope.spawn(|| {
            // SAFETY: `mode` outlives the call.
            unsafe { sys::cuThreadExchangeStreamCaptureMode(&mut mode) }.result().unwrap();
            body();
        });
    });
}

#[test]
fn a_graph_holds_the_work_of_joined_streams_and_no_events() {
    let (_turn, gpu) = (take_turn(), Gpu::new().unwrap());
    let [main, side] = [(); 2].map(|()| gpu.context.new_stream().unwrap());
    let graph = capture(&main, || {
        spin(&gpu, &main, 5);
        side.join(&main).unwrap();
        spin(&gpu, &side, 10);
        spin(&gpu, &main, 10);
        main.join(&side).unwrap();
    });
    let graph = graph.unwrap();
    let mut nodes = 0;
    // SAFETY: the graph is alive, and a null array asks only for the count.
    let status =
        unsafe { sys::cuGraphGetNodes(graph.cu_graph(), std::ptr::null_mut(), &mut nodes) };
    assert_eq!((status, nodes), (CUresult::CUDA_SUCCESS, 3));
    graph.upload().unwrap();
    spin(&gpu, &main, 200);
    let start = mark(&main);
    graph.launch().unwrap();
    let ms = start.elapsed_ms(&mark(&main)).unwrap();
    assert!((14.9..20.0).contains(&ms), "{ms}");
}

#[test]
fn a_branch_must_be_joined() {
    let (_turn, gpu) = (take_turn(), Gpu::new().unwrap());
    let [main, side] = [(); 2].map(|()| gpu.context.new_stream().unwrap());
    assert!(!survives(&gpu, &main, || {
        side.join(&main).unwrap();
        spin(&gpu, &side, 1);
    }));
}

#[test]
fn only_a_relaxed_thread_may_query_during_a_capture() {
    let (_turn, gpu) = (take_turn(), Gpu::new().unwrap());
    let stream = gpu.context.new_stream().unwrap();
    let old = mark(&gpu.stream);
    old.synchronize().unwrap();
    let survives_query =
        |mode| survives(&gpu, &stream, || on_another_thread(mode, || _ = query(&old)));
    assert!(survives_query(Mode::CU_STREAM_CAPTURE_MODE_RELAXED));
    assert!(!survives_query(Mode::CU_STREAM_CAPTURE_MODE_GLOBAL));
}

#[test]
fn querying_a_captured_event_destroys_the_capture_in_any_mode() {
    let (_turn, gpu) = (take_turn(), Gpu::new().unwrap());
    let stream = gpu.context.new_stream().unwrap();
    assert!(!survives(&gpu, &stream, || {
        let captured = mark(&stream);
        on_another_thread(Mode::CU_STREAM_CAPTURE_MODE_RELAXED, || _ = query(&captured));
    }));
}

#[test]
fn asking_for_the_streams_id_destroys_the_capture() {
    let (_turn, gpu) = (take_turn(), Gpu::new().unwrap());
    let stream = gpu.context.new_stream().unwrap();
    assert!(!survives(&gpu, &stream, || _ = stream_id(&stream)));
}

#[test]
fn the_legacy_stream_is_barred_while_a_blocking_stream_captures() {
    let (_turn, gpu) = (take_turn(), Gpu::new().unwrap());
    assert!(survives(&gpu, &gpu.context.per_thread_stream(), || {
        let error = gpu.stream.capture_status().unwrap_err();
        assert_eq!(error.0, CUresult::CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    }));
}

#[test]
fn external_events_can_be_read_after_a_replay_and_plain_ones_cannot() {
    let (_turn, gpu) = (take_turn(), Gpu::new().unwrap());
    let stream = gpu.context.new_stream().unwrap();
    let [start, end, plain] = [(); 3].map(|()| mark(&stream));
    let record_external = |event: &cudarc::driver::CudaEvent| {
        // SAFETY: both are alive.
        let status =
            unsafe { sys::cuEventRecordWithFlags(event.cu_event(), stream.cu_stream(), 1) };
        status.result().unwrap();
    };
    let graph = capture(&stream, || {
        record_external(&start);
        spin(&gpu, &stream, 5);
        record_external(&end);
        plain.record(&stream).unwrap();
    });
    let graph = graph.unwrap();
    graph.launch().unwrap();
    stream.synchronize().unwrap();
    assert!(start.elapsed_ms(&end).unwrap() > 4.9);
    assert!(start.elapsed_ms(&plain).is_err());
}
