//! Estimates, from made-up programs whose truth is known.

use fastrand::Rng;

use crate::layer::Aggregator;
use crate::model::report::Report;
use crate::model::schema::{CallEvent, Event, OpEvent, OpKind, SkippedEvent};

const US: u64 = 1000;

/// One thread, whose `request` calls one of two functions, which launches one kernel.
#[derive(Clone, Copy)]
struct Program {
    calls: u64,
    one_in: u64,
    /// Host work between the launch and the sync or the return.
    host: u64,
    syncs: bool,
    kernel: fn(&mut Rng) -> u64,
}

const STEADY: Program = Program {
    calls: 2000,
    one_in: 8,
    host: 5 * US,
    syncs: true,
    kernel: |random| random.u64(95 * US..105 * US),
};
const RARELY_LONG: Program = Program {
    kernel: |random| if random.u8(..200) == 0 { 10_000 * US } else { 10 * US },
    ..STEADY
};

impl Program {
    /// The same program gives the same kernels for a seed, whatever is sampled.
    fn run(self, seed: u64, tells: bool) -> Aggregator {
        let (mut sums, mut work, mut draw) =
            (Aggregator::default(), Rng::with_seed(seed), Rng::with_seed(!seed));
        let mut skipped =
            SkippedEvent { path: "request".into(), sample: self.one_in, ..Default::default() };
        let (mut now, mut free, mut drawn) = (1_000_000_000, 0, 0);
        for index in 0..self.calls {
            let (gpu_ns, path) =
                ((self.kernel)(&mut work), ["request;a", "request;b"][work.usize(..2)]);
            let start_ns = now.max(free);
            free = start_ns + gpu_ns;
            let wait_ns = if self.syncs { free.saturating_sub(now + self.host) + US } else { 0 };
            let host_ns = self.host + wait_ns;
            if index % self.one_in == 1 % self.one_in {
                drawn = index + draw.u64(..self.one_in);
            }
            if index == 0 || index == drawn {
                let weight = if index == 0 { 1 } else { self.one_in };
                let (kind, name) = (Some(OpKind::Kernel), "k".into());
                let op = OpEvent {
                    kind,
                    name,
                    gpu_ns,
                    start_ns,
                    end_ns: free,
                    weight,
                    path: path.into(),
                    ..Default::default()
                };
                let root = CallEvent {
                    id: 1,
                    path: "request".into(),
                    gpu_ns: Some(gpu_ns),
                    busy_ns: Some(gpu_ns),
                    start_ns: now,
                    total_ns: host_ns.max(free - now),
                    sample: Some(self.one_in).filter(|one_in| *one_in > 1),
                    host_ns,
                    wait_ns,
                    weight,
                    ..Default::default()
                };
                let callee = CallEvent {
                    path: path.into(),
                    id: 2,
                    parent_id: Some(1),
                    gpu_self_ns: root.gpu_ns,
                    ..root.clone()
                };
                [Event::Op(&op), Event::Call(&callee), Event::Call(&root)]
                    .into_iter()
                    .for_each(|event| sums.add(event));
            } else {
                skipped.start_ns = if skipped.calls == 0 { now } else { skipped.start_ns };
                (skipped.calls, skipped.end_ns) = (skipped.calls + 1, now + host_ns);
                skipped.host_ns += host_ns;
                skipped.max_host_ns = skipped.max_host_ns.max(host_ns);
            }
            now += host_ns;
        }
        if tells && skipped.calls > 0 {
            sums.add(Event::Skipped(&skipped));
        }
        if !self.syncs {
            let host_ns = free.saturating_sub(now);
            let sync = CallEvent {
                path: "sync".into(),
                start_ns: now,
                host_ns,
                total_ns: host_ns,
                ..Default::default()
            };
            sums.add(Event::Call(&sync));
        }
        sums
    }

    fn estimate_and_truth(self, seed: u64) -> [Report; 2] {
        [self, Self { one_in: 1, ..self }].map(|program| program.run(seed, true).report())
    }
}

#[track_caller]
fn assert_holds(range: Option<[u64; 2]>, figures: [Option<u64>; 2], report: &Report) {
    let [low, high] = range.unwrap();
    for figure in figures.map(Option::unwrap) {
        assert!((low..=high).contains(&figure), "{figure} is not in {low}..={high}:\n{report}");
    }
}

