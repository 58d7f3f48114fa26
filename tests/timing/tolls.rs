//! What the events engine asks of the driver besides its pairs, and what the report charges for that.

use std::ops::RangeBounds;
use std::time::{Duration, Instant};

use crate::common::*;
use crate::estimates::request;

/// The sum of one field of the `cost` events.
fn charged(timing: &Timing, part: &str) -> u64 {
    let costs = timing.events.matching(|event| event.number("skip_ns").is_some());
    costs.iter().filter_map(|cost| cost.number(part)).sum()
}

/// The part of the cost of 20 requests that sampling would leave.
fn cost_that_stays(gpu: &Gpu) -> u64 {
    let timing = Timing::new();
    timing.run(|| (0..20).for_each(|_| request(gpu, MS, 5 * MS)));
    timing.report();
    charged(&timing, "skip_ns")
}

#[test]
fn anchors_are_a_cost_that_sampling_leaves() {
    own_process(&[("GPUTIME_ENGINE", "events")], || {
        let gpu = gpu();
        undisturbed(|| {
            let stays = cost_that_stays(&gpu);
            // The first anchor alone records 13 events, and waits for each.
            tolerance(stays >= 20 * US, stays);
        });
    });
}

#[test]
fn a_budget_that_anchors_exceed_names_them() {
    own_process(&[("GPUTIME_BUDGET", "0.001%"), ("GPUTIME_ENGINE", "events")], || {
        let gpu = gpu();
        let report = report_of(|| (0..20).for_each(|_| request(&gpu, MS, 0)));
        assert!(report.to_string().contains("or to follow the GPU's clock"), "{report}");
    });
}

/// Checks what anchors are charged for each of the events that they record. One anchor records 13.
fn assert_toll(stall: fn(Duration, u64), stall_ns: u64, expected: impl RangeBounds<u64>) {
    own_process(SIMULATOR, || {
        let gpu = gpu();
        stall(Duration::from_nanos(stall_ns), u64::MAX);
        undisturbed(|| {
            let before = sim::calls("cuEventRecord");
            let stays = cost_that_stays(&gpu);
            let records = sim::calls("cuEventRecord") - before - 2 * 20;
            tolerance(records >= 13, records);
            let toll = stays / records.max(1);
            tolerance(expected.contains(&toll), toll);
        });
    });
}

#[test]
fn an_anchor_that_vies_for_the_drivers_lock_costs_more() {
    assert_toll(sim::stall_before_record, 30 * US, 25 * US..);
}

#[test]
fn an_anchor_that_was_interrupted_is_not_charged_for_it() {
    assert_toll(sim::stall_before_record, 400 * US, ..=15 * US);
}

#[test]
fn an_anchor_is_not_charged_for_waiting() {
    assert_toll(sim::stall_before_query, 100 * US, ..=30 * US);
}

#[test]
fn steady_work_makes_and_destroys_no_events() {
    own_process(SIMULATOR, || {
        let gpu = gpu();
        undisturbed(|| {
            let timing = Timing::new();
            let counts = || ["cuEventCreate", "cuEventDestroy", "cuEventRecord"].map(sim::calls);
            // A backlog first, so that the pool has all that the steady work needs.
            timing.run(|| (0..40).for_each(|_| spin(&gpu, &gpu.stream, MS)));
            timing.run(|| (0..20).for_each(|_| request(&gpu, MS, 5 * MS)));
            let before = counts();
            timing.run(|| (0..40).for_each(|_| request(&gpu, MS, 5 * MS)));
            let after = counts();
            let [made, destroyed, recorded] = [0, 1, 2].map(|at| after[at] - before[at]);
            tolerance(recorded >= 2 * 40 + 2 * 13, "too few anchors");
            // A host that stalls for long enough makes the collector let go of the context.
            tolerance((made, destroyed) == (0, 0), format!("{made} made, {destroyed} destroyed"));
            timing.report();
        });
    });
}

#[test]
fn a_trickle_of_work_is_read_every_16_ms() {
    own_process(SIMULATOR, || {
        let gpu = gpu();
        undisturbed(|| {
            let (timing, before, began) =
                (Timing::new(), sim::calls("cuCtxPushCurrent"), Instant::now());
            timing.run(|| (0..100).for_each(|_| request(&gpu, MS, 3 * MS)));
            // A pass enters the context twice, and the first few come sooner.
            let passes = (sim::calls("cuCtxPushCurrent") - before) / 2;
            let most = began.elapsed().as_millis() as u64 / 16 + 8;
            assert_eq!(row(&timing.report(), "request").calls, 100);
            tolerance((1..=most).contains(&passes), format!("{passes} passes, of {most}"));
        });
    });
}

#[test]
fn a_tracked_launch_is_charged_for_the_events_that_cudarc_makes() {
    own_process(SIMULATOR, || {
        let gpu = gpu();
        let stream = gpu.context.new_stream().unwrap();
        sim::stall_before_record(Duration::from_micros(25), u64::MAX);
        undisturbed(|| {
            let timing = Timing::new();
            timing.run(|| (0..200).for_each(|_| spin(&gpu, &stream, US)));
            let all = timing.report().overhead.host_ns;
            let each = (all - charged(&timing, "call_ns") - charged(&timing, "skip_ns")) / 200;
            tolerance(each >= 40 * US, each);
        });
    });
}
