//! The program's own spans, as calls.

use gputime::gpu_timed;
use tracing::{Instrument, Span, field, instrument, trace_span};

use super::LATE;
use crate::common::*;
use crate::visits::elsewhere;

const SPANS: (&str, &str) = ("GPUTIME_SPANS", "model");
const CHOSEN: &[(&str, &str)] = &[LATE[0], SPANS];

/// As in candle, its spans are made once, and it has no attribute.
pub struct Model([Span; 3]);

impl Model {
    pub fn load() -> Self {
        Self([
            trace_span!(target: "model::llama", "block"),
            trace_span!(target: "model::llama", "attn"),
            trace_span!(target: "model::llama", "mlp"),
        ])
    }

    pub fn forward(&self, gpu: &Gpu, stream: &cudarc::driver::CudaStream) {
        let [block, attn, mlp] = &self.0;
        let _block = block.enter();
        attn.in_scope(|| spin_untimed(gpu, stream, 3 * MS));
        mlp.in_scope(|| spin_untimed(gpu, stream, 2 * MS));
        trace_span!(target: "other", "not_chosen").in_scope(|| spin_untimed(gpu, stream, MS));
    }
}

#[gpu_timed]
fn decode(work: impl FnOnce()) {
    work();
}

#[test]
fn each_entry_of_a_span_that_was_made_once_is_a_call() {
    let child = own_process(CHOSEN, || {
        let gpu = gpu();
        undisturbed(|| {
            let report = report_of(|| {
                let model = Model::load();
                (0..5)
                    .for_each(|_| decode(|| (0..2).for_each(|_| model.forward(&gpu, &gpu.stream))));
            });
            let blocks = ["decode/block 10", "decode/block/attn 10", "decode/block/mlp 10"];
            assert_eq!(tree(&report), [&["decode 5"], &blocks[..]].concat());
            assert_eq!((&*report.engine, &report.unmatched_spans), ("cupti", &None));
            assert_eq!(row(&report, "attn").id, "model::llama::attn");
            for (name, ms) in [("decode", 60), ("block", 60), ("attn", 30), ("mlp", 20)] {
                assert_measured(row(&report, name), ms * MS);
            }
            assert_near(row(&report, "block").gpu_self_ns, 10 * MS);
        });
    });
    assert!(child.is_none_or(|child| child.stderr.is_empty()));
}

#[test]
fn init_and_the_variable_are_all_that_it_takes() {
    let child = own_process(CHOSEN, || {
        let (gpu, _report) = (gpu(), gputime::init());
        Model::load().forward(&gpu, &gpu.stream);
    });
    if let Some(Finished { stderr, .. }) = child {
        assert!(stderr.contains("\nblock ") && stderr.contains("\n├ attn "), "{stderr}");
    }
}

#[test]
fn the_builder_takes_a_level_too() {
    own_process(LATE, || {
        let gpu = gpu();
        gputime::builder().spans("model=info, other").apply();
        let report = report_of(|| Model::load().forward(&gpu, &gpu.stream));
        assert_eq!(tree(&report), ["not_chosen 1"]);
    });
}

#[test]
fn one_span_may_be_entered_again_and_by_several_threads() {
    own_process(CHOSEN, || {
        let (gpu, timing) = (gpu(), Timing::new());
        let launch = || spin_untimed(&gpu, &gpu.stream, MS);
        timing.run(|| {
            let span = trace_span!(target: "model", "layer");
            let _outer = span.enter();
            span.in_scope(launch);
            elsewhere(|| span.in_scope(launch));
            launch();
        });
        assert_eq!(tree(&timing.report()), ["layer 3"]);
        let calls = timing.events.calls("layer");
        assert!(calls.iter().all(|call| call.number("ops") == Some(1)), "{calls:?}");
    });
}