#[test]
fn every_range_holds_the_truth_and_the_outermost_figures_are_exact() {
    let programs = [STEADY, RARELY_LONG].into_iter().flat_map(|program| {
        let sizes = [(10, 8), (10, 64), (600, 2), (2000, 8), (2000, 64), (2000, 1000)];
        sizes.map(|(calls, one_in)| Program { calls, one_in, ..program })
    });
    let programs = programs.flat_map(|program| {
        let hosts = [(5 * US, true), (5 * US, false), (20_000 * US, true), (200 * US, false)];
        hosts.map(|(host, syncs)| Program { host, syncs, ..program })
    });
    for (program, seed) in programs.flat_map(|program| [program; 4]).zip(0..) {
        let [found, truth] = program.estimate_and_truth(seed);
        assert_eq!(found.wall_ns, truth.wall_ns);
        assert_holds(found.gpu_range_ns, [found.gpu_ns, truth.gpu_ns], &found);
        let busy = [&found, &truth].map(|report| Some(report.devices[0].busy_ns));
        assert_holds(found.devices[0].busy_range_ns, busy, &found);
        let request = [&found, &truth].map(|report| report.function("request").unwrap());
        assert_eq!((request[0].calls, request[0].host_ns), (request[1].calls, request[1].host_ns));
        for row in found.functions.iter().filter(|row| row.gpu_ns.is_some()) {
            assert_holds(
                row.gpu_range_ns,
                [row.gpu_ns, truth.function(&row.id).unwrap().gpu_ns],
                &found,
            );
            assert!([row.wait_ns, row.host_ns, row.total_ns, found.wall_ns].is_sorted(), "{found}");
        }
        for op in found.operations.iter().flatten() {
            let whole = truth.function(&op.function).unwrap().gpu_ns;
            assert_holds(op.gpu_range_ns, [Some(op.gpu_ns), whole], &found);
        }
    }
}

#[test]
fn a_steady_program_has_a_close_estimate_and_a_narrow_range() {
    for syncs in [true, false] {
        let [found, truth] = Program { calls: 8000, syncs, ..STEADY }.estimate_and_truth(1);
        let (truth, [low, high]) = (truth.gpu_ns.unwrap(), found.gpu_range_ns.unwrap());
        assert!(
            found.gpu_ns.unwrap().abs_diff(truth) < truth / 100 && high - low < truth / 20,
            "{found}"
        );
    }
}

#[test]
fn a_long_call_that_was_drawn_is_not_scaled_past_the_time_that_there_was() {
    for (seed, syncs) in (0..40).zip([true, false].into_iter().cycle()) {
        let [found, truth] = Program { one_in: 64, syncs, ..RARELY_LONG }.estimate_and_truth(seed);
        assert!(found.gpu_ns.unwrap() < truth.gpu_ns.unwrap() * 3 / 2, "{found}");
    }
}

#[test]
fn without_word_of_the_other_calls_the_wall_time_is_a_lower_bound_and_there_is_no_range() {
    let report = Program { calls: 9, ..STEADY }.run(3, false).report();
    let request = report.function("request").unwrap();
    assert_eq!((request.calls, report.skipped, report.gpu_range_ns), (9, None, None));
    assert!(request.total_ns >= request.host_ns && request.host_ns > report.wall_ns, "{report}");
    let table = report.to_string();
    assert!(table.starts_with("gputime: ≥") && !table.contains("of that time"), "{table}");
}

#[test]
fn an_interval_does_not_take_over_the_calls_and_the_time_of_earlier_ones() {
    let earlier = STEADY.run(1, false);
    let (mut next, end_ns) = (earlier.next(), 1_000_000_000 + earlier.report().wall_ns);
    let call =
        CallEvent { path: "request".into(), start_ns: end_ns, weight: 8, ..Default::default() };
    let late = SkippedEvent {
        path: "request".into(),
        calls: 20,
        start_ns: 1,
        end_ns: end_ns + 50,
        sample: 8,
        ..Default::default()
    };
    next.add(Event::Call(&call));
    next.add(Event::Skipped(&late));
    let report = next.report();
    assert_eq!((report.wall_ns, report.functions[0].calls), (50, 8));
}
