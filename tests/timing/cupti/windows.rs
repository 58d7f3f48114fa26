//! Windows on demand.

use std::sync::Barrier;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use cudarc::driver::CudaStream;
use gputime::report::{Loss, Quality};
use gputime::{CallHandle, gpu_timed};
use gputime_testkit::{Executable, Graph, resident_bytes};

use super::{SIMULATED, SPLIT};
use crate::common::*;

const OFF: &[(&str, &str)] = &[("GPUTIME", "off"), ("GPUTIME_ENGINE", "")];
const SHORT: Duration = Duration::from_millis(200);

fn off_and_simulated() -> Vec<(&'static str, &'static str)> {
    [SIMULATED, OFF].concat()
}

/// Its kernels are in a helper, so only CUPTI sees them.
#[gpu_timed]
fn step(gpu: &Gpu, stream: &CudaStream, between: impl FnOnce()) {
    spin_untimed(gpu, stream, MS);
    between();
    spin_untimed(gpu, stream, MS);
    stream.synchronize().unwrap();
}

/// A subscriber hears of windows once it has had an event.
fn await_end(timing: &Timing, windows: usize) {
    eventually(|| timing.events.windows().len() >= windows);
}

#[test]
fn only_what_is_in_the_window_is_timed() {
    own_process(OFF, || {
        let (gpu, timing) = (gpu(), Timing::new());
        timing.run(|| {
            step(&gpu, &gpu.stream, || ());
            gputime::window(SHORT);
            step(&gpu, &gpu.stream, || assert!(gputime::is_enabled()));
            await_end(&timing, 1);
            step(&gpu, &gpu.stream, || assert!(!gputime::is_enabled()));
        });
        let report = timing.report();
        assert_eq!(
            (report.engine.as_str(), tree(&report), report.lost),
            ("cupti", vec!["step 1".into()], 0)
        );
        assert_measured(row(&report, "step"), 2 * MS);
        let windows = report.windows.unwrap();
        assert!(windows.count == 1 && windows.open_ns >= 200 * MS && windows.pause_ns > 0);
        assert!(report.to_string().contains("Switching CUPTI held up the program"), "{report}");
    });
}

#[test]
fn cupti_is_there_neither_before_nor_after() {
    own_process(&off_and_simulated(), || {
        let (gpu, timing) = (gpu(), Timing::new());
        for window in 1..=2 {
            timing.run(|| step(&gpu, &gpu.stream, || ()));
            assert!(!sim::cupti_has_subscriber());
            gputime::window(SHORT);
            timing.run(|| step(&gpu, &gpu.stream, || assert!(sim::cupti_is_recording())));
            await_end(&timing, window);
        }
        assert_eq!((sim::cupti_has_subscriber(), sim::calls("cuptiFinalize")), (false, 2));
        // Ids began anew, and no record of the first window went to the second.
        let report = timing.report();
        assert_eq!(row(&report, "step").gpu_ns, Some(4 * MS));
        // The time between them is not idle time.
        assert!(report.idle.is_empty() && report.to_string().contains("busy for ≥"), "{report}");
    });
}

#[test]
fn a_window_before_cuda_is_used_ends_too() {
    own_process(&off_and_simulated(), || {
        gputime_testkit::load_driver();
        gputime::window(Duration::ZERO);
        eventually(|| sim::calls("cuptiFinalize") == 1);
    });
}

#[test]
fn a_call_that_began_in_the_window_is_waited_for_and_so_is_its_handle() {
    #[gpu_timed]
    fn hands_on() -> CallHandle {
        CallHandle::current()
    }
    own_process(OFF, || {
        let (gpu, timing) = (gpu(), Timing::new());
        timing.run(|| {
            gputime::window(SHORT);
            let handle = hands_on();
            step(&gpu, &gpu.stream, || {
                sleep(300 * MS);
                spin(&gpu, &gpu.stream, MS);
            });
            step(&gpu, &gpu.stream, || ());
            handle.in_scope(|| spin_untimed(&gpu, &gpu.stream, 5 * MS));
        });
        let report = timing.report();
        assert_eq!(tree(&report), ["hands_on 1", "step 1", "step/spin 1"]);
        assert_measured(row(&report, "step"), 3 * MS);
        assert_measured(row(&report, "hands_on"), 5 * MS);
    });
}