#[test]
fn guards_may_be_dropped_in_any_order() {
    own_process(CHOSEN, || {
        let (gpu, timing) = (gpu(), Timing::new());
        let launch = || spin_untimed(&gpu, &gpu.stream, MS);
        timing.run(|| {
            let first = trace_span!(target: "model", "first").entered();
            let mut second = None;
            decode(|| second = Some(trace_span!(target: "model", "second").entered()));
            drop(first);
            launch();
            drop(second);
            launch();
            decode(launch);
        });
        let report = timing.report();
        assert_eq!(timing.events.owners(), ["first/decode/second", "decode"]);
        assert_not_short(row(&report, "first").gpu_ns, MS);
        assert_eq!((report.pending, report.lost), (0, 0));
    });
}

#[test]
fn instrumented_tasks_that_take_turns_each_get_their_own_work() {
    #[instrument(target = "model", skip_all)]
    fn project(gpu: &Gpu) {
        spin_untimed(gpu, &gpu.stream, MS);
    }
    #[instrument(target = "model", skip_all)]
    async fn first(gpu: &Gpu) {
        project(gpu);
        tokio::task::yield_now().await;
        project(gpu);
    }
    #[instrument(target = "model", skip_all)]
    async fn second(gpu: &Gpu) {
        spin_untimed(gpu, &gpu.stream, MS);
        tokio::task::yield_now().await;
        spin_untimed(gpu, &gpu.stream, MS);
    }
    #[gpu_timed]
    async fn serve(gpu: &Gpu) {
        tokio::join!(biased; first(gpu), second(gpu));
    }
    own_process(CHOSEN, || {
        let (gpu, timing) = (gpu(), Timing::new());
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        timing.run(|| runtime.block_on(serve(&gpu)));
        assert_eq!(row(&timing.report(), "serve").calls, 1);
        assert_eq!(timing.events.owners(), ["serve/first/project", "serve/second"].repeat(2));
    });
}

#[instrument(skip_all)]
#[gpu_timed]
fn above(gpu: &Gpu) {
    below(gpu);
}

#[gpu_timed]
#[instrument(skip_all)]
fn below(gpu: &Gpu) {
    spin_untimed(gpu, &gpu.stream, MS);
}

#[test]
fn a_function_with_both_attributes_is_one_row_in_either_order() {
    own_process(&[LATE[0], ("GPUTIME_SPANS", "trace")], || {
        let gpu = gpu();
        let report = report_of(|| (0..3).for_each(|_| decode(|| above(&gpu))));
        assert_eq!(tree(&report), ["decode 3", "decode/above 3", "decode/above/below 3"]);
    });
}

#[test]
fn a_field_of_a_span_groups_it_and_its_callees() {
    own_process(&[LATE[0], SPANS, ("GPUTIME_GROUP_BY", "layer")], || {
        let gpu = gpu();
        let report = report_of(|| {
            let launch = || spin(&gpu, &gpu.stream, US);
            let spans = [0, 1].map(|layer| trace_span!(target: "model", "block", layer, other = 7));
            [0, 1, 1].into_iter().for_each(|layer: usize| spans[layer].in_scope(launch));
            let late = trace_span!(target: "model", "block", layer = field::Empty);
            let _inside = late.enter();
            late.record("layer", "last");
            launch();
        });
        for name in ["block", "spin"] {
            let rows = report.groups.iter().filter(|row| row.name == name);
            let mut groups: Vec<_> = rows.map(|row| (row.group.as_deref(), row.calls)).collect();
            groups.sort();
            assert_eq!(groups, [(Some("0"), 1), (Some("1"), 2), (Some("last"), 1)], "{report}");
        }
    });
}

#[test]
fn a_sample_takes_whole_trees_of_spans() {
    own_process(&[LATE[0], SPANS, ("GPUTIME_SAMPLE", "4")], || {
        let (gpu, timing) = (gpu(), Timing::new());
        timing.run(|| {
            let [outer, inner] =
                [trace_span!(target: "model", "outer"), trace_span!(target: "model", "inner")];
            let launch = || inner.in_scope(|| spin_untimed(&gpu, &gpu.stream, US));
            (0..200).for_each(|_| outer.in_scope(launch));
        });
        assert_eq!(row(&timing.report(), "outer").calls, 200);
        let timed = timing.events.calls("outer").len();
        assert!(timed < 200);
        assert_eq!(timing.events.owners(), vec!["outer/inner"; timed]);
    });
}

