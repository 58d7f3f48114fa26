//! Whatever the driver does, the program goes on as it would have, and the loss is counted.

use cudarc::driver::sys::{self, CUresult};
use cudarc::driver::{DriverError, PushKernelArg};
use gputime::report::{DriverStatus, Loss};
use gputime::{RawStream, gpu_timed};

use crate::common::*;

const UNKNOWN: u32 = 999;

#[gpu_timed]
fn try_spin(gpu: &Gpu, ns: u64) -> Result<(), DriverError> {
    unsafe { gpu.stream.launch_builder(&gpu.spin).arg(&ns).launch(ONE_THREAD) }.map(drop)
}

#[test]
fn timing_adds_no_sync() {
    own_process(SIMULATOR, || {
        let gpu = gpu();
        let syncs =
            || ["cuStreamSynchronize", "cuCtxSynchronize", "cuEventSynchronize"].map(sim::calls);
        let before = syncs();
        let report = report_of(|| (0..10).for_each(|_| spin(&gpu, &gpu.stream, MS)));
        assert_eq!((syncs(), row(&report, "spin").calls), (before, 10));
    });
}

#[test]
fn the_caller_returns_before_its_kernel_and_keeps_its_context() {
    let current = || cudarc::driver::result::ctx::get_current().unwrap();
    let gpu = gpu();
    let other = Gpu::second_context().unwrap();
    let report = report_of(|| {
        spin(&gpu, &gpu.stream, 500 * MS);
        assert_eq!(
            unsafe { sys::cuStreamQuery(gpu.stream.cu_stream()) },
            CUresult::CUDA_ERROR_NOT_READY
        );
        other.context.bind_to_thread().unwrap();
        gputime::region!("elsewhere", gpu.stream, || assert_eq!(
            current(),
            Some(other.context.cu_ctx())
        ));
        assert_eq!(current(), Some(other.context.cu_ctx()));
    });
    assert_eq!(report.lost, 0);
}

#[test]
fn the_programs_errors_and_panics_reach_it() {
    #[gpu_timed]
    fn panics(gpu: &Gpu) {
        spin(gpu, &gpu.stream, MS);
        std::panic::resume_unwind(Box::new(7));
    }
    let gpu = gpu();
    let deferred = Err(DriverError(CUresult::CUDA_ERROR_OUT_OF_MEMORY));
    let report = report_of(|| {
        let panic = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| panics(&gpu)));
        assert_eq!(panic.unwrap_err().downcast_ref(), Some(&7));
        gpu.context.record_err(deferred);
        gputime::flush(LONG);
        assert_eq!(try_spin(&gpu, MS), deferred);
    });
    assert!(row(&report, "panics").gpu_ns.is_some());
    let failed = row(&report, "try_spin");
    assert_eq!((failed.calls, failed.gpu_ns, failed.lost), (1, None, 0));
}

#[test]
fn the_launch_goes_ahead_whichever_call_of_ours_fails() {
    const OURS: [&str; 18] = [
        "cuCtxGetDevice",
        "cuCtxGetId",
        "cuCtxPopCurrent",
        "cuCtxPushCurrent",
        "cuDeviceGetName",
        "cuDriverGetVersion",
        "cuEventCreate",
        "cuEventDestroy",
        "cuEventElapsedTime",
        "cuEventQuery",
        "cuEventRecord",
        "cuFuncGetName",
        "cuStreamCreate",
        "cuStreamDestroy",
        "cuStreamGetCtx",
        "cuStreamGetId",
        "cuStreamIsCapturing",
        "cuThreadExchangeStreamCaptureMode",
    ];
    own_process(SIMULATOR, || {
        let gpu = gpu();
        let raw = unsafe { RawStream::new(gpu.stream.cu_stream().cast()) };
        for name in OURS {
            for (skip, times) in [(0, 1), (1, 1), (2, 1), (3, 1), (5, 1), (8, 1), (0, u64::MAX)] {
                undisturbed(|| {
                    let launches = sim::calls("cuLaunchKernel");
                    let timing = Timing::new();
                    sim::fail(name, UNKNOWN, skip, times);
                    timing.run(|| {
                        (0..3).for_each(|_| try_spin(&gpu, 200 * US).unwrap());
                        gputime::region!("raw", raw, || spin_untimed(&gpu, &gpu.stream, 200 * US));
                    });
                    let report = timing.report();
                    sim::clear_faults();
                    gpu.stream.synchronize().unwrap();

                    let case = format!("{name} after {skip}\n{report}");
                    let ops = timing.events.ops();
                    assert_eq!(sim::calls("cuLaunchKernel") - launches, 4, "{case}");
                    assert_eq!(
                        (row(&report, "try_spin").calls, ops.len() as u64 + report.lost),
                        (3, 4),
                        "{case}"
                    );
                    assert!(ops.iter().all(|op| op.number("gpu_ns") >= Some(190 * US)), "{case}");
                });
            }
        }
    });
}

