//! Programs that hand-written timing misreads.

use std::time::{Duration, Instant};

use cudarc::driver::{CudaSlice, CudaStream, PushKernelArg};
use gputime::gpu_timed;

use crate::common::*;

#[test]
fn a_kernel_belongs_to_its_launcher_and_not_to_whoever_waits() {
    #[gpu_timed]
    fn read_back(gpu: &Gpu, value: &CudaSlice<f32>) {
        gpu.stream.clone_dtoh(value).unwrap();
    }
    let gpu = gpu();
    let value = gpu.stream.alloc_zeros(1).unwrap();
    undisturbed(|| {
        let report = report_of(|| {
            spin(&gpu, &gpu.stream, 50 * MS);
            read_back(&gpu, &value);
        });
        let (launcher, reader) = (row(&report, "spin"), row(&report, "read_back"));
        assert_measured(launcher, 50 * MS);
        assert_within(launcher.host_ns, 0, MS);
        assert_eq!(launcher.wait_ns, 0);
        assert_within(reader.wait_ns, 50 * MS, MS);
        assert!(reader.gpu_ns > Some(0));
        assert_within(reader.gpu_ns, 0, MS / 2);
    });
}

#[test]
fn sleep_round_a_launch_is_not_gpu_time() {
    #[gpu_timed]
    fn sleepy(gpu: &Gpu) {
        sleep(20 * MS);
        unsafe { gpu.stream.launch_builder(&gpu.spin).arg(&MS).launch(ONE_THREAD) }.unwrap();
        sleep(20 * MS);
    }
    let gpu = gpu();
    undisturbed(|| {
        let report = report_of(|| sleepy(&gpu));
        assert_cold(row(&report, "sleepy").gpu_ns, MS);
        assert_within(row(&report, "sleepy").total_ns, 41 * MS, MS);
    });
}

#[test]
fn waiting_for_another_streams_buffer_is_not_gpu_time() {
    #[gpu_timed]
    fn uses(gpu: &Gpu, stream: &CudaStream, buffer: &mut CudaSlice<f32>, ns: u64) {
        let mut launch = stream.launch_builder(&gpu.spin_on);
        launch.arg(&ns).arg(buffer);
        unsafe { launch.launch(ONE_THREAD) }.unwrap();
    }
    #[gpu_timed]
    fn clears(stream: &std::sync::Arc<CudaStream>, buffer: &mut CudaSlice<f32>) {
        stream.memset_zeros(buffer).unwrap();
    }
    let gpu = gpu();
    let [writer, reader] = [(); 2].map(|()| gpu.context.new_stream().unwrap());
    let mut buffer = writer.alloc_zeros(16).unwrap();
    undisturbed(|| {
        let timing = Timing::new();
        timing.run(|| {
            uses(&gpu, &writer, &mut buffer, 5 * MS);
            uses(&gpu, &reader, &mut buffer, 100 * US);
            clears(&writer, &mut buffer);
        });
        let report = timing.report();
        let calls = timing.events.calls("uses");
        assert_near(calls[0].number("gpu_ns"), 5 * MS);
        assert_near(calls[1].number("gpu_ns"), 100 * US);
        tolerance(calls[1].text("quality") == "measured", "a bound");
        assert_within(calls[1].number("queue_ns"), 5 * MS, MS / 2);
        assert_within(row(&report, "clears").gpu_ns, 0, 20 * US);
    });
}

#[test]
fn each_builder_is_timed_on_its_own_stream() {
    #[gpu_timed]
    fn crossed(gpu: &Gpu, a: &CudaStream, b: &CudaStream) {
        let mut first = a.launch_builder(&gpu.spin);
        let mut second = b.launch_builder(&gpu.spin);
        first.arg(&(8 * MS));
        second.arg(&(2 * MS));
        unsafe { second.launch(ONE_THREAD) }.unwrap();
        unsafe { first.launch(ONE_THREAD) }.unwrap();
    }
    let gpu = gpu();
    let [a, b] = [(); 2].map(|()| gpu.context.new_stream().unwrap());
    for tracking in [true, false] {
        if !tracking {
            unsafe { gpu.context.disable_event_tracking() };
        }
        undisturbed(|| {
            let timing = Timing::new();
            timing.run(|| crossed(&gpu, &a, &b));
            let report = timing.report();
            let ops = timing.events.ops();
            // They overlap, but the second begins only once the host has launched it.
            let span = ops[1].number("end_ns").unwrap() - ops[0].number("start_ns").unwrap();
            assert_within(row(&report, "crossed").busy_ns, span, 0);
            assert_within(span, 8 * MS, MS);
            assert_cold(ops[0].number("gpu_ns"), 2 * MS);
            assert_cold(ops[1].number("gpu_ns"), 8 * MS);
            assert_ne!(ops[0].number("stream"), ops[1].number("stream"));
            assert_eq!(ops[0].text("name"), "spin");
        });
    }
}

