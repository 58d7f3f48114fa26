//! A host that stalls, and clocks that drift, do not change a kernel's time.

use std::time::Duration;

use gputime::report::Quality;

use crate::common::*;

/// The two read alike but for where the work lies in the pair, which the events do not show.
#[test]
fn a_stall_before_the_hand_over_or_after_it_gives_a_bound() {
    own_process(SIMULATOR, || {
        let gpu = gpu();
        gputime::calibrate(&gpu.stream).unwrap();
        for stall in [sim::stall_before_launch, sim::stall_after_launch] {
            for stall_ns in [60 * US, 900 * US, 20 * MS] {
                stall(Duration::from_nanos(stall_ns), 1);
                let report = report_of(|| spin(&gpu, &gpu.stream, MS));
                let spin = row(&report, "spin");
                assert_bound(spin, MS);
                assert!(spin.host_ns >= stall_ns && spin.lost == 0, "{spin:?}");
                assert!(spin.gpu_ns.unwrap() - spin.doubt_ns <= MS + 5 * US, "{spin:?}");
            }
        }
    });
}

#[test]
fn a_stall_behind_other_work_is_only_host_time() {
    own_process(SIMULATOR, || {
        let gpu = gpu();
        for stall in [sim::stall_before_launch, sim::stall_after_launch] {
            undisturbed(|| {
                spin_untimed(&gpu, &gpu.stream, 50 * MS);
                stall(Duration::from_millis(10), 1);
                assert_measured(row(&report_of(|| spin(&gpu, &gpu.stream, MS)), "spin"), MS);
            });
        }
    });
}

#[test]
fn a_kernel_that_is_loaded_lazily_reads_as_it_does_later_or_as_a_bound() {
    #[gputime::gpu_timed]
    fn first_use(gpu: &Gpu, x: &cudarc::driver::CudaSlice<f32>) {
        use cudarc::driver::PushKernelArg;
        let mut launch = gpu.stream.launch_builder(&gpu.saxpy);
        unsafe { launch.arg(&0f32).arg(x).arg(x).arg(&1u32).launch(ONE_THREAD) }.unwrap();
    }
    let _turn = gpu();
    undisturbed(|| {
        let fresh = Gpu::new().unwrap();
        let x = fresh.stream.alloc_zeros(1).unwrap();
        let report = report_of(|| first_use(&fresh, &x));
        let row = row(&report, "first_use");
        match row.quality {
            Some(Quality::Measured) => assert_within(row.gpu_ns, 0, 40 * US),
            _ => assert_bound(row, 0),
        }
    });
}

#[test]
fn blocking_launches_keep_their_time() {
    own_process(&[("CUDA_LAUNCH_BLOCKING", "1")], || {
        let gpu = gpu();
        let _ = gputime::calibrate(&gpu.stream);
        let tracked = Gpu::new().unwrap();
        let stream = tracked.context.new_stream().unwrap();
        for (gpu, stream) in [(&*gpu, &gpu.stream), (&tracked, &stream)] {
            undisturbed(|| {
                let report = report_of(|| (0..5).for_each(|_| spin(gpu, stream, 2 * MS)));
                let spin = row(&report, "spin");
                assert_eq!(spin.lost, 0);
                assert_not_short(spin.gpu_ns, 10 * MS);
                assert_within(spin.gpu_ns, 10 * MS, MS);
            });
        }
    });
}

#[test]
fn readings_do_not_wander_as_the_clocks_drift() {
    own_process(SIMULATOR, || {
        let gpu = gpu();
        // In two seconds the clocks part as far as real ones do in over a minute.
        sim::set_drift_ppm(1000.0);
        undisturbed(|| {
            let timing = Timing::new();
            for _ in 0..400 {
                sim::stall_before_launch(Duration::from_micros(200), 1);
                timing.run(|| spin(&gpu, &gpu.stream, 200 * US));
                sleep(5 * MS);
            }
            assert_bound(row(&timing.report(), "spin"), 400 * 200 * US);
            // The least that each can have taken is reckoned on the host's clock.
            let least = |op: &Fields| Some(op.number("gpu_ns")? - op.number("doubt_ns")?);
            let mut least: Vec<_> = timing.events.ops().iter().map(least).collect();
            least.sort_unstable();
            assert_within(least[200], 200 * US, 10 * US);
        });
    });
}

#[test]
fn calibration_takes_off_the_fixed_bias() {
    own_process(&[("GPUTIME_ENGINE", "events")], || {
        let gpu = gpu();
        let measure = || {
            report_of(|| {
                for _ in 0..100 {
                    spin(&gpu, &gpu.stream, 30 * US);
                    gpu.stream.synchronize().unwrap();
                }
            })
        };
        undisturbed(|| tolerance(measure().to_string().contains("gputime::calibrate"), "no hint"));
        undisturbed(|| {
            gputime::calibrate(&gpu.stream).unwrap();
            let report = measure();
            assert_within(
                row(&report, "spin").gpu_per_call.as_ref().unwrap().p50_ns,
                30 * US,
                2 * US,
            );
            assert!(!report.to_string().contains("gputime::calibrate"));
        });
    });
}
