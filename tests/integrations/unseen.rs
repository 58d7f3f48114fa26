//! The report says where the events engine may not have seen the work, or seen more than work.

use gputime::{Report, gpu_timed};

use crate::common::*;

fn text(report: &Report) -> String {
    report.to_string().split_whitespace().collect::<Vec<_>>().join(" ")
}

#[gpu_timed]
fn wait_for(gpu: &Gpu) {
    gpu.stream.synchronize().unwrap();
}

#[test]
fn a_wait_that_no_seen_work_explains_names_its_function() {
    #[gpu_timed]
    fn infer(gpu: &Gpu) {
        let _input = gpu.stream.clone_htod(&[0u8; 64]).unwrap();
        spin_untimed(gpu, &gpu.stream, 26 * MS);
        gpu.stream.synchronize().unwrap();
    }
    #[gpu_timed]
    fn serve(gpu: &Gpu) {
        spin(gpu, &gpu.stream, 40 * MS);
        wait_for(gpu);
        infer(gpu);
    }
    let gpu = gpu();
    undisturbed(|| {
        let report = report_of(|| serve(&gpu));
        let (text, infer) = (text(&report), row(&report, "infer"));
        if is_cupti(&report) {
            assert_not_short(infer.gpu_ns, 26 * MS);
            return assert!(
                infer.unexplained_wait_ns.is_none() && !text.contains("Unseen"),
                "{report}"
            );
        }
        // A host that is held up before the sync has that much less to wait.
        tolerance(
            infer.unexplained_wait_ns.is_some_and(|ns| ns.abs_diff(26 * MS) < 2 * MS),
            &report,
        );
        tolerance(text.contains("Unseen work in or before infer: for 2"), &report);
        tolerance(text.contains("set GPUTIME_ENGINE=cupti, or add `stream = ..`"), &report);
        tolerance(row(&report, "wait_for").unexplained_wait_ns.is_none(), &report);
    });
}

#[test]
fn a_region_round_slow_launches_is_marked_and_probably_launch_bound() {
    #[gpu_timed(stream = gpu.stream)]
    fn model(gpu: &Gpu, kernel_ns: u64, gap_ns: u64) {
        for _ in 0..20 {
            spin_untimed(gpu, &gpu.stream, kernel_ns);
            sleep(gap_ns);
        }
    }
    let gpu = gpu();
    undisturbed(|| {
        let starved = report_of(|| model(&gpu, 300 * US, MS));
        if is_cupti(&starved) {
            assert_not_short(starved.devices[0].busy_ns, 6 * MS);
            return assert!(!text(&starved).contains("probably"), "{starved}");
        }
        let table = starved.to_string();
        let line = |start| table.lines().rfind(|line| line.starts_with(start)).unwrap();
        assert_eq!(line("GPU ").matches('≤').count(), 2, "{table}");
        let mut per_call = table.lines().skip_while(|line| !line.starts_with("total per call"));
        let shares: Vec<_> = per_call
            .nth(1)
            .unwrap()
            .split_whitespace()
            .filter(|cell| cell.ends_with('%'))
            .collect();
        assert!(shares[0].starts_with('≥') && shares[1].starts_with('≤'), "{table}");
        tolerance(text(&starved).contains("model is probably launch-bound"), &starved);

        let busy = report_of(|| model(&gpu, 3 * MS, 0));
        tolerance(!text(&busy).contains("launch-bound"), &busy);
    });
}
