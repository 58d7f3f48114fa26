//! Work that the attribute cannot see.

use std::sync::Arc;

use cudarc::driver::{CudaStream, LaunchArgs, PushKernelArg};
use gputime::report::{Loss, OpKind, Quality};
use gputime::{RawStream, gpu_timed};

use crate::common::*;

fn builder(gpu: &Gpu) -> LaunchArgs<'_> {
    let mut launch = gpu.stream.launch_builder(&gpu.spin);
    launch.arg(&(2 * MS));
    launch
}

#[test]
fn hidden_work_is_never_reported_as_zero() {
    #[gpu_timed]
    fn in_helper(gpu: &Gpu) {
        spin_untimed(gpu, &gpu.stream, 2 * MS);
    }
    #[gpu_timed]
    fn foreign_builder(gpu: &Gpu) {
        unsafe { builder(gpu).launch(ONE_THREAD) }.unwrap();
    }
    let gpu = gpu();
    let report = report_of(|| {
        in_helper(&gpu);
        foreign_builder(&gpu);
    });
    let (in_helper, foreign) = (row(&report, "in_helper"), row(&report, "foreign_builder"));
    if is_cupti(&report) {
        assert_measured(in_helper, 2 * MS);
        return assert_measured(foreign, 2 * MS);
    }
    assert_eq!((in_helper.gpu_ns, in_helper.quality), (None, None));
    assert_eq!((foreign.gpu_ns, foreign.quality, foreign.lost), (None, Some(Quality::Partial), 1));
    assert_eq!(report.losses[&Loss::UnknownStream], 1);
    assert!(report.to_string().contains("No GPU work was seen in in_helper"), "{report}");
}

#[test]
fn a_region_on_a_stream_that_ran_dry_is_a_bound() {
    #[gpu_timed(stream = gpu.stream)]
    fn with_gap(gpu: &Gpu) {
        unsafe { builder(gpu).launch(ONE_THREAD) }.unwrap();
        sleep(10 * MS);
        spin_untimed(gpu, &gpu.stream, MS);
    }
    let gpu = gpu();
    let report = report_of(|| with_gap(&gpu));
    let row = row(&report, "with_gap");
    if is_cupti(&report) {
        return assert_measured(row, 3 * MS);
    }
    assert_eq!((row.quality, row.lost), (Some(Quality::Bound), 0));
    assert!(row.kinds_ns[&OpKind::Region] >= 11 * MS);
    assert!(report.to_string().contains('≤'));
}

#[test]
fn so_is_one_on_a_busy_stream_which_may_have_waited_for_another() {
    let gpu = gpu();
    let [slow, waiting] = [(); 2].map(|()| gpu.context.new_stream().unwrap());
    let report = report_of(|| {
        spin_untimed(&gpu, &slow, 45 * MS);
        spin_untimed(&gpu, &waiting, 5 * MS);
        let _region = gputime::region!("waits", waiting);
        waiting.join(&slow).unwrap();
        spin_untimed(&gpu, &waiting, MS);
    });
    match is_cupti(&report) {
        true => assert_measured(row(&report, "waits"), MS),
        false => assert_bound(row(&report, "waits"), MS),
    }
}

#[test]
fn regions_within_regions_add_only_the_rest() {
    #[gpu_timed(stream = gpu.stream)]
    fn outer(gpu: &Gpu) {
        spin_untimed(gpu, &gpu.stream, 4 * MS);
        spin(gpu, &gpu.stream, MS);
        let raw = unsafe { RawStream::new(gpu.stream.cu_stream().cast()) };
        gputime::region!("inner", raw, || {
            spin_untimed(gpu, &gpu.stream, 2 * MS);
            spin(gpu, &gpu.stream, MS);
        });
    }
    let gpu = gpu();
    undisturbed(|| {
        let report = report_of(|| {
            spin(&gpu, &gpu.stream, 10 * MS);
            outer(&gpu);
        });
        let (outer, inner) = (row(&report, "outer"), row(&report, "inner"));
        assert_near(outer.gpu_ns, 8 * MS);
        assert_near(inner.gpu_ns, 3 * MS);
        assert_near(outer.gpu_self_ns, 4 * MS);
        assert_near(inner.gpu_self_ns, 2 * MS);
        assert_near(outer.busy_ns, 8 * MS);
        assert_near(report.gpu_ns, 18 * MS);
    });
}

#[test]
fn a_region_takes_several_streams_and_outlives_them() {
    #[gpu_timed(stream = streams)]
    fn both(gpu: &Gpu, mut streams: Vec<Arc<CudaStream>>) {
        while let Some(stream) = streams.pop() {
            spin_untimed(gpu, &stream, 20 * MS);
        }
    }
    let gpu = gpu();
    undisturbed(|| {
        let streams = (0..2).map(|_| gpu.context.new_stream().unwrap()).collect();
        let report = report_of(|| both(&gpu, streams));
        assert_near(row(&report, "both").gpu_ns, 40 * MS);
        assert_within(row(&report, "both").busy_ns, 20 * MS, MS);
    });
}

#[test]
fn another_threads_work_on_the_stream_makes_a_region_a_bound() {
    let turn = gpu();
    let gpu: &Gpu = &turn;
    let timing = Timing::new();
    timing.run(|| {
        spin(gpu, &gpu.stream, 100 * MS);
        let _region = gputime::region!("shared", gpu.stream);
        spin_untimed(gpu, &gpu.stream, MS);
        std::thread::scope(|threads| {
            _ = threads.spawn(|| timing.run(|| spin(gpu, &gpu.stream, 5 * MS)))
        });
    });
    let report = timing.report();
    let expected = if is_cupti(&report) { Quality::Measured } else { Quality::Bound };
    assert_eq!(row(&report, "shared").quality, Some(expected));
}

#[test]
fn regions_of_two_threads_on_one_stream_are_bounds() {
    let turn = gpu();
    let gpu: &Gpu = &turn;
    let (timing, both) = (Timing::new(), std::sync::Barrier::new(2));
    let request = || {
        let _region = gputime::region!("request", gpu.stream);
        both.wait();
        spin_untimed(gpu, &gpu.stream, 5 * MS);
        both.wait();
    };
    spin_untimed(gpu, &gpu.stream, 100 * MS);
    std::thread::scope(|threads| (0..2).for_each(|_| _ = threads.spawn(|| timing.run(request))));
    let expected = if is_cupti(&timing.report()) { "measured" } else { "bound" };
    let calls = timing.events.matching(|event| event.text("gputime") == "call");
    assert_eq!(calls.iter().map(|call| call.text("quality")).collect::<Vec<_>>(), [expected; 2]);
}

#[test]
fn guards_that_are_dropped_out_of_order_give_bounds() {
    let gpu = gpu();
    let report = report_of(|| {
        spin_untimed(&gpu, &gpu.stream, 100 * MS);
        let first = gputime::region!("first", gpu.stream);
        let second = gputime::region!("second", gpu.stream);
        spin_untimed(&gpu, &gpu.stream, MS);
        drop((first, second));
    });
    let expected = if is_cupti(&report) { Quality::Measured } else { Quality::Bound };
    assert_eq!(["first", "second"].map(|name| row(&report, name).quality), [Some(expected); 2]);
    assert!(row(&report, "second").gpu_ns >= Some(MS * 99 / 100));
}
