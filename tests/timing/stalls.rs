//! A host that stalls, and clocks that drift, do not change a kernel's time.

use std::time::Duration;

use gputime::report::Quality;

use crate::common::*;

#[test]
fn a_stall_inside_the_launch_is_host_time() {
    own_process(SIMULATOR, || {
        let gpu = gpu();
        undisturbed(|| {
            let timing = Timing::new();
            sim::stall_before_launch(Duration::from_millis(20), 1);
            timing.run(|| spin(&gpu, &gpu.stream, 5 * MS));
            let report = timing.report();
            assert_measured(row(&report, "spin"), 5 * MS);
            assert!(row(&report, "spin").host_ns >= 20 * MS);
            assert!(timing.events.ops()[0].number("raw_ns") >= Some(25 * MS));
        });
    });
}

#[test]
fn a_kernel_that_is_loaded_lazily_reads_as_it_does_later() {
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
        assert!(row.gpu_ns < Some(40 * US) || row.quality == Some(Quality::Bound), "{row:?}");
    });
}

#[test]
fn a_thread_that_stalls_until_the_kernel_is_over_gets_a_bound() {
    own_process(SIMULATOR, || {
        let gpu = gpu();
        sim::stall_after_launch(Duration::from_millis(10), 1);
        let report = report_of(|| spin(&gpu, &gpu.stream, 2 * MS));
        let spin = row(&report, "spin");
        assert_eq!((spin.quality, spin.lost), (Some(Quality::Bound), 0));
        assert!(spin.gpu_ns >= Some(2 * MS));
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
                assert!((10 * MS..11 * MS).contains(&spin.gpu_ns.unwrap()), "{spin:?}");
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
        let median = |calls| {
            let report = report_of(|| {
                for _ in 0..calls {
                    sim::stall_before_launch(Duration::from_micros(200), 1);
                    spin(&gpu, &gpu.stream, 200 * US);
                    sleep(5 * MS);
                }
            });
            row(&report, "spin").gpu_per_call.as_ref().unwrap().p50_ns
        };
        undisturbed(|| assert_within(median(400), 200 * US, 10 * US));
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
        undisturbed(|| assert!(measure().to_string().contains("gputime::calibrate")));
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