#[test]
fn a_future_is_in_the_sample_if_the_poll_that_it_began_in_is() {
    #[gpu_timed]
    async fn task(gpu: &Gpu) {
        tokio::task::yield_now().await;
        spin_untimed(gpu, &gpu.stream, US);
    }
    own_process(&[LATE[0], SPANS, ("GPUTIME_SAMPLE", "4")], || {
        let (gpu, timing) = (gpu(), Timing::new());
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        let request = || task(&gpu).instrument(trace_span!(target: "model", "request"));
        timing.run(|| (0..200).for_each(|_| runtime.block_on(request())));
        timing.report();
        let timed = timing.events.calls("task").len();
        assert!(timed < 200);
        assert_eq!(timing.events.owners(), vec!["request/task"; timed]);
    });
}

#[test]
fn a_guard_that_moves_to_another_thread_gets_a_warning() {
    let child = own_process(CHOSEN, || {
        let _gpu = gpu();
        Timing::new().run(|| {
            let span = trace_span!(target: "model", "layer");
            gputime::set_enabled(false);
            elsewhere(|| span.in_scope(|| gputime::set_enabled(true)));
            eprintln!("so far so good");
            let guard = span.enter();
            elsewhere(|| drop(guard));
        });
    });
    let expected =
        "so far so good\ngputime: a timed span was left on a thread that did not enter it";
    assert!(child.is_none_or(|child| child.stderr.starts_with(expected)));
}

#[test]
fn an_entry_while_timing_is_paused_does_not_end_an_earlier_one() {
    own_process(CHOSEN, || {
        let (gpu, timing) = (gpu(), Timing::new());
        timing.run(|| {
            let span = trace_span!(target: "model", "layer");
            let _outer = span.enter();
            gputime::set_enabled(false);
            span.in_scope(|| gputime::set_enabled(true));
            spin_untimed(&gpu, &gpu.stream, MS);
        });
        assert_eq!(tree(&timing.report()), ["layer 1"]);
        assert_eq!(timing.events.owners(), ["layer"]);
    });
}

fn with_events_alone(variable: (&str, &str)) -> Option<String> {
    let child = own_process(&[LATE[0], SPANS, variable], || {
        let (gpu, timing) = (gpu(), Timing::new());
        timing.run(|| {
            let _layer = trace_span!(target: "model", "layer").entered();
            spin(&gpu, &gpu.stream, MS);
            spin_untimed(&gpu, &gpu.stream, MS);
        });
        assert_eq!(timing.report().engine, "events");
        assert_eq!(timing.events.owners(), ["layer/spin"]);
    });
    let stderr = child?.stderr;
    assert_eq!(stderr.matches("GPUTIME_SPANS needs the CUPTI engine").count(), 1, "{stderr}");
    Some(stderr)
}

#[test]
fn without_cupti_it_says_why_and_spans_get_what_the_macro_sees() {
    let stderr = with_events_alone(("GPUTIME_CUPTI", "/no/such"));
    assert!(stderr.is_none_or(|stderr| stderr.contains("no CUPTI library at \"/no/such\"")));
}

#[test]
fn an_engine_that_is_named_stays() {
    with_events_alone(("GPUTIME_ENGINE", "events"));
}

#[test]
fn a_filter_that_matches_nothing_is_named_in_the_report() {
    own_process(&[LATE[0], ("GPUTIME_SPANS", "candle-transformers")], || {
        let gpu = gpu();
        let report = report_of(|| decode(|| Model::load().forward(&gpu, &gpu.stream)));
        assert_eq!(report.unmatched_spans.as_deref(), Some("candle-transformers=trace"));
        assert!(report.to_string().contains("No span matched GPUTIME_SPANS="), "{report}");
    });
}

#[test]
fn a_filter_that_cannot_be_read_is_named_and_ignored() {
    let child = own_process(&[LATE[0], ("GPUTIME_SPANS", "model=loud")], || {
        let gpu = gpu();
        let report = report_of(|| decode(|| Model::load().forward(&gpu, &gpu.stream)));
        assert_eq!(tree(&report), ["decode 1"]);
    });
    assert!(child.is_none_or(|child| child.stderr.contains("GPUTIME_SPANS=\"model=loud\"")));
}
