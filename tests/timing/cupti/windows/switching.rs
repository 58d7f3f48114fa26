//! Attaching CUPTI for a window, and detaching it afterwards.

use std::time::Duration;

use gputime::gpu_timed;
use gputime_testkit::Graph;

use super::{OFF, SHORT, await_end, step};
use crate::common::*;
use crate::cupti::SIMULATED;

fn off_and_simulated() -> Vec<(&'static str, &'static str)> {
    [SIMULATED, OFF].concat()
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
