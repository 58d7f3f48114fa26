//! The layer beside other layers, and inside the wrappers that hold layers.

use serde_json::Value;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::prelude::*;
use tracing_subscriber::{Layer, Registry, fmt, registry, reload};

use crate::common::*;
use crate::support::*;

type Boxed = Box<dyn Layer<Registry> + Send + Sync>;

fn request(gpu: &Gpu) {
    tracing::info_span!("request", user = 7).in_scope(|| spin(gpu, &gpu.stream, MS));
}

#[test]
fn fmt_alone_prints_a_line_with_the_gpu_time_and_the_request() {
    let (gpu, log) = (gpu(), Log::default());
    under(fmt().with_ansi(false).with_writer(log.writer()).finish(), || request(&gpu));
    let text = log.text();
    assert_eq!(text.lines().count(), 1, "{text}");
    assert!(text.contains("request{user=7}:spin") && text.contains(": gpu "), "{text}");
}

#[test]
fn a_json_log_and_the_report_agree() {
    let (gpu, log, (layer, handle)) = (gpu(), Log::default(), gputime::layer());
    let json = fmt::layer().json().with_writer(log.writer()).with_filter(LevelFilter::INFO);
    under(registry().with(layer).with(json), || request(&gpu));
    let line: Value = serde_json::from_str(&log.text()).unwrap();
    let report = handle.snapshot();
    assert_gpu(&report, "spin", MS);
    assert_eq!(line["fields"]["gpu_ns"].as_u64(), row(&report, "spin").gpu_ns);
    assert_eq!(line["span"]["name"], "spin");
    assert!(report.operations.is_some());
}

#[test]
fn an_awkward_name_stays_text_in_a_json_log() {
    let (gpu, log) = (gpu(), Log::default());
    under(fmt().json().with_writer(log.writer()).finish(), || awkward(&gpu));
    let line: Value = serde_json::from_str(&log.text()).unwrap();
    assert_eq!(line["fields"]["name"], AWKWARD);
    assert!(is_plain(&log.text()));
}

#[test]
fn the_layer_silences_no_sibling_on_either_side() {
    let (gpu, before, after) = (gpu(), Events::default(), Events::default());
    let (layer, handle) = gputime::layer();
    under(registry().with(before.clone()).with(layer).with(after.clone()), || {
        tracing::trace!("one");
        request(&gpu);
        tracing::error!("two");
    });
    for sibling in [before, after] {
        assert_eq!(sibling.matching(|event| event.text("gputime").is_empty()).len(), 2);
        assert_eq!(sibling.calls("spin").len(), 1);
    }
    assert_eq!(row(&handle.snapshot(), "spin").calls, 1);
}

#[test]
fn the_layer_turns_on_no_foreign_span_even_in_an_option_or_a_vec() {
    own_process(&[], || {
        let (gpu, events) = (gpu(), Events::default());
        let (first, in_vec) = gputime::layer();
        let (second, in_option) = gputime::layer();
        let (third, bare) = gputime::layer();
        let sibling = events.clone().with_filter(LevelFilter::WARN);
        registry().with(vec![first]).with(Some(second)).with(third).with(sibling).init();
        assert!(tracing::info_span!("foreign").is_disabled());
        assert!(!tracing::warn_span!("wanted").is_disabled());
        tracing::info!("not heard");
        tracing::warn!("heard");
        request(&gpu);
        for handle in [in_vec, in_option, bare] {
            assert_gpu(&finished(&handle), "spin", MS);
        }
        assert_eq!(events.matching(|_| true).len(), 1);
    });
}

#[test]
fn the_layer_can_be_reloaded_in_and_out() {
    own_process(&[], || {
        let (gpu, events) = (gpu(), Events::default());
        let (first, at_start) = gputime::layer();
        let (slot, switch) = reload::Layer::new(Some(first.boxed() as Boxed));
        registry().with(slot).with(events.clone().with_filter(LevelFilter::WARN)).init();
        let work = || {
            request(&gpu);
            tracing::warn!("heard");
            tracing::info!("not heard");
            assert!(gputime::flush(LONG).complete);
        };
        work();
        switch.reload(None).unwrap();
        work();
        let (second, later) = gputime::layer();
        switch.reload(Some(second.boxed())).unwrap();
        work();
        work();
        assert_eq!(row(&at_start.snapshot(), "spin").calls, 1);
        assert_eq!(row(&later.snapshot(), "spin").calls, 2);
        assert_gpu(&later.snapshot(), "spin", 2 * MS);
        assert_eq!(events.matching(|_| true).len(), 4);
    });
}

