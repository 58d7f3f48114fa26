//! Events take up hardware queues and room in streams, which the program needs too.

use std::sync::Arc;
use std::time::{Duration, Instant};

use cudarc::driver::CudaStream;
use gputime::Report;
use gputime::report::Loss;

use crate::common::*;

const EVENTS: (&str, &str) = ("GPUTIME_ENGINE", "events");

/// Times one kernel on each of `count` streams, which must all run at once.
fn overlapping(gpu: &Gpu, count: usize) -> Report {
    const KERNEL: u64 = 100 * MS;
    let streams: Vec<_> = (0..count).map(|_| gpu.context.new_stream().unwrap()).collect();
    let mut report = None;
    undisturbed(|| {
        report = Some(report_of(|| {
            let began = Instant::now();
            streams.iter().for_each(|stream| spin(gpu, stream, KERNEL));
            gpu.context.synchronize().unwrap();
            assert_within(began.elapsed().as_nanos() as u64, KERNEL, KERNEL * 3 / 4);
        }));
    });
    report.unwrap()
}

fn times_said(child: &Finished, remedy: &str) -> usize {
    child
        .stderr
        .lines()
        .filter(|line| line.starts_with("gputime:") && line.contains(remedy))
        .count()
}

#[test]
fn more_streams_than_queues_still_overlap_and_the_untimed_ones_are_counted() {
    let child = own_process(&[EVENTS], || {
        let gpu = gpu();
        assert_eq!(overlapping(&gpu, 8).lost, 0);
        for count in [9, 20] {
            let report = overlapping(&gpu, count);
            assert_eq!(report.losses[&Loss::SharedQueue], count as u64 - 4);
            assert_not_short(row(&report, "spin").gpu_ns, 400 * MS);
            assert!(report.to_string().contains("CUDA_DEVICE_MAX_CONNECTIONS=32"), "{report}");
        }
    });
    child.inspect(|child| assert_eq!(times_said(child, "CUDA_DEVICE_MAX_CONNECTIONS=32"), 1));
}

#[test]
fn with_enough_queues_every_stream_is_timed() {
    let child = own_process(&[EVENTS, ("CUDA_DEVICE_MAX_CONNECTIONS", "32")], || {
        let report = overlapping(&gpu(), 20);
        assert_eq!(report.lost, 0);
        assert_not_short(row(&report, "spin").gpu_ns, 2000 * MS);
    });
    child.inspect(|child| assert_eq!(times_said(child, "queues"), 0));
}

#[test]
fn many_streams_that_take_turns_are_all_timed() {
    own_process(&[EVENTS], || {
        let gpu = gpu();
        let streams: Vec<_> = (0..20).map(|_| gpu.context.new_stream().unwrap()).collect();
        undisturbed(|| {
            let report = report_of(|| {
                for stream in &streams {
                    spin(&gpu, stream, 5 * MS);
                    stream.synchronize().unwrap();
                }
            });
            assert_eq!(report.lost, 0);
            assert_measured(row(&report, "spin"), 100 * MS);
        });
    });
}

#[test]
fn streams_that_cannot_be_counted_are_noticed_when_they_share_a_queue() {
    let child = own_process(&[EVENTS], || {
        let turn = gpu();
        let gpu: &Gpu = &turn;
        let (timing, all) = (Timing::new(), std::sync::Barrier::new(12));
        let work = || {
            let stream = gpu.context.per_thread_stream();
            all.wait();
            timing.run(|| spin(gpu, &stream, 200 * MS));
            stream.synchronize().unwrap();
        };
        std::thread::scope(|threads| (0..12).for_each(|_| _ = threads.spawn(work)));
        assert_not_short(timing.report().gpu_ns, 12 * 200 * MS);
        for call in timing.events.calls("spin").iter().filter(|c| c.text("quality") != "bound") {
            assert_near(call.number("gpu_ns"), 200 * MS);
        }
    });
    child.inspect(|child| assert_eq!(times_said(child, "CUDA_DEVICE_MAX_CONNECTIONS=32"), 1));
}

