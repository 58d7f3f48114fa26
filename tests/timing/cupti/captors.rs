//! The nodes of a replay go to the calls that captured them.

use std::sync::Arc;
use std::time::Duration;

use cudarc::driver::CudaStream;
use gputime::{Report, gpu_timed};
use gputime_testkit::{Executable, Graph};

use super::spans::Model;
use super::{CUPTI, LATE, SIMULATED, SPLIT, attach};
use crate::common::*;

struct Rig {
    gpu: Turn,
    stream: Arc<CudaStream>,
}

#[gpu_timed]
impl Rig {
    #[gpu_timed(skip)]
    fn new() -> Self {
        let gpu = gpu();
        let stream = gpu.context.new_stream().unwrap();
        unsafe { gpu.context.disable_event_tracking() };
        Self { gpu, stream }
    }

    fn attn(&self) {
        spin_untimed(&self.gpu, &self.stream, 3 * MS);
    }

    #[gpu_timed(flops = 7)]
    fn mlp(&self) {
        spin_untimed(&self.gpu, &self.stream, 2 * MS);
    }

    #[gpu_timed(fields(layer = layer))]
    fn block(&self, layer: u32) {
        self.attn();
        self.mlp();
    }

    fn replay(&self, graph: &Executable) {
        graph.launch(&self.stream);
    }

    #[gpu_timed(skip)]
    fn capture(&self, work: impl FnOnce(&Self)) -> Graph {
        Graph::capture(&self.stream, || work(self))
    }
}

fn split(test: impl FnOnce(&Rig)) {
    own_process(&[CUPTI, SPLIT, ("GPUTIME_GROUP_BY", "layer")], || {
        let rig = Rig::new();
        attach();
        test(&rig);
    });
}

/// The owners of the kernels that `work` runs. Self times add up, whoever they are.
fn owners(work: impl FnOnce()) -> Vec<String> {
    let timing = Timing::new();
    timing.run(work);
    assert_adds_up(&timing.report());
    timing.events.owners()
}

fn assert_adds_up(report: &Report) {
    assert_eq!((report.lost, report.pending), (0, 0), "{report}");
    let own: u64 = report.paths.iter().filter_map(|row| row.gpu_self_ns).sum();
    let roots = report.paths.iter().filter(|row| row.path.len() <= 1).filter_map(|row| row.gpu_ns);
    assert_eq!([own, roots.sum()].map(Some), [report.gpu_ns; 2], "{report}");
}

#[test]
fn a_replay_has_the_tree_of_its_capture() {
    split(|rig| {
        let mut buffer = rig.stream.alloc_zeros::<u8>(16).unwrap();
        let graph = Timing::new().run(|| {
            rig.capture(|rig| {
                (0..2).for_each(|layer| rig.block(layer));
                gputime::region!("clear", rig.stream, || rig
                    .stream
                    .memset_zeros(&mut buffer)
                    .unwrap());
                spin_untimed(&rig.gpu, &rig.stream, MS);
            })
        });
        let graph = graph.instantiate();
        undisturbed(|| {
            let report = report_of(|| (0..5).for_each(|_| rig.replay(&graph)));
            assert_adds_up(&report);
            let blocks = ["replay/block 10", "replay/block/attn 10", "replay/block/mlp 10"];
            assert_eq!(tree(&report), [&["replay 5"], &blocks[..], &["replay/clear 5"]].concat());
            for (name, ms) in [("replay", 55), ("block", 50), ("attn", 30), ("mlp", 20)] {
                assert_measured(row(&report, name), ms * MS);
            }
            assert_near(row(&report, "replay").gpu_self_ns, 5 * MS);
            assert_eq!((row(&report, "block").host_ns, report.unowned), (0, 5));
            let layers = report.groups.iter().filter(|row| row.name == "attn");
            assert_eq!(layers.map(|row| row.calls).collect::<Vec<_>>(), [5, 5]);
        });
    });
}

#[test]
fn so_it_has_with_spans_and_a_function_that_captures_and_then_replays() {
    #[gpu_timed]
    fn decode(rig: &Rig, model: &Model, graph: &mut Option<Executable>) {
        let capture = || rig.capture(|rig| model.forward(&rig.gpu, &rig.stream)).instantiate();
        graph.get_or_insert_with(capture).launch(&rig.stream);
    }
    own_process(&[LATE[0], SPLIT, ("GPUTIME_SPANS", "model")], || {
        let rig = Rig::new();
        let found = owners(|| {
            let (model, mut graph) = (Model::load(), None);
            (0..3).for_each(|_| decode(&rig, &model, &mut graph));
        });
        assert_eq!(found, ["decode/block/attn", "decode/block/mlp", "decode/block"].repeat(3));
    });
}

#[test]
fn a_replay_outside_any_call_has_it_too() {
    split(|rig| {
        let found = owners(|| rig.capture(|rig| rig.block(0)).instantiate().launch(&rig.stream));
        assert_eq!(found, ["block/attn", "block/mlp"]);
    });
}

#[test]
fn a_rate_counts_the_replays_and_not_the_capture() {
    split(|rig| {
        let report = report_of(|| rig.replay(&rig.capture(Rig::mlp).instantiate()));
        assert_eq!((row(&report, "mlp").calls, row(&report, "mlp").flops), (2, Some(7)));
    });
}

