//! Finding CUPTI and attaching to it, or falling back to events.

use super::{CUPTI, LATE, SIMULATED, attach};
use crate::common::*;

fn falls_back() {
    let gpu = gpu();
    let report = report_of(|| (0..2).for_each(|_| spin(&gpu, &gpu.stream, MS)));
    assert_eq!(report.engine, "events");
    assert!(report.gpu_ns >= Some(19 * MS / 10));
}

#[test]
fn without_the_library_it_says_why_once_and_uses_events() {
    let child = own_process(&[CUPTI, ("GPUTIME_CUPTI", "/no/such/libcupti.so")], falls_back);
    let expected = "gputime: using the events engine, because there is no CUPTI library at \"/no/such/libcupti.so\"\n";
    assert!(child.is_none_or(|child| child.stderr == expected));
}

#[test]
fn a_library_that_is_not_cupti_is_named() {
    let other = if cfg!(windows) { "kernel32.dll" } else { "libm.so.6" };
    let child = own_process(&[CUPTI, ("GPUTIME_CUPTI", other)], falls_back);
    assert!(child.is_none_or(|child| child.stderr.contains(&format!("{other:?} is not CUPTI"))));
}

#[test]
fn auto_falls_back_quietly() {
    let child =
        own_process(&[("GPUTIME_ENGINE", "auto"), ("GPUTIME_CUPTI", "/no/such")], falls_back);
    assert!(child.is_none_or(|child| child.stderr.is_empty()));
}

#[test]
fn when_another_tool_holds_cupti_it_says_so_and_uses_events() {
    extern "C" fn callback() {}
    let child = own_process(&[CUPTI], || {
        let (path, _) = gputime_core::internal::find_cupti().unwrap();
        type Subscribe = extern "C" fn(&mut usize, extern "C" fn(), usize) -> u32;
        let library = Box::leak(Box::new(unsafe { libloading::Library::new(&path) }.unwrap()));
        let subscribe = unsafe { library.get::<Subscribe>("cuptiSubscribe") }.unwrap();
        assert_eq!(subscribe(&mut 0, callback, 0), 0);
        falls_back();
    });
    assert!(child.is_none_or(|child| child.stderr.contains("another tool")));
}

#[test]
fn the_release_of_cuda_12_0_is_used() {
    own_process(SIMULATED, || {
        sim::set_cupti_version(18);
        let gpu = gpu();
        let report = report_of(|| spin(&gpu, &gpu.stream, MS));
        assert_eq!((report.engine.as_str(), report.gpu_ns), ("cupti", Some(MS)));
    });
}

#[test]
fn an_older_release_is_refused() {
    let child = own_process(SIMULATED, || {
        sim::set_cupti_version(17);
        falls_back();
    });
    assert!(child.is_none_or(|child| child.stderr.contains("has API version 17")));
}

#[test]
fn an_attach_that_fails_leaves_no_subscriber() {
    let child = own_process(SIMULATED, || {
        sim::fail("cuptiActivityEnable", 14, 2, 1);
        falls_back();
        assert_eq!((sim::cupti_has_subscriber(), sim::cupti_held_bytes()), (false, 0));
    });
    assert!(child.is_none_or(|child| child.stderr.contains("failed with CUPTI error 14")));
}

#[test]
fn nothing_is_asked_of_cupti_when_the_driver_is_a_stub() {
    let child = own_process(&[SIMULATED, &[("GPUTIME_SIM_STUB", "1")]].concat(), || {
        super::attach();
        assert_eq!(sim::calls("cuptiGetVersion"), 0);
    });
    assert!(child.is_none_or(|child| child.stderr.contains("needs a driver, and this is a stub")));
}

#[test]
fn calibration_does_not_attach_while_timing_is_off() {
    own_process(&[SIMULATED, &[("GPUTIME", "off")]].concat(), || {
        _ = gputime::calibrate(&gpu().stream);
        assert!(!sim::cupti_has_subscriber());
    });
}

#[test]
fn records_on_the_clock_of_wsl_are_put_in_their_place() {
    own_process(SIMULATED, || {
        sim::use_wsl_clock();
        let gpu = gpu();
        let report = report_of(|| (0..10).for_each(|_| spin(&gpu, &gpu.stream, 10 * MS)));
        assert_not_short(row(&report, "spin").total_ns, 100 * MS);
        assert_not_short(report.devices[0].busy_ns, 100 * MS);
    });
}

#[test]
fn threads_that_call_the_driver_while_cuptis_cost_is_measured_lose_no_work() {
    use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
    own_process(LATE, || {
        let (turn, is_attached) = (gpu(), AtomicBool::new(false));
        let (gpu, timing) = (&*turn, std::sync::OnceLock::<Timing>::new());
        let keep_calling = || {
            while !is_attached.load(Relaxed) {
                gpu.context.bind_to_thread().unwrap();
            }
            timing.wait().run(|| (0..20).for_each(|_| spin(gpu, &gpu.stream, US)));
        };
        std::thread::scope(|scope| {
            (0..3).for_each(|_| _ = scope.spawn(keep_calling));
            attach();
            is_attached.store(true, Relaxed);
            timing.get_or_init(Timing::new);
        });
        let report = timing.wait().report();
        assert_eq!((report.lost, row(&report, "spin").launches), (0, Some(60)), "{report}");
    });
}