#[test]
fn an_impossible_interval_is_lost_and_not_zero() {
    own_process(SIMULATOR, || {
        let gpu = gpu();
        for reading in [-1.0, f32::NAN, f32::INFINITY] {
            sim::bad_elapsed(reading, u64::MAX);
            let report = report_of(|| spin(&gpu, &gpu.stream, MS));
            assert_eq!((row(&report, "spin").gpu_ns, report.losses[&Loss::BadReading]), (None, 1));
        }
    });
}

#[test]
fn after_a_kernel_faults_pending_calls_are_lost_and_flush_returns() {
    own_process(&[], || {
        let gpu = gpu();
        let report = report_of(|| {
            spin_untimed(&gpu, &gpu.stream, 300 * MS);
            unsafe { gpu.stream.launch_builder(&gpu.fault).launch(ONE_THREAD) }.unwrap();
            (0..100).for_each(|_| try_spin(&gpu, MS).unwrap());
            assert_eq!(
                gpu.stream.synchronize(),
                Err(DriverError(CUresult::CUDA_ERROR_ILLEGAL_ADDRESS))
            );
        });
        let row = row(&report, "try_spin");
        assert_eq!((row.calls, row.lost, row.gpu_ns, report.pending), (100, 100, None, 0));
        // CUPTI also sees the untimed work.
        let untimed = report.function("(untimed)").map_or(0, |row| row.lost);
        assert_eq!(report.losses[&Loss::DeviceFault], 100 + untimed);
    });
}

#[test]
fn a_quiet_context_is_let_go() {
    own_process(SIMULATOR, || {
        let gpu = gpu();
        let holders = || std::sync::Arc::strong_count(&gpu.context);
        let before = (holders(), sim::live_events(), sim::live_streams());
        let timing = Timing::new();
        timing.run(|| spin(&gpu, &gpu.stream, MS));
        assert!(holders() > before.0);
        eventually(|| (holders(), sim::live_events(), sim::live_streams()) == before);
    });
}

#[gpu_timed]
fn host_only() {
    sleep(MS);
}

#[test]
fn with_no_driver_it_times_the_host_and_says_so() {
    own_process(&[("GPUTIME_ENGINE", "events")], || {
        let report = report_of(|| {
            host_only();
            drop(gputime::region!("raw", unsafe { RawStream::new(std::ptr::null_mut()) }));
        });
        assert_eq!(report.driver, Some(DriverStatus::Missing));
        assert!(row(&report, "host_only").host_ns >= MS);
        assert_eq!(report.losses[&Loss::NoDriver], 1);
        assert!(report.to_string().contains("No CUDA driver is loaded"), "{report}");

        let gpu = gpu();
        assert!(report_of(|| spin(&gpu, &gpu.stream, MS)).gpu_ns.is_some(), "a miss was cached");
    });
}

#[test]
fn a_stub_driver_is_named() {
    own_process(&[SIMULATOR, &[("GPUTIME_SIM_STUB", "1")]].concat(), || {
        assert!(Gpu::new().is_err());
        let report = report_of(host_only);
        assert_eq!(report.driver, Some(DriverStatus::Stub));
        assert!(report.to_string().contains("stub"), "{report}");
    });
}

#[test]
fn an_old_driver_times_kernels_by_their_source_text() {
    let finished = own_process(SIMULATOR, || {
        let gpu = gpu();
        sim::set_driver_version(11_080);
        undisturbed(|| {
            let report = report_of(|| spin(&gpu, &gpu.stream, 5 * MS));
            assert_measured(row(&report, "spin"), 5 * MS);
            assert_eq!(report.operations.unwrap()[0].name, "gpu.spin");
        });
    });
    assert!(
        finished.is_none_or(|child| child.stderr.matches("older than CUDA 12.0:").count() == 1)
    );
}

#[test]
fn a_failure_to_destroy_the_events_of_tracked_launches_is_not_the_programs() {
    own_process(SIMULATOR, || {
        let gpu = gpu();
        let stream = gpu.context.new_stream().unwrap();
        let (timing, holders) = (Timing::new(), std::sync::Arc::strong_count(&gpu.context));
        sim::fail("cuEventDestroy_v2", UNKNOWN, 0, u64::MAX);
        timing.run(|| (0..5).for_each(|_| spin(&gpu, &stream, US)));
        assert_eq!(row(&timing.report(), "spin").calls, 5);
        assert!(sim::calls("cuEventDestroy_v2") >= 10);
        assert_eq!(
            (stream.synchronize(), std::sync::Arc::strong_count(&gpu.context)),
            (Ok(()), holders)
        );
    });
}
