//! Replays of graphs, traced whole or by node.

use std::time::Duration;

use gputime::Report;
use gputime::report::{Loss, OpKind, Quality};
use gputime_testkit::{Control, Graph};

use super::{CUPTI, LATE, SIMULATED, SPLIT, attach};
use crate::capture::{begin, end};
use crate::common::*;

/// Makes a graph of a fill and two kernels, calls `then`, and replays that graph and a later one.
fn replayed(then: impl FnOnce()) -> Vec<(OpKind, u64)> {
    let gpu = gpu();
    let stream = gpu.context.new_stream().unwrap();
    unsafe { gpu.context.disable_event_tracking() };
    let mut buffer = stream.alloc_zeros::<u8>(16).unwrap();
    let mut capture = || {
        begin(&stream);
        spin_untimed(&gpu, &stream, MS);
        stream.memset_zeros(&mut buffer).unwrap();
        spin_untimed(&gpu, &stream, 2 * MS);
        end(&stream)
    };
    let early = capture();
    then();
    let graphs = [early, capture()];
    let mut counts = Vec::new();
    undisturbed(|| {
        let report = report_of(|| {
            let _region = gputime::region!("replays", stream);
            (0..10).for_each(|replay| graphs[replay % 2].launch().unwrap());
            stream.synchronize().unwrap();
        });
        assert_eq!((report.engine.as_str(), report.lost), ("cupti", 0));
        assert_measured(row(&report, "replays"), 30 * MS);
        counts = report.operations.unwrap().iter().map(|op| (op.kind, op.count)).collect();
    });
    counts
}

#[test]
fn a_replay_is_one_operation() {
    own_process(&[CUPTI], || {
        attach();
        assert_eq!(replayed(|| ()), [(OpKind::Graph, 10)]);
    });
}

#[test]
fn a_graph_that_is_older_than_the_engine_is_one_operation_too() {
    own_process(LATE, || assert_eq!(replayed(attach), [(OpKind::Graph, 10)]));
}

#[test]
fn a_replay_is_split_on_request() {
    own_process(&[CUPTI, ("GPUTIME_SPLIT_GRAPHS", "on")], || {
        attach();
        assert_eq!(replayed(|| ()), [(OpKind::Kernel, 20), (OpKind::Memset, 10)]);
    });
}

/// Makes a graph with a loop of ten laps of 1 ms, and another with 1 ms before that; calls `then`;
/// and replays each three times, the two queued together.
fn looped(then: impl FnOnce()) -> Report {
    let gpu = gpu();
    let (stream, control) = (gpu.context.new_stream().unwrap(), Control::new(&gpu.context));
    let [bare, led] = [None, Some(MS)].map(|lead| control.ten_laps(lead, MS).instantiate());
    then();
    report_of(|| {
        for _ in 0..3 {
            gputime::region!("bare", stream, || bare.launch(&stream));
            gputime::region!("led", stream, || led.launch(&stream));
            stream.synchronize().unwrap();
            // CUPTI loses the laps of an old graph that is replayed again before they are read.
            assert!(gputime::flush(LONG).complete);
        }
    })
}

#[test]
fn a_loop_in_a_graph_that_is_traced_whole_has_its_time() {
    own_process(&[CUPTI], || {
        attach();
        undisturbed(|| {
            let report = looped(|| ());
            for (name, truth) in [("bare", 30 * MS), ("led", 33 * MS)] {
                assert_not_short(row(&report, name).gpu_ns, truth);
                assert_within(row(&report, name).gpu_ns, truth, truth / 50);
            }
        });
    });
}

fn loops_are_bounds() {
    let report = looped(attach);
    for (row, each) in [(row(&report, "bare"), 10 * MS), (row(&report, "led"), 11 * MS)] {
        // A real CUPTI gives some such replays no usable record.
        match row.lost {
            0 => assert_bound(row, 3 * each),
            _ if gpu().is_simulated() => panic!("{report}"),
            lost => assert_not_short(row.gpu_ns.unwrap_or(0), (3 - lost) * each),
        }
    }
}

#[test]
fn replays_of_an_old_loop_that_are_queued_together_are_never_short() {
    own_process(LATE, || {
        let gpu = gpu();
        let stream = gpu.context.new_stream().unwrap();
        let graph = Control::new(&gpu.context).ten_laps(None, MS).instantiate();
        attach();
        let report = report_of(|| {
            let _region = gputime::region!("queued", stream);
            (0..5).for_each(|_| graph.launch(&stream));
        });
        let row = row(&report, "queued");
        if row.lost < 5 {
            assert_not_short(row.gpu_ns, (5 - row.lost) * 10 * MS);
        }
        if gpu.is_simulated() {
            // No replay is charged with the time that it waited behind the one before.
            assert!(row.lost == 0 && row.gpu_ns.unwrap() <= row.total_ns, "{report}");
        }
    });
}

