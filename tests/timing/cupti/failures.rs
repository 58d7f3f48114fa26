//! When the device or CUPTI fails, work is counted as lost and nothing stays pending.

use cudarc::driver::sys;
use gputime::report::Loss;

use super::{CUPTI, SIMULATED, attach};
use crate::common::*;

#[test]
fn after_a_fatal_error_all_work_is_counted_as_lost() {
    let child = own_process(SIMULATED, || {
        let (gpu, timing) = (gpu(), Timing::new());
        timing.run(|| spin(&gpu, &gpu.stream, MS));
        assert_eq!(timing.report().gpu_ns, Some(MS));
        timing.run(|| {
            spin(&gpu, &gpu.stream, 1000 * MS);
            spin_untimed(&gpu, &gpu.stream, MS);
            sim::fail_cupti();
            (0..3).for_each(|_| spin(&gpu, &gpu.stream, MS));
        });
        let report = timing.report();
        assert_eq!((report.gpu_ns, row(&report, "spin").lost), (Some(MS), 4));
        assert_eq!((report.lost, report.losses.get(&Loss::EngineFailed)), (5, Some(&5)));
        assert!(report.idle.is_empty(), "{report}");
    });
    assert!(child.is_none_or(|child| child.stderr.matches("CUPTI has stopped").count() == 1));
}

#[test]
fn calibration_is_then_not_said_to_be_worth_another_try() {
    own_process(SIMULATED, || {
        attach();
        let gpu = gpu();
        sim::fail_cupti();
        let outcome = gputime::calibrate(&gpu.stream);
        assert!(matches!(outcome, Err(gputime::CalibrateError::Driver(_))), "{outcome:?}");
    });
}

/// Launches a kernel that faults with a call behind it, and lets the program `learn` of that.
fn is_a_device_fault(learn: impl FnOnce(&Gpu)) {
    let gpu = Gpu::second_context().unwrap();
    let report = report_of(|| {
        spin_untimed(&gpu, &gpu.stream, 100 * MS);
        unsafe { gpu.stream.launch_builder(&gpu.fault).launch(ONE_THREAD) }.unwrap();
        spin(&gpu, &gpu.stream, MS);
        sleep(110 * MS);
        learn(&gpu);
    });
    assert_eq!(row(&report, "spin").lost, 1);
    assert_eq!(Vec::from_iter(report.losses.keys()), [&Loss::DeviceFault]);
}

#[test]
fn every_sticky_error_is_a_device_fault() {
    own_process(SIMULATED, || {
        for code in [226, 721, 810, 911] {
            is_a_device_fault(|gpu| {
                sim::fail("cuStreamSynchronize", code, 0, 1);
                gpu.stream.synchronize().unwrap_err();
            });
        }
    });
}

#[test]
fn so_is_one_that_the_program_learns_of_by_polling() {
    own_process(&[CUPTI], || {
        is_a_device_fault(|gpu| {
            let query = || unsafe { sys::cuStreamQuery(gpu.stream.cu_stream()) };
            eventually(|| query() == sys::CUresult::CUDA_ERROR_ILLEGAL_ADDRESS);
        });
    });
}

#[test]
#[cfg(unix)]
fn a_child_that_is_forked_before_any_call_counts_its_work_as_lost() {
    let child = own_process(&[CUPTI], || {
        attach();
        let child = unsafe { libc::fork() };
        if child == 0 {
            let outcome = std::panic::catch_unwind(|| {
                let gpu = Gpu::new().unwrap();
                let report = report_of(|| (0..3).for_each(|_| spin(&gpu, &gpu.stream, MS)));
                assert_eq!((report.pending, report.losses.get(&Loss::EngineFailed)), (0, Some(&3)));
            });
            unsafe { libc::_exit(outcome.is_err().into()) };
        }
        let mut status = -1;
        unsafe { libc::waitpid(child, &mut status, 0) };
        assert_eq!(status, 0);
    });
    assert!(child.is_none_or(|child| child.stderr.matches("does not survive a fork").count() == 1));
}
