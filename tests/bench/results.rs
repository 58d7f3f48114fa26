//! What can be had from a benchmark besides its median.

use std::time::Duration;

use gputime::Report;
use gputime::benchmark::{self, Benchmark, named};

use crate::common::*;

fn of_spin(gpu: &Gpu, name: &str, ns: u64) -> Benchmark {
    let settings = named(name).bytes(1_000_000).flops(2_000_000);
    settings.run(&gpu.stream, || spin_untimed(gpu, &gpu.stream, ns)).unwrap()
}

#[test]
fn timed_functions_are_broken_down_and_kept_out_of_the_programs_report() {
    let gpu = gpu();
    undisturbed(|| {
        let report = report_of(|| {
            let found = gputime::bench(&gpu.stream, || spin(&gpu, &gpu.stream, 200 * US)).unwrap();
            let inside = row(found.breakdown.as_ref().unwrap(), "spin");
            assert_near(inside.gpu_ns.unwrap() / inside.calls, 200 * US);
            spin(&gpu, &gpu.stream, MS);
        });
        assert_eq!(row(&report, "spin").calls, 1);
    });
}

#[test]
fn saved_benchmarks_keep_their_names_and_exact_samples() {
    let gpu = gpu();
    let both = [of_spin(&gpu, "short", 20 * US), of_spin(&gpu, "long", 100 * US)];
    let path = std::env::temp_dir().join(format!("gputime-bench-{}.json", std::process::id()));
    benchmark::save(&path, &both).unwrap();
    assert!(benchmark::save(&path, [&both[0], &both[0]]).is_err());
    let report = Report::from_json(&std::fs::read_to_string(&path).unwrap()).unwrap();
    std::fs::remove_file(path).unwrap();
    for found in both {
        let saved = row(&report, &found.name).gpu_per_call.as_ref().unwrap();
        let values = saved.buckets.iter().flat_map(|(ns, count)| (0..*count).map(|_| *ns));
        let mut samples = found.samples_ns;
        samples.sort_unstable();
        assert_eq!((saved.p50_ns, values.collect()), (found.median_ns, samples));
    }
}

#[test]
fn the_summary_has_rates_and_no_escape_codes() {
    let gpu = gpu();
    let text = of_spin(&gpu, "red\x1b[31m", 100 * US).to_string();
    assert!(["GB/s", "GFLOP/s", "L2 warm"].iter().all(|part| text.contains(part)), "{text}");
    assert!(!text.contains('\x1b'));
}

#[test]
fn each_speed_up_counts_more_than_the_last() {
    let gpu = gpu();
    undisturbed(|| {
        let (kernels, copies) = (of_spin(&gpu, "run", 100 * US), of_spin(&gpu, "copy", 300 * US));
        let found = kernels.speed_ups(&copies, Duration::from_secs(1), || sleep(2 * MS));
        assert!((19.0..30.0).contains(&found.kernels_only), "{found}");
        assert!((found.kernels_only / found.with_transfers - 4.0).abs() < 0.05, "{found}");
        assert!((0.0019..0.004).contains(&found.with_start_up), "{found}");
    });
}