#[test]
fn the_layer_can_be_pushed_into_a_reloaded_vec() {
    let (gpu, events, (layer, handle)) = (gpu(), Events::default(), gputime::layer());
    let (slot, switch) = reload::Layer::new(vec![events.clone().boxed() as Boxed]);
    under(registry().with(slot), || {
        switch.modify(|layers| layers.push(layer.boxed())).unwrap();
        request(&gpu);
        tracing::info!("heard");
    });
    assert_gpu(&handle.snapshot(), "spin", MS);
    assert_eq!(events.matching(|event| event.text("message") == "heard").len(), 1);
}

#[test]
fn scoped_subscribers_each_get_their_own_calls_even_after_the_scope() {
    let (gpu, outer, inner) = (gpu(), Timing::new(), Timing::new());
    outer.run(|| {
        spin(&gpu, &gpu.stream, 5 * MS);
        inner.run(|| spin(&gpu, &gpu.stream, 2 * MS));
        spin(&gpu, &gpu.stream, 5 * MS);
    });
    assert_gpu(&outer.report(), "spin", 10 * MS);
    assert_gpu(&inner.report(), "spin", 2 * MS);
}

#[test]
fn a_timed_function_that_a_layer_calls_as_a_span_is_left_is_no_callee_of_that_span() {
    #[gputime::gpu_timed]
    fn audit() {}
    #[gputime::gpu_timed]
    fn audited() {}
    struct Auditing;
    impl<S: tracing::Subscriber + for<'a> registry::LookupSpan<'a>> Layer<S> for Auditing {
        fn on_exit(&self, id: &tracing::Id, context: tracing_subscriber::layer::Context<'_, S>) {
            if context.metadata(id).unwrap().name() == "audited" {
                audit();
            }
        }
    }
    let (_turn, (layer, handle)) = (take_turn(), gputime::layer());
    under(registry().with(layer).with(Auditing), audited);
    let paths = handle.snapshot().paths;
    assert_eq!(
        paths.iter().map(|row| (row.path.len(), row.calls)).collect::<Vec<_>>(),
        [(1, 1); 2]
    );
}

#[test]
fn tracing_chrome_gets_the_span_and_the_event() {
    let (gpu, log, (layer, handle)) = (gpu(), Log::default(), gputime::layer());
    let (chrome, guard) =
        tracing_chrome::ChromeLayerBuilder::new().writer(log.clone()).include_args(true).build();
    under(registry().with(layer).with(chrome), || request(&gpu));
    drop(guard);
    let records: Vec<Value> = serde_json::from_str(&log.text()).unwrap();
    let phases = |name: &str| -> Vec<_> {
        let named = records.iter().filter(|record| record["name"] == name);
        named.map(|record| record["ph"].as_str().unwrap()).collect()
    };
    assert_eq!((phases("spin"), phases("gputime.call")), (vec!["B", "E"], vec!["i"]));
    assert_gpu(&handle.snapshot(), "spin", MS);
}

#[test]
fn a_detached_span_closes_at_return_and_its_event_stands_alone() {
    own_process(&[], || {
        let (gpu, log) = (gpu(), Log::default());
        let (layer, handle) = gputime::builder().detach(true).layer();
        let lines = fmt::layer().with_ansi(false).with_writer(log.writer());
        let lines = lines.with_span_events(fmt::format::FmtSpan::CLOSE);
        registry().with(layer).with(lines.with_filter(LevelFilter::INFO)).init();
        tracing::info_span!("request").in_scope(|| spin(&gpu, &gpu.stream, 100 * MS));
        assert_eq!(log.text().matches(": close").count(), 2, "{}", log.text());
        assert_gpu(&finished(&handle), "spin", 100 * MS);
        let text = log.text();
        assert!(!text.lines().find(|line| line.contains(": gpu ")).unwrap().contains("request"));
    });
}