#[test]
fn every_stream_is_timed_again_once_they_are_fewer() {
    own_process(&[EVENTS], || {
        let turn = gpu();
        let gpu: &Gpu = &turn;
        let mut streams: Vec<_> = (0..12).map(|_| gpu.context.new_stream().unwrap()).collect();
        let timing = Timing::new();
        let lost_in_a_round = |streams: &[Arc<CudaStream>]| {
            let before = timing.events.calls("spin").len();
            timing.run(|| streams.iter().for_each(|stream| spin(gpu, stream, 100 * MS)));
            // A flush would let go of the context, and of all that is known about its streams.
            eventually(|| timing.events.calls("spin").len() == before + streams.len());
            gpu.context.synchronize().unwrap();
            timing.events.calls("spin")[before..]
                .iter()
                .any(|call| call.text("quality") == "partial")
        };
        eventually(|| lost_in_a_round(&streams));
        streams.truncate(6);
        eventually(|| !lost_in_a_round(&streams));
    });
}

/// The driver itself may hold a lock while a launch waits, so this is for the simulator.
#[test]
fn a_full_stream_holds_up_no_other_thread_whichever_event_fills_it() {
    own_process(SIMULATOR, || {
        let turn = gpu();
        let gpu: &Gpu = &turn;
        let streams: Vec<_> = (0..9).map(|_| gpu.context.new_stream().unwrap()).collect();
        unsafe { gpu.context.disable_event_tracking() };
        for untimed in 0..4 {
            undisturbed(|| {
                let timing = Timing::new();
                let fill = || {
                    spin_untimed(gpu, &streams[0], 400 * MS);
                    (0..untimed).for_each(|_| spin_untimed(gpu, &streams[0], 0));
                    (0..300).for_each(|_| spin(gpu, &streams[0], 0));
                };
                std::thread::scope(|threads| {
                    threads.spawn(|| timing.run(fill));
                    sleep(100 * MS);
                    let began = Instant::now();
                    timing.run(|| spin(gpu, &streams[1], 0));
                    assert_within(began.elapsed().as_nanos() as u64, 0, 100 * MS);
                });
                tolerance(timing.report().overhead.blocked_ns.is_some(), "no launch waited");
            });
        }
    });
}

/// Queues 600 timed launches behind a long kernel, and says how long that took.
fn behind_a_long_kernel(gpu: &Gpu) -> (Report, Duration) {
    let mut took = Duration::ZERO;
    let report = report_of(|| {
        spin(gpu, &gpu.stream, 800 * MS);
        let began = Instant::now();
        (0..600).for_each(|_| spin(gpu, &gpu.stream, US));
        took = began.elapsed();
    });
    assert_eq!((row(&report, "spin").calls, report.lost), (601, 0));
    (report, took)
}

#[test]
fn a_launch_that_waits_for_room_in_its_stream_is_told_the_remedy() {
    let child = own_process(&[EVENTS], || {
        let gpu = gpu();
        undisturbed(|| {
            let (report, took) = behind_a_long_kernel(&gpu);
            assert_within(report.overhead.blocked_ns, took.as_nanos() as u64, 100 * MS);
            assert!(report.to_string().contains("CUDA_SCALE_LAUNCH_QUEUES=4x"), "{report}");
        });
    });
    child.inspect(|child| assert_eq!(times_said(child, "CUDA_SCALE_LAUNCH_QUEUES=4x"), 1));
}

#[test]
fn with_the_remedy_no_launch_waits() {
    own_process(&[EVENTS, ("CUDA_SCALE_LAUNCH_QUEUES", "4x")], || {
        let gpu = gpu();
        undisturbed(|| {
            let (report, took) = behind_a_long_kernel(&gpu);
            assert_eq!(report.overhead.blocked_ns, None);
            assert_within(took.as_nanos() as u64, 0, 400 * MS);
        });
    });
}