#[test]
fn a_call_that_outlasts_the_window_is_marked_and_takes_nothing_from_the_next() {
    own_process(OFF, || {
        let (gpu, timing) = (gpu(), Timing::new());
        timing.run(|| {
            gputime::window(SHORT);
            step(&gpu, &gpu.stream, || {
                await_end(&timing, 1);
                gputime::window(SHORT);
            });
        });
        let report = timing.report();
        assert_eq!(report.losses, [(Loss::Outlasted, 1)].into());
        assert_eq!(row(&report, "step").quality, Some(Quality::Partial));
        assert_eq!(row(&report, "step").gpu_per_call, None);
        ["step", "(untimed)"]
            .into_iter()
            .for_each(|name| assert_near(row(&report, name).gpu_ns, MS));
        assert!(report.to_string().contains("1 call lost"), "{report}");
    });
}

#[test]
fn a_call_that_began_before_the_window_has_no_row() {
    own_process(OFF, || {
        let gpu = gpu();
        let report = report_of(|| {
            step(&gpu, &gpu.stream, || {
                gputime::window(SHORT);
                spin(&gpu, &gpu.stream, 3 * MS);
            });
        });
        assert_eq!(tree(&report), ["spin 1"]);
        assert_near(row(&report, "(untimed)").gpu_ns, MS);
    });
}

#[test]
fn under_events_each_operation_is_timed_once_by_the_engine_of_its_call() {
    #[gpu_timed]
    fn outer(gpu: &Gpu, timing: &Timing) {
        use cudarc::driver::PushKernelArg;
        spin(gpu, &gpu.stream, MS);
        gputime::window(SHORT);
        spin(gpu, &gpu.stream, MS);
        gputime::region!("part", gpu.stream, || spin(gpu, &gpu.stream, MS));
        unsafe { gpu.stream.launch_builder(&gpu.spin).arg(&MS).launch(ONE_THREAD) }.unwrap();
        await_end(timing, 1);
        spin(gpu, &gpu.stream, MS);
    }
    own_process(&[("GPUTIME_ENGINE", "")], || {
        let (gpu, timing) = (gpu(), Timing::new());
        timing.run(|| outer(&gpu, &timing));
        let (report, ops) = (timing.report(), timing.events.ops());
        let engines: Vec<_> = ops.iter().map(|op| op.text("engine")).collect();
        assert_eq!(engines, ["events", "cupti", "cupti", "events", "events"]);
        assert_eq!(
            (report.engine.as_str(), report.lost, report.function("(untimed)")),
            ("mixed", 0, None)
        );
    });
}

#[test]
fn an_engine_that_is_named_is_kept_and_nothing_is_sampled() {
    own_process(
        &[("GPUTIME", "off"), ("GPUTIME_ENGINE", "events"), ("GPUTIME_SAMPLE", "1000")],
        || {
            let gpu = gpu();
            gputime::window(Duration::MAX);
            let report = report_of(|| (0..5).for_each(|_| spin(&gpu, &gpu.stream, MS)));
            assert_eq!((report.engine.as_str(), row(&report, "spin").calls), ("events", 5));
            assert_eq!(report.operations.unwrap()[0].duration.count, 5);
        },
    );
}

#[test]
fn without_cupti_it_says_why_and_uses_events() {
    let child = own_process(&[OFF, &[("GPUTIME_CUPTI", "/no/such")]].concat(), || {
        let gpu = gpu();
        gputime::window(LONG);
        assert_not_short(report_of(|| spin(&gpu, &gpu.stream, MS)).gpu_ns, MS);
    });
    assert!(child.is_none_or(|child| {
        child.stderr.contains("a window uses the events engine, because there is no")
    }));
}

#[test]
fn timing_that_is_switched_on_in_a_window_outlasts_it() {
    own_process(&[("GPUTIME", "off"), super::CUPTI], || {
        let (gpu, timing) = (gpu(), Timing::new());
        timing.run(|| {
            gputime::window(SHORT);
            gputime::set_enabled(true);
            step(&gpu, &gpu.stream, || ());
            await_end(&timing, 1);
            step(&gpu, &gpu.stream, || ());
        });
        assert_measured(row(&timing.report(), "step"), 4 * MS);
    });
}

#[test]
fn the_time_before_a_window_that_is_still_open_is_not_idle_time_and_nothing_is_a_sample() {
    own_process(&[OFF, &[("GPUTIME_SAMPLE", "64")]].concat(), || {
        let (gpu, timing) = (gpu(), Timing::new());
        gputime::window(SHORT);
        timing.run(|| step(&gpu, &gpu.stream, || ()));
        assert!(!timing.report().to_string().contains("GPUTIME_BUDGET"));
        await_end(&timing, 1);
        gputime::window(LONG);
        timing.run(|| step(&gpu, &gpu.stream, || ()));
        let report = timing.report();
        assert_eq!(
            (report.sample, report.idle.len(), report.windows.unwrap().has_gaps),
            (1, 0, true)
        );
    });
}

