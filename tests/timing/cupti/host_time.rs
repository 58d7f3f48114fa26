//! The parts of a call's host time.

use cudarc::driver::result;
use gputime::gpu_timed;
use gputime::report::{HostParts, Row};

use super::CUPTI;
use crate::common::*;

#[track_caller]
fn parts(row: &Row) -> HostParts {
    let parts @ HostParts { launching_ns, allocating_ns, copying_ns, waiting_ns, own_ns, .. } =
        row.host_parts.unwrap();
    assert_eq!(launching_ns + allocating_ns + copying_ns + waiting_ns + own_ns, row.host_ns);
    parts
}

#[gpu_timed]
fn churn(gpu: &Gpu, count: u64) {
    // SAFETY: none is read.
    (0..count).for_each(|_| drop(unsafe { gpu.stream.alloc::<u8>(256) }.unwrap()));
}

#[test]
fn each_sort_of_driver_call_has_its_part() {
    #[gpu_timed]
    fn launch(gpu: &Gpu) {
        (0..50).for_each(|_| spin_untimed(gpu, &gpu.stream, 400 * US));
    }
    #[gpu_timed]
    fn step(gpu: &Gpu) {
        churn(gpu, 30);
        launch(gpu);
        gpu.stream.synchronize().unwrap();
        sleep(10 * MS);
    }
    own_process(&[CUPTI, ("GPUTIME_MEMORY", "on")], || {
        let gpu = gpu();
        undisturbed(|| {
            let report = report_of(|| step(&gpu));
            let [all, churn, launch] =
                ["step", "churn", "launch"].map(|name| parts(row(&report, name)));
            assert!(churn.allocating_ns > 0 && launch.launching_ns > 0 && !all.lacks_pools);
            assert_eq!([churn.launching_ns, launch.allocating_ns, all.copying_ns], [0; 3]);
            assert_eq!(
                [all.allocating_ns, all.allocations, all.launching_ns, all.waiting_ns],
                [churn.allocating_ns, 30, launch.launching_ns, row(&report, "step").wait_ns]
            );
            assert!(all.own_ns >= 10 * MS);
            assert_within(all.waiting_ns + row(&report, "launch").host_ns, 20 * MS, MS);
        });
    });
}

#[test]
fn a_blocking_copy_is_waiting_until_its_turn_comes_and_then_copying() {
    #[gpu_timed]
    fn read_back(gpu: &Gpu, buffer: &cudarc::driver::CudaSlice<u8>, host: &mut [u8]) {
        spin_untimed(gpu, &gpu.stream, 30 * MS);
        gpu.stream.memcpy_dtoh(buffer, host).unwrap();
    }
    own_process(&[CUPTI], || {
        let (gpu, mut host) = (gpu(), vec![1; 64 << 20]);
        let buffer = gpu.stream.clone_htod(&host).unwrap();
        undisturbed(|| {
            let report = report_of(|| read_back(&gpu, &buffer, &mut host));
            let row = row(&report, "read_back");
            assert_eq!(parts(row).copying_ns + parts(row).waiting_ns, row.wait_ns);
            assert_near(parts(row).waiting_ns, 30 * MS);
        });
    });
}

#[test]
fn pools_are_seen_in_a_window() {
    own_process(&[("GPUTIME_ENGINE", "")], || {
        let gpu = gpu();
        gputime::window(LONG);
        let parts = parts(row(&report_of(|| churn(&gpu, 30)), "churn"));
        assert_eq!((parts.allocations, parts.lacks_pools), (30, false));
    });
}

#[test]
fn without_memory_only_the_slow_allocators_are_seen_and_the_parts_are_marked() {
    #[gpu_timed]
    fn both(gpu: &Gpu) {
        churn(gpu, 30);
        // SAFETY: it is freed at once.
        unsafe { result::free_sync(result::malloc_sync(4096).unwrap()) }.unwrap();
    }
    own_process(&[CUPTI], || {
        let gpu = gpu();
        let report = report_of(|| both(&gpu));
        let (parts, table) = (parts(row(&report, "both")), report.to_string());
        assert_eq!((parts.allocations, parts.lacks_pools), (1, true));
        let line = table.lines().rfind(|line| line.starts_with("both")).unwrap();
        assert!(
            line.contains('≥') && line.contains('≤') && table.contains("GPUTIME_MEMORY=on"),
            "{table}"
        );
    });
}