#[test]
fn a_loop_that_is_older_than_the_engine_is_a_bound() {
    own_process(LATE, loops_are_bounds);
}

#[test]
fn and_it_is_not_split() {
    own_process(&[LATE, &[SPLIT]].concat(), loops_are_bounds);
}

fn loops_are_lost(variables: &[(&str, &str)]) {
    let child = own_process(variables, || {
        let _in_use = Gpu::new().unwrap();
        attach();
        let report = looped(|| ());
        assert_eq!((report.gpu_ns, report.losses.get(&Loss::NoRecord)), (None, Some(&6)));
        assert!(report.idle.is_empty(), "{report}");
    });
    assert!(child.is_none_or(|child| child.stderr.matches("conditional node").count() == 1));
}

#[test]
fn a_newer_loop_is_a_counted_loss_when_the_engine_came_late() {
    loops_are_lost(LATE);
}

#[test]
fn so_it_is_when_replays_are_split() {
    loops_are_lost(&[CUPTI, SPLIT]);
}

#[test]
fn a_plain_graph_at_the_address_of_a_destroyed_loop_is_timed() {
    own_process(&[SIMULATED, &[SPLIT]].concat(), || {
        attach();
        let gpu = gpu();
        let stream = gpu.context.new_stream().unwrap();
        drop(Control::new(&gpu.context).ten_laps(None, MS).instantiate());
        let plain = Graph::capture(&stream, || spin_untimed(&gpu, &stream, MS)).instantiate();
        let report = report_of(|| gputime::region!("plain", stream, || plain.launch(&stream)));
        assert_eq!((report.gpu_ns, report.lost), (Some(MS), 0));
    });
}

#[test]
fn a_replay_whose_launch_outlasts_its_start_is_a_bound() {
    own_process(SIMULATED, || {
        attach();
        let gpu = gpu();
        let stream = gpu.context.new_stream().unwrap();
        begin(&stream);
        spin_untimed(&gpu, &stream, 3 * MS);
        let graph = end(&stream);
        let report = report_of(|| {
            sim::stall_after_launch(Duration::from_millis(1), 1);
            gputime::region!("starved", stream, || graph.launch().unwrap());
            spin_untimed(&gpu, &stream, 500 * MS);
            sim::stall_after_launch(Duration::from_millis(1), 1);
            gputime::region!("queued", stream, || graph.launch().unwrap());
        });
        assert_bound(row(&report, "starved"), 3 * MS);
        assert_measured(row(&report, "queued"), 3 * MS);
    });
}

/// Ten replays of 600 kernels and allocations. Untraced, each node takes under 2 µs.
fn long_replays() -> gputime::Report {
    let gpu = gpu();
    let stream = gpu.context.new_stream().unwrap();
    unsafe { gpu.context.disable_event_tracking() };
    begin(&stream);
    for _ in 0..600 {
        let _scratch = unsafe { stream.alloc::<u8>(4096) }.unwrap();
        spin_untimed(&gpu, &stream, US);
    }
    let graph = end(&stream);
    report_of(|| {
        for _ in 0..10 {
            gputime::region!("step", stream, || graph.launch().unwrap());
            stream.synchronize().unwrap();
        }
    })
}

#[test]
#[ignore = "needs a GPU and CUPTI"]
fn a_replay_of_many_kernels_and_allocations_is_not_starved() {
    own_process(&[CUPTI], || {
        attach();
        let report = long_replays();
        assert_eq!(row(&report, "step").quality, Some(Quality::Measured), "{report}");
        assert_within(report.gpu_ns, 6000 * 1500, 6000 * 500);
    });
}

#[test]
#[ignore = "needs a GPU and CUPTI"]
fn where_records_of_peer_copies_starve_it_it_is_a_bound() {
    own_process(&[CUPTI], || {
        attach();
        drop(Gpu::second_context().unwrap());
        let report = long_replays();
        let is_bound = row(&report, "step").quality == Some(Quality::Bound);
        assert!(is_bound || report.gpu_ns < Some(6000 * 2 * US), "{report}");
    });
}

#[test]
fn a_replay_whose_record_names_no_device_is_on_that_of_its_context() {
    own_process(SIMULATED, || {
        sim::hide_graph_device();
        attach();
        let gpu = Gpu::in_context(cudarc::driver::CudaContext::new(1).unwrap()).unwrap();
        let stream = gpu.context.new_stream().unwrap();
        begin(&stream);
        spin_untimed(&gpu, &stream, MS);
        let graph = end(&stream);
        let report = report_of(|| gputime::region!("replay", stream, || graph.launch().unwrap()));
        let devices: Vec<_> = report.devices.iter().map(|gpu| (gpu.index, gpu.gpu_ns)).collect();
        assert_eq!(devices, [(1, MS)]);
    });
}
