//! A call on a graph that the driver refuses changes nothing of what is known of it.

use std::sync::Arc;

use cudarc::driver::CudaStream;
use gputime::gpu_timed;
use gputime::report::Loss;
use gputime_testkit::{Control, Executable, Graph};

use super::{SIMULATED, SPLIT, attach};
use crate::common::*;

fn split(test: impl FnOnce(&Gpu, &Arc<CudaStream>)) {
    own_process(&[SIMULATED, &[SPLIT]].concat(), || {
        attach();
        let gpu = gpu();
        test(&gpu, &gpu.context.new_stream().unwrap());
    });
}

#[gpu_timed]
fn layer(gpu: &Gpu, stream: &CudaStream) {
    spin_untimed(gpu, stream, 3 * MS);
}

#[gpu_timed]
fn replay(graph: &Executable, stream: &CudaStream) {
    graph.launch(stream);
}

fn capture_layer(gpu: &Gpu, stream: &CudaStream) -> Executable {
    Timing::new().run(|| Graph::capture(stream, || layer(gpu, stream))).instantiate()
}

#[test]
fn a_loop_is_still_a_counted_loss() {
    split(|gpu, stream| {
        let graph = Control::new(&gpu.context).ten_laps(Some(MS), MS);
        graph.fail_to_destroy();
        let executable = graph.instantiate();
        executable.fail_to_destroy();
        let report = report_of(|| replay(&executable, stream));
        assert_eq!((report.gpu_ns, report.losses.get(&Loss::NoRecord)), (None, Some(&1)));
    });
}

#[test]
fn nodes_keep_their_captors() {
    split(|gpu, stream| {
        let graph = capture_layer(gpu, stream);
        graph.fail_to_destroy();
        let report = report_of(|| replay(&graph, stream));
        assert_eq!((row(&report, "layer").gpu_ns, report.unowned), (Some(3 * MS), 0));
    });
}

/// A replay that is not recorded would write its times over those of the timed one, which is still queued.
fn a_timed_replay_is_not_spoilt_after(refusal: fn(&Executable, &CudaStream)) {
    split(|gpu, stream| {
        let graph = capture_layer(gpu, stream);
        let report = report_of(|| {
            gputime::set_enabled(false);
            spin_untimed(gpu, stream, 200 * MS);
            gputime::set_enabled(true);
            replay(&graph, stream);
            gputime::set_enabled(false);
            refusal(&graph, stream);
            let needless = (0..10_000).take_while(|_| sim::cupti_is_recording());
            needless.for_each(|_| spin_untimed(gpu, stream, 0));
            assert!(!sim::cupti_is_recording());
            replay(&graph, stream);
            stream.synchronize().unwrap();
            gputime::set_enabled(true);
        });
        assert_eq!((row(&report, "replay").gpu_ns, report.lost), (Some(3 * MS), 0));
    });
}

#[test]
fn a_replay_is_still_owed_after_a_refused_destruction() {
    a_timed_replay_is_not_spoilt_after(|graph, _| graph.fail_to_destroy());
}

#[test]
fn a_refused_launch_is_not_the_replay_that_is_owed() {
    a_timed_replay_is_not_spoilt_after(Executable::fail_to_launch);
}
