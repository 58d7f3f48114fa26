//! Idle time, from made-up events whose right answer is known.

use super::*;
use crate::layer::Aggregator;
use crate::model::schema::{Event, OpKind};

/// A time since the epoch, so that a gap that is wrongly taken from zero shows.
const T: u64 = 1_700_000_000_000_000_000;

fn op(start: u64, end: u64) -> OpEvent {
    OpEvent {
        kind: Some(OpKind::Kernel),
        gpu_ns: end - start,
        start_ns: T + start,
        end_ns: T + end,
        thread: 1,
        engine: "cupti".into(),
        ..OpEvent::default()
    }
}

fn call(path: &'static str, start: u64, end: u64) -> CallEvent {
    CallEvent {
        path: path.into(),
        start_ns: T + start,
        host_ns: end - start,
        total_ns: end - start,
        thread: 1,
        engine: "cupti".into(),
        ..CallEvent::default()
    }
}

fn sums(ops: &[OpEvent], calls: &[CallEvent]) -> Aggregator {
    let mut sums = Aggregator::default();
    ops.iter().for_each(|op| sums.add(Event::Op(op)));
    calls.iter().for_each(|call| sums.add(Event::Call(call)));
    sums
}

#[track_caller]
fn assert_idle(sums: &Aggregator, expected: &[(&str, u64)]) {
    let idle = sums.report().idle;
    let found: Vec<_> = idle.iter().map(|idle| (idle.function.as_str(), idle.idle_ns)).collect();
    assert_eq!(found, expected);
}

#[test]
fn a_gap_is_split_among_the_innermost_functions() {
    let calls = [call("step;load", 120, 420), call("step", 0, 500), call("save", 650, 700)];
    let sums = sums(&[op(450, 600), op(10, 100), op(50, 90)], &calls);
    assert_idle(&sums, &[("load", 300), ("step", 60), ("(untimed)", 50), ("save", 50)]);
    let report = sums.report();
    assert_eq!(report.wall_ns - report.devices[0].busy_ns, 460);
    let table = report.to_string();
    assert!(table.contains("GPU idle while in") && table.contains("300 ns"), "{table}");
}

#[test]
fn a_late_operation_fills_what_looked_like_a_gap() {
    let mut sums = sums(&[op(0, 100), op(900, 1000)], &[call("load", 100, 900)]);
    assert_idle(&sums, &[("load", 800)]);
    sums.add(Event::Op(&op(200, 900)));
    assert_idle(&sums, &[("load", 100)]);
}

#[test]
fn only_a_thread_that_feeds_the_device_is_charged() {
    let bystander = CallEvent { thread: 2, ..call("log", 0, 300) };
    let sums = sums(&[op(0, 100), op(200, 300)], &[bystander, call("feed", 0, 200)]);
    assert_idle(&sums, &[("feed", 100)]);
}

#[test]
fn a_call_is_charged_for_the_threads_that_work_for_it() {
    let by_worker = OpEvent { thread: 2, call_id: Some(7), ..op(200, 300) };
    let sums = sums(&[op(0, 100), by_worker], &[CallEvent { id: 7, ..call("fan_out", 0, 300) }]);
    assert_idle(&sums, &[("fan_out", 100)]);
}

#[test]
fn each_device_has_its_own_gaps() {
    let sums = sums(&[op(0, 100), OpEvent { device: 1, ..op(70, 100) }], &[call("f", 0, 100)]);
    assert_idle(&sums, &[("f", 70)]);
}

#[test]
fn a_quiet_device_does_not_blur_the_gaps_of_a_busy_one() {
    const STEPS: u64 = 10_000;
    let mut ops: Vec<_> = (0..STEPS).map(|step| op(step * 100 + 30, step * 100 + 100)).collect();
    ops.push(OpEvent { device: 1, ..op(STEPS * 100 - 10, STEPS * 100) });
    let calls: Vec<_> = (0..STEPS).map(|step| call("load", step * 100, step * 100 + 20)).collect();
    assert_idle(&sums(&ops, &calls), &[("(untimed)", 90 * STEPS - 10), ("load", 40 * STEPS)]);
}

#[test]
fn nothing_is_idle_where_work_may_be_unseen() {
    let timed = |op| OpEvent { engine: "events".into(), ..op };
    let outer = CallEvent { engine: "events".into(), ..call("f", 0, 300) };
    let events = sums(&[timed(op(0, 100)), timed(op(200, 300))], &[outer]);
    assert_idle(&events, &[]);
    assert!(!events.report().to_string().contains("idle"));
    let sampled = CallEvent { weight: 8, ..call("f", 0, 300) };
    assert_idle(&sums(&[op(0, 100), op(200, 300)], &[sampled]), &[]);
    assert_idle(&sums(&[], &[call("f", 0, 300)]), &[]);
}

#[test]
fn an_interval_does_not_take_earlier_work_for_idleness() {
    let mut later = sums(&[op(0, 1000)], &[]).next();
    later.add(Event::Op(&op(1100, 1200)));
    later.add(Event::Call(&call("main", 0, 1200)));
    assert_idle(&later, &[("main", 100)]);
}

#[test]
fn a_long_outer_call_gets_its_share_of_shuffled_batches() {
    const STEPS: u64 = 100_000;
    let mut sums = Aggregator::default();
    sums.add(Event::Op(&op(0, 10)));
    let mut random = fastrand::Rng::with_seed(1);
    for batch in (1..=STEPS).collect::<Vec<_>>().chunks_mut(5000) {
        for at in batch.iter().map(|step| step * 100) {
            sums.add(Event::Call(&call("main;load", at + 10, at + 40)));
        }
        random.shuffle(batch);
        batch.iter().for_each(|step| sums.add(Event::Op(&op(step * 100 + 60, step * 100 + 100))));
        for at in batch.iter().map(|step| step * 100) {
            sums.add(Event::Call(&call("main;launch", at + 50, at + 70)));
        }
    }
    sums.add(Event::Call(&call("main", 100, STEPS * 100 + 100)));
    let expected = [("load", 30 * STEPS), ("main", 20 * STEPS), ("launch", 10 * STEPS)];
    assert_idle(&sums, &[&expected[..], &[("(untimed)", 90)]].concat());
}

#[test]
fn memory_is_bounded_when_threads_come_and_go_and_calls_never_end() {
    let mut sums = IdleSums::default();
    for n in 0..150_000 {
        sums.add_op(&OpEvent { thread: n / 100, call_id: Some(n), ..op(n * 10, n * 10 + 4) }, T);
    }
    assert!(sums.waiting_ops() <= WINDOW && sums.gaps.len() <= MOST_FEEDS);
    assert!(sums.workers.len() <= MOST_OPEN_CALLS);
    assert_eq!(sums.charges((T, T + 1_500_000), [])[&None], 900_000);
}

#[test]
#[cfg_attr(windows, ignore = "Windows counts CPU time in ticks that are too long")]
fn the_work_grows_in_step_with_the_number_of_threads() {
    let cost = |threads: u64| {
        let one = |thread| OpEvent { thread, ..op(10 * thread, 10 * thread + 4) };
        let sums = sums(&Vec::from_iter((0..threads).map(one)), &[]);
        let began = crate::sys::thread_cpu_time();
        assert_idle(&sums, &[("(untimed)", 6 * (threads - 1))]);
        crate::sys::thread_cpu_time() - began
    };
    // Sixteen times the threads would cost 256 times as much, were it quadratic.
    let (few, many) = (cost(1000), cost(16_000));
    assert!(many < 80 * few, "{few} ns, and then {many} ns");
}
