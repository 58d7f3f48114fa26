//! The work under a call that has not ended counts, and counts once.

use cudarc::driver::PushKernelArg;
use gputime::{Report, gpu_timed};

use crate::common::*;
use crate::support::*;

/// Each turn has a kernel of its own and one in a callee. It looks, and then recurses.
#[gpu_timed(bytes = 1000)]
pub fn serve(gpu: &Gpu, turns: u32, look: &mut dyn FnMut()) {
    unsafe { gpu.stream.launch_builder(&gpu.spin).arg(&(3 * MS)).launch(ONE_THREAD) }.unwrap();
    spin(gpu, &gpu.stream, MS);
    assert!(gputime::flush(LONG).complete);
    look();
    relay(gpu, turns - 1, look);
}

#[gpu_timed]
fn relay(gpu: &Gpu, turns: u32, look: &mut dyn FnMut()) {
    if turns > 0 {
        serve(gpu, turns, look);
    }
}

#[track_caller]
fn assert_adds_up(report: &Report) {
    let in_devices = report.devices.iter().map(|device| device.gpu_ns).sum::<u64>();
    assert_eq!(report.gpu_ns.unwrap_or(0), in_devices, "{report}");
    for rows in [&report.functions, &report.paths] {
        assert_eq!(
            rows.iter().filter_map(|row| row.gpu_self_ns).sum::<u64>(),
            in_devices,
            "{report}"
        );
    }
    let serve = row(report, "serve");
    assert_eq!((serve.gpu_ns, report.paths[0].gpu_ns), (Some(in_devices), Some(in_devices)));
    assert_eq!(
        (serve.kinds_ns.values().sum::<u64>(), serve.doubt_ns),
        (in_devices, report.doubt_ns)
    );
    assert!(
        serve.total_ns <= report.wall_ns.max(serve.latency_ns)
            && serve.total_ns >= in_devices * 9 / 10,
        "{report}"
    );
}

#[test]
fn a_loop_is_in_its_row_and_the_totals_while_it_runs_and_exact_once_it_ends() {
    let (gpu, timing, mut turns) = (gpu(), Timing::new(), 0);
    timing.run(|| {
        serve(&gpu, 4, &mut || {
            let report = timing.handle.snapshot();
            turns += 1;
            assert_adds_up(&report);
            assert_not_short(report.gpu_ns, turns * 4 * MS);
            assert_eq!((row(&report, "serve").running, row(&report, "serve").calls), (true, 0));
            assert!(!row(&report, "spin").running && report.to_string().contains("`running`"));
        })
    });
    let report = timing.report();
    assert_adds_up(&report);
    assert!(report.paths.iter().all(|row| !row.running && row.ended_gpu_ns.is_none()));
    assert_eq!((turns, row(&report, "serve").calls), (4, 4));
}

#[test]
fn intervals_share_out_a_loop() {
    let (gpu, timing, mut intervals) = (gpu(), Timing::new(), Vec::new());
    timing.run(|| {
        serve(&gpu, 4, &mut || intervals.extend([(); 2].map(|()| timing.handle.interval())))
    });
    let whole = timing.report();
    intervals.push(timing.handle.interval());
    intervals.iter().for_each(assert_adds_up);
    for name in ["serve", "relay", "spin"] {
        let rows = || intervals.iter().filter_map(|report| report.function(name));
        let sums: [u64; 3] = [
            rows().filter_map(|it| it.gpu_ns).sum(),
            rows().map(|it| it.calls).sum(),
            rows().map(|it| it.total_ns).sum(),
        ];
        let row = row(&whole, name);
        assert_eq!(sums, [row.gpu_ns.unwrap(), row.calls, row.total_ns], "{name}");
    }
    // Its rate is that of the whole call.
    assert_eq!(row(&intervals[8], "serve").ended_gpu_ns, whole.gpu_ns);
    assert!(intervals[2].devices[0].busy_ns <= intervals[2].wall_ns);
}

#[test]
fn idle_time_goes_to_the_loop_that_caused_it() {
    #[gpu_timed]
    fn dawdle(gpu: &Gpu, timing: &Timing) -> Report {
        for _ in 0..3 {
            spin(gpu, &gpu.stream, MS);
            sleep(30 * MS);
        }
        timing.report()
    }
    own_process(SPANS, || {
        let (gpu, timing) = (gpu(), Timing::new());
        let report = timing.run(|| dawdle(&gpu, &timing));
        assert!(
            report.idle[0].function.ends_with("dawdle") && report.idle[0].idle_ns > 40 * MS,
            "{report}"
        );
    });
}