#[test]
fn self_figures_add_up_through_nesting_and_recursion() {
    #[gpu_timed]
    fn ping(gpu: &Gpu, depth: u32) {
        unsafe { gpu.stream.launch_builder(&gpu.spin).arg(&MS).launch(ONE_THREAD) }.unwrap();
        if depth > 0 {
            pong(gpu, depth - 1);
        }
    }
    #[gpu_timed]
    fn pong(gpu: &Gpu, depth: u32) {
        spin(gpu, &gpu.stream, 2 * MS);
        ping(gpu, depth);
    }
    let gpu = gpu();
    undisturbed(|| {
        let report = report_of(|| ping(&gpu, 3));
        let [ping, pong, spin] = ["ping", "pong", "spin"].map(|name| row(&report, name));
        assert_eq!([ping.calls, pong.calls, spin.calls], [4, 3, 3]);
        assert_measured(ping, 10 * MS);
        assert_measured(pong, 9 * MS);
        assert_near(ping.gpu_self_ns, 4 * MS);
        assert_eq!(pong.gpu_self_ns, Some(0));
        for rows in [&report.functions, &report.paths] {
            assert_eq!(rows.iter().map(|row| row.gpu_self_ns).sum::<Option<u64>>(), ping.gpu_ns);
        }
        assert_eq!(report.gpu_ns, ping.gpu_ns);
    });
}

#[test]
fn a_report_keeps_its_deadline_and_a_pending_call_counts_once() {
    let gpu = gpu();
    undisturbed(|| {
        let timing = Timing::new();
        timing.run(|| spin(&gpu, &gpu.stream, 1500 * MS));
        let asked = Instant::now();
        let snapshot = timing.handle.snapshot();
        let early = timing.handle.report();
        let flushed = gputime::flush(Duration::from_millis(10));
        let waited = asked.elapsed();
        let late = timing.report();
        tolerance(waited < Duration::from_millis(1200), format_args!("it took {waited:?}"));
        assert_eq!((snapshot.pending, early.pending, flushed.pending), (1, 1, 1));
        assert!(!flushed.complete && early.function("spin").is_none());
        assert!(early.to_string().contains("1 call pending"), "{early}");
        assert_eq!((late.pending, row(&late, "spin").calls), (0, 1));
        assert_measured(row(&late, "spin"), 1500 * MS);
    });
}

#[test]
fn the_total_of_queued_calls_is_their_union() {
    let gpu = gpu();
    undisturbed(|| {
        let report = report_of(|| (0..100).for_each(|_| spin(&gpu, &gpu.stream, MS)));
        let spin = row(&report, "spin");
        assert_measured(spin, 100 * MS);
        assert_near(spin.total_ns, 100 * MS);
        assert_within(spin.latency.as_ref().unwrap().max_ns, 100 * MS, 10 * MS);
    });
}

#[test]
fn two_contexts_are_kept_apart() {
    let gpu = gpu();
    let other = Gpu::second_context().unwrap();
    undisturbed(|| {
        let timing = Timing::new();
        timing.run(|| {
            for (gpu, ns) in [(&*gpu, 2 * MS), (&other, 3 * MS), (&*gpu, 4 * MS)] {
                spin(gpu, &gpu.stream, ns);
                gpu.stream.synchronize().unwrap();
            }
        });
        assert_eq!(timing.report().lost, 0);
        let ops = timing.events.ops();
        assert_ne!(ops[0].number("stream"), ops[1].number("stream"));
        assert_eq!(ops[0].number("stream"), ops[2].number("stream"));
        // A device takes time to switch between contexts.
        for (op, ms) in ops.iter().zip(2..) {
            assert_within(op.number("gpu_ns"), ms * MS, MS / 4);
        }
    });
}

#[test]
fn per_thread_streams_and_reused_handles_are_kept_apart() {
    let turn = gpu();
    let gpu: &Gpu = &turn;
    undisturbed(|| {
        let timing = Timing::new();
        let per_thread = gpu.context.per_thread_stream();
        std::thread::scope(|threads| {
            for _ in 0..2 {
                threads.spawn(|| {
                    timing.run(|| spin(gpu, &per_thread, 20 * MS));
                    per_thread.synchronize().unwrap();
                });
            }
        });
        for _ in 0..2 {
            let stream = gpu.context.new_stream().unwrap();
            timing.run(|| spin(gpu, &stream, MS));
            stream.synchronize().unwrap();
        }
        let report = timing.report();
        assert_measured(row(&report, "spin"), 42 * MS);
        assert_within(row(&report, "spin").busy_ns, 22 * MS, 5 * MS);
        let streams: std::collections::BTreeSet<_> =
            timing.events.ops().iter().map(|op| op.number("stream")).collect();
        assert_eq!(streams.len(), 4);
    });
}

#[test]
fn a_call_event_stands_alone() {
    #[gpu_timed(level = "debug", target = "app::gpu")]
    fn outer(gpu: &Gpu) {
        spin(gpu, &gpu.stream, MS);
    }
    let gpu = gpu();
    let timing = Timing::new();
    timing.run(|| outer(&gpu));
    timing.report();
    let (outer, inner) = (&timing.events.calls("outer")[0], &timing.events.calls("spin")[0]);
    assert_eq!((outer.text("target"), outer.text("level")), ("app::gpu", "DEBUG"));
    assert_eq!((inner.text("target"), inner.text("level")), ("timing::common::work", "INFO"));
    assert_eq!((outer.number("parent_id"), inner.number("parent_id")), (None, outer.number("id")));
    assert_eq!(inner.text("path"), format!("{};timing::common::work::spin", outer.text("path")));
    assert_eq!(outer.number("kernel_ns"), inner.number("gpu_self_ns"));
    let op = &timing.events.ops()[0];
    assert_eq!((op.text("target"), op.text("level")), ("gputime::op", "TRACE"));
    assert_eq!(op.number("call_id"), inner.number("id"));
    assert!(op.number("start_ns") >= inner.number("start_ns"));
}