#[test]
fn a_call_that_outlasts_a_window_of_events_is_marked_too() {
    own_process(&[("GPUTIME", "off"), ("GPUTIME_ENGINE", "events")], || {
        let gpu = gpu();
        gputime::window(SHORT);
        let report =
            report_of(|| step(&gpu, &gpu.stream, || eventually(|| !gputime::is_enabled())));
        assert_eq!(report.losses, [(Loss::Outlasted, 1)].into());
    });
}

#[test]
fn calibration_in_a_window_is_that_of_its_engine() {
    own_process(OFF, || {
        let gpu = gpu();
        gputime::window(LONG);
        gputime::calibrate(&gpu.stream).unwrap();
        assert!(report_of(|| step(&gpu, &gpu.stream, || ())).operations.unwrap()[0].calibrated);
    });
}

#[test]
fn a_span_that_was_entered_before_the_window_can_be_entered_again_in_it() {
    own_process(&[OFF, &[("GPUTIME_SPANS", "model")]].concat(), || {
        let gpu = gpu();
        let report = report_of(|| {
            let layer = tracing::info_span!(target: "model", "layer");
            let _outer = layer.enter();
            gputime::window(LONG);
            layer.in_scope(|| spin_untimed(&gpu, &gpu.stream, MS));
            spin_untimed(&gpu, &gpu.stream, 5 * MS);
        });
        assert_measured(row(&report, "layer"), MS);
    });
}

#[test]
fn a_cupti_that_cannot_record_or_detach_is_not_blamed_on_graphs() {
    for (function, said) in [
        ("cuptiActivityEnable", "using the events engine"),
        ("cuptiFinalize", "could not be detached"),
    ] {
        let child =
            own_process(&[&off_and_simulated()[..], &[("FAILS", function)]].concat(), || {
                let (gpu, timing) = (gpu(), Timing::new());
                sim::fail(&std::env::var("FAILS").unwrap(), 14, 0, u64::MAX);
                gputime::window(SHORT);
                timing.run(|| spin(&gpu, &gpu.stream, MS));
                await_end(&timing, 1);
                sleep(700 * MS);
                let report = timing.report();
                assert_eq!(
                    (report.gpu_ns.is_some(), report.lost, report.overhead.graphs),
                    (true, 0, false)
                );
            });
        let Some(child) = child else { return };
        assert!(
            child.stderr.contains(said) && !child.stderr.contains("graphs"),
            "{}",
            child.stderr
        );
    }
}

#[test]
fn a_switch_that_a_long_kernel_holds_up_says_so() {
    let child = own_process(&off_and_simulated(), || {
        let gpu = gpu();
        spin_untimed(&gpu, &gpu.stream, 5500 * MS);
        gputime::window(SHORT);
    });
    assert!(child.is_none_or(|child| child.stderr.contains("switching CUPTI has waited")));
}

#[gpu_timed]
fn burst(gpu: &Gpu, stream: &CudaStream, graph: Option<&Executable>) {
    match graph {
        Some(graph) => graph.launch(stream),
        None => (0..5).for_each(|_| spin_untimed(gpu, stream, 100 * US)),
    }
    stream.synchronize().unwrap();
}

/// Four threads launch throughout. From window `graphs_from` on, two of them replay graphs.
fn many_windows(windows: u64, graphs_from: u64) -> [u64; 2] {
    let (gpu, (layer, handle)) = (gpu(), gputime::layer());
    tracing::subscriber::set_global_default(tracing_subscriber::layer::SubscriberExt::with(
        tracing_subscriber::registry(),
        layer,
    ))
    .unwrap();
    let (gpu, ready) = (&*gpu, Barrier::new(5));
    let [is_done, has_graphs] = [false; 2].map(AtomicBool::new);
    let launch = |replays: bool| {
        let (stream, mut graph) = (gpu.context.new_stream().unwrap(), None);
        ready.wait();
        while !is_done.load(Relaxed) {
            if replays && graph.is_none() && has_graphs.load(Relaxed) {
                let kernels = || (0..5).for_each(|_| spin_untimed(gpu, &stream, 100 * US));
                graph = Some(Graph::capture(&stream, kernels).instantiate());
            }
            burst(gpu, &stream, graph.as_ref());
        }
    };
    let mut resident = Vec::new();
    std::thread::scope(|scope| {
        (0..4).for_each(|thread| _ = scope.spawn(move || launch(thread < 2)));
        ready.wait();
        for window in 0..windows {
            has_graphs.store(window >= graphs_from, Relaxed);
            gputime::window(Duration::from_millis(10));
            while handle.snapshot().windows.is_none_or(|ended| ended.count <= window) {
                sleep(2 * MS);
            }
            resident.push(resident_bytes());
        }
        is_done.store(true, Relaxed);
    });
    // Buffers come and go, and a leak raises the least.
    let least = |end: usize| resident[end - 10..end].iter().copied().min().unwrap();
    let (report, resident) = (handle.report(), [resident.len() / 2, resident.len()].map(least));
    println!(
        "{report}KiB resident after half the windows, and after all: {:?}",
        resident.map(|it| it >> 10)
    );
    let (row, kernels) = (row(&report, "burst"), report.operations.iter().flatten());
    let (timed, untimed): (Vec<_>, Vec<_>) = kernels.partition(|op| op.function == row.id);
    assert_eq!((report.lost, timed.iter().map(|op| op.count).sum::<u64>()), (0, 5 * row.calls));
    for kernels in timed.iter().chain(&untimed) {
        let (least, most) = (kernels.duration.min_ns, kernels.duration.max_ns);
        assert!(least >= 99 * US && most < 110 * US, "from {least} to {most} ns");
    }
    resident
}