#[test]
fn a_clone_keeps_the_captors_of_a_graph_that_is_gone() {
    split(|rig| {
        let found = owners(|| {
            let clone = rig.capture(|rig| rig.block(0)).clone();
            // The collector forgets the original's nodes.
            sleep(400 * MS);
            rig.replay(&clone.instantiate());
        });
        assert_eq!(found, ["replay/block/attn", "replay/block/mlp"]);
    });
}

#[test]
fn the_nodes_of_child_graphs_stay_with_the_call_that_replays_and_the_report_says_so() {
    split(|rig| {
        let report = report_of(|| {
            let [attn, mlp] = [Rig::attn, Rig::mlp].map(|part| rig.capture(part));
            rig.replay(&Graph::parent_of(&[&mlp, &Graph::parent_of(&[&attn])]).instantiate());
            rig.replay(&attn.instantiate());
        });
        assert_eq!(tree(&report), ["attn 1", "mlp 1", "replay 2", "replay/attn 1"]);
        assert_not_short(row(&report, "replay").gpu_self_ns, 5 * MS);
        assert_eq!(report.unowned, 2);
        assert!(report.to_string().contains("keep 2 operations with no known captor"), "{report}");
    });
}

#[test]
fn after_an_update_the_old_captors_get_nothing() {
    split(|rig| {
        let found = owners(|| {
            let [attn, mlp] = [Rig::attn, Rig::mlp].map(|part| rig.capture(part));
            let (mut updated, untouched) = (attn.instantiate(), attn.instantiate());
            rig.replay(&updated);
            updated.update(&mlp);
            rig.replay(&updated);
            rig.replay(&untouched);
        });
        assert_eq!(found, ["replay/attn", "replay", "replay/attn"]);
    });
}

#[test]
fn a_graph_keeps_its_captors_at_the_address_of_one_that_is_still_being_destroyed() {
    own_process(&[SIMULATED, &[SPLIT]].concat(), || {
        let rig = Rig::new();
        let found = owners(|| {
            let [attn, mlp] = [Rig::attn, Rig::mlp].map(|part| rig.capture(part));
            let old = attn.instantiate();
            sim::stall_after_destroying_graph(Duration::from_millis(200));
            let destroying = std::thread::spawn(|| drop(old));
            eventually(|| sim::calls("cuGraphExecDestroy") > 0);
            let new = mlp.instantiate();
            destroying.join().unwrap();
            rig.replay(&new);
        });
        assert_eq!(found, ["replay/mlp"]);
    });
}

#[test]
fn a_graph_that_is_older_than_the_engine_stays_with_the_call_that_replays() {
    own_process(&[LATE[0], SPLIT], || {
        let rig = Rig::new();
        let old = rig.capture(|rig| rig.block(0));
        let early = old.instantiate();
        attach();
        let found = owners(|| {
            rig.replay(&rig.capture(Rig::mlp).instantiate());
            rig.replay(&early);
            rig.replay(&old.instantiate());
        });
        assert_eq!(found, ["replay/mlp", "replay", "replay", "replay", "replay"]);
    });
}

#[test]
fn so_does_one_whose_capture_the_sample_leaves_out() {
    own_process(&[CUPTI, SPLIT, ("GPUTIME_SAMPLE", "4")], || {
        let (rig, timing) = (Rig::new(), Timing::new());
        timing.run(|| {
            let graphs: Vec<_> = (0..40).map(|_| rig.capture(Rig::mlp)).collect();
            let _all = gputime::region!("replay", rig.stream);
            graphs.iter().for_each(|graph| graph.instantiate().launch(&rig.stream));
        });
        timing.report();
        let is_capture = |call: &&Fields| call.number("parent_id").is_none();
        let followed = timing.events.calls("mlp").iter().filter(is_capture).count();
        let mut found = timing.events.owners();
        found.sort();
        assert!((1..40).contains(&followed));
        assert_eq!(found, [vec!["replay"; 40 - followed], vec!["replay/mlp"; followed]].concat());
    });
}

#[gpu_timed]
fn many(rig: &Rig) {
    (0..1000).for_each(|_| spin_untimed(&rig.gpu, &rig.stream, 0));
}

#[test]
fn what_is_known_of_nodes_goes_with_their_graphs() {
    let child = own_process(&[SIMULATED, &[SPLIT]].concat(), || {
        let rig = Rig::new();
        let found = owners(|| {
            let graph = rig.capture(many);
            let once = || drop(Graph::parent_of(&[&graph.clone()]).instantiate());
            // Each sort of copy has more nodes in all than the cap.
            (0..210).for_each(|_| once());
            rig.replay(&rig.capture(Rig::mlp).instantiate());
        });
        assert_eq!(found, ["replay/mlp"]);
    });
    assert!(child.is_none_or(|child| child.stderr.is_empty()));
}

#[test]
fn past_the_cap_on_nodes_it_says_so_and_the_call_that_replays_has_the_time() {
    let child = own_process(&[SIMULATED, &[SPLIT]].concat(), || {
        let rig = Rig::new();
        let found = owners(|| {
            let (early, graph) = (rig.capture(Rig::attn).instantiate(), rig.capture(many));
            let _kept = vec![graph; 201];
            rig.replay(&early);
            rig.replay(&rig.capture(Rig::mlp).instantiate());
        });
        assert_eq!(found, ["replay/attn", "replay"]);
    });
    assert!(child.is_none_or(|child| child.stderr.matches("over 200000 nodes").count() == 1));
}
