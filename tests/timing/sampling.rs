//! Timing some of the calls, or none.

use gputime::gpu_timed;
use gputime::report::Quality;

use crate::common::*;

#[gpu_timed]
fn step(gpu: &Gpu) {
    (0..2).for_each(|_| spin(gpu, &gpu.stream, 100 * US));
}

#[test]
fn a_sample_times_whole_trees_and_scales_the_totals() {
    own_process(&[("GPUTIME_SAMPLE", "8")], || {
        let gpu = gpu();
        undisturbed(|| {
            let timing = Timing::new();
            timing.run(|| (0..4000).for_each(|_| step(&gpu)));
            let report = timing.report();
            let timed = timing.events.calls("step").len();
            assert!((500..=502).contains(&timed), "{timed}");
            assert_eq!(timing.events.calls("spin").len(), 2 * timed);
            let step = row(&report, "step");
            assert_eq!(step.quality, Some(Quality::Estimate));
            assert_eq!(step.calls, 4000);
            assert_near(step.gpu_ns.unwrap() / step.calls / 2, 100 * US);
            assert!(report.function("(untimed)").is_none(), "{report}");
            assert!(report.to_string().contains("1 in 8 outermost calls"), "{report}");
        });
    });
}

#[test]
fn a_call_that_is_skipped_or_that_nobody_wants_makes_no_driver_call() {
    own_process(&[SIMULATOR, &[("GPUTIME_SAMPLE", "4000000000")]].concat(), || {
        let gpu = gpu();
        let ours = || ["cuEventRecord", "cuStreamIsCapturing", "cuFuncGetName"].map(sim::calls);
        step(&gpu);
        assert_eq!(ours(), [0; 3]);

        let timing = Timing::new();
        timing.run(|| step(&gpu));
        let report = timing.report();
        assert_eq!(row(&report, "step").calls, 1, "the first call is always timed");
        assert_eq!(row(&report, "step").quality, Some(Quality::Estimate));
        let before = ours();
        timing.run(|| (0..100).for_each(|_| step(&gpu)));
        assert_eq!(ours(), before);
    });
}

#[test]
fn timing_can_be_turned_on_and_off_while_running() {
    #[gpu_timed]
    fn turns_it_off(gpu: &Gpu) {
        gputime::set_enabled(false);
        spin(gpu, &gpu.stream, MS);
    }
    own_process(&[("GPUTIME", "off")], || {
        let gpu = gpu();
        let report = report_of(|| {
            step(&gpu);
            gputime::set_enabled(true);
            step(&gpu);
            turns_it_off(&gpu);
            step(&gpu);
        });
        assert_eq!(
            ["step", "spin", "turns_it_off"].map(|name| row(&report, name).calls),
            [1, 2, 1]
        );
        assert!(row(&report, "turns_it_off").gpu_ns >= Some(MS * 9 / 10));
    });
}

#[test]
fn the_report_states_its_own_cost_and_advises_sampling_only_where_there_are_calls_to_draw() {
    #[gpu_timed]
    fn batch(gpu: &Gpu, launches: u64) {
        (0..launches).for_each(|_| spin(gpu, &gpu.stream, 10 * US));
        gpu.stream.synchronize().unwrap();
    }
    own_process(&[("GPUTIME_ENGINE", "events")], || {
        let gpu = gpu();
        undisturbed(|| {
            let [many, one] = [(400, 200), (1, 2000)].map(|(calls, launches)| {
                report_of(|| (0..calls).for_each(|_| batch(&gpu, launches)))
            });
            assert!(many.overhead.host_ns > 0 && many.overhead.host_ns < many.wall_ns);
            let advice = format!("GPUTIME_SAMPLE={}", many.overhead.sample_for_one_percent);
            tolerance(many.to_string().contains(&advice), &many);
            assert!(!one.to_string().contains("GPUTIME_SAMPLE"), "{one}");
        });
    });
}