#[test]
fn windows_come_and_go_while_threads_launch() {
    own_process(OFF, || _ = many_windows(20, u64::MAX));
}

#[test]
fn cupti_stays_once_there_are_graphs_and_says_what_that_costs() {
    let child = own_process(&[OFF, &[SPLIT]].concat(), || {
        many_windows(20, 10);
        sleep(700 * MS);
    });
    assert!(
        child.is_none_or(|child| child.stderr.matches("this program uses graphs").count() == 1)
    );
}

#[test]
fn a_replay_that_began_before_the_callbacks_were_on_keeps_cupti_too() {
    own_process(&off_and_simulated(), || {
        let (gpu, timing) = (gpu(), Timing::new());
        let (gpu, stream) = (&*gpu, gpu.context.new_stream().unwrap());
        let graph = Graph::capture(&stream, || spin_untimed(gpu, &stream, US)).instantiate();
        // The first window measures what CUPTI costs, with launches that would take the stall.
        gputime::window(SHORT);
        timing.run(|| step(gpu, &gpu.stream, || ()));
        await_end(&timing, 1);
        sim::stall_before_launch(Duration::from_millis(400), 1);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                sleep(100 * MS);
                gputime::window(Duration::from_millis(600));
                timing.run(|| step(gpu, &gpu.stream, || ()));
            });
            graph.launch(&stream);
        });
        await_end(&timing, 2);
        assert_eq!(sim::calls("cuptiFinalize"), 1);
        graph.launch(&stream);
    });
}

#[test]
fn detaching_waits_for_a_launch_that_is_recorded_though_it_is_not_wanted() {
    #[gpu_timed]
    fn holds_the_window(work: impl FnOnce()) {
        work();
    }
    own_process(&off_and_simulated(), || {
        let (gpu, timing) = (gpu(), Timing::new());
        let (gpu, stream) = (&*gpu, gpu.context.new_stream().unwrap());
        gputime::window(SHORT);
        std::thread::scope(|scope| {
            let launch_as_it_closes = || {
                sleep(300 * MS);
                // This leaves records on, and this thread with a buffer.
                spin_untimed(gpu, &gpu.stream, US);
                sim::stall_before_buffer(Duration::from_millis(400));
                scope.spawn(|| spin_untimed(gpu, &stream, US));
                sleep(100 * MS);
            };
            timing.run(|| holds_the_window(launch_as_it_closes));
        });
        eventually(|| sim::calls("cuptiFinalize") == 1);
        assert_eq!(sim::cupti_held_bytes(), 0);
    });
}

/// For the later hundred windows.
fn assert_grows_by([half, all]: [u64; 2], each: u64) {
    assert!(all < half + 100 * each + (2 << 20), "{half} bytes grew to {all}");
}

#[test]
#[ignore = "needs a GPU"]
fn two_hundred_windows_leave_only_what_cupti_keeps_of_each() {
    let child = own_process(OFF, || assert_grows_by(many_windows(200, u64::MAX), 90 << 10));
    child.inspect(|child| println!("{}", child.stdout));
}

#[test]
#[ignore = "needs a GPU"]
fn two_hundred_windows_with_graphs_leave_memory_flat() {
    let child =
        own_process(&[OFF, &[SPLIT]].concat(), || assert_grows_by(many_windows(200, 20), 0));
    child.inspect(|child| println!("{}", child.stdout));
}
