//! Each argument of the attribute.

use std::sync::Arc;

use cudarc::driver::CudaStream;
use gputime::gpu_timed;
use gputime::report::OpKind;
use tracing::Level;
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::fmt::format::DefaultFields;
use tracing_subscriber::fmt::{self, FormattedFields};
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::{LookupSpan, Registry};

use crate::common::*;
use crate::support::*;

#[test]
fn name_target_and_level_take_literals_and_constants() {
    const NAME: &str = "constant";
    #[gpu_timed]
    fn plain() {}
    #[gpu_timed(name = "literal", target = "app::gpu", level = "Debug")]
    fn literals() {}
    #[gpu_timed(name = NAME, target = NAME, level = Level::WARN)]
    fn constants() {}
    #[gpu_timed(level = 1)]
    fn numbered() {}

    let (_turn, timing) = (take_turn(), Timing::new());
    timing.run(|| [plain, literals, constants, numbered].map(|function| function()));
    timing.report();
    for (name, target, level) in [
        ("plain", module_path!(), "INFO"),
        ("literal", "app::gpu", "DEBUG"),
        ("constant", "constant", "WARN"),
        ("numbered", module_path!(), "TRACE"),
    ] {
        let event = &timing.events.calls(name)[0];
        assert_eq!((event.text("target"), event.text("level")), (target, level));
    }
}

/// The fields of the current span, as `fmt` shows them.
fn current_fields() -> String {
    let read = |(id, dispatch): (&tracing::Id, &tracing::Dispatch)| {
        let span = dispatch.downcast_ref::<Registry>().unwrap().span(id).unwrap();
        span.extensions().get::<FormattedFields<DefaultFields>>().unwrap().to_string()
    };
    tracing::Span::current().with_subscriber(read).unwrap()
}

#[test]
fn fields_are_written_as_in_instrument_and_move_nothing() {
    const KEY: &str = "key";
    #[gpu_timed(fields(a.b = text.len(), owned = text, %n, r#type = ?Some(n), { KEY } = 1, later))]
    fn fields(text: String, n: u8) -> String {
        tracing::Span::current().record("later", text);
        current_fields()
    }
    #[gpu_timed(fields("a b" = left))]
    async fn from_pattern((left, _): (String, u8)) -> String {
        current_fields() + &left
    }
    let _turn = take_turn();
    // A second subscriber, without which `tracing` may cache what another test's thread is told.
    let _other = Timing::new();
    let log = fmt::layer().with_ansi(false).with_writer(std::io::sink);
    tracing::subscriber::with_default(tracing_subscriber::registry().with(log), || {
        let expected = r#"a.b=1 owned="x" n=2 type=Some(2) key=1 later="x""#;
        assert_eq!(fields("x".to_owned(), 2), expected);
        assert_eq!(block_on(from_pattern(("y".to_owned(), 0))), r#"a b="y"y"#);
    });
}

#[test]
fn bytes_and_flops_take_any_number_and_add_up() {
    #[gpu_timed(bytes = 4 * items.len(), flops = 1.5e3, cpu)]
    fn work(items: Vec<f32>) -> Vec<f32> {
        items
    }
    let report = host_report(|| drop(work(work(vec![0.0; 3]))));
    let work = row(&report, "work");
    assert_eq!((work.bytes, work.flops), (Some(24), Some(3000)));
    assert!(work.cpu_ns.is_some());
}

#[test]
fn stream_times_hidden_work_on_one_stream_or_several() {
    #[gpu_timed(stream = stream)]
    fn one(gpu: &Gpu, stream: Arc<CudaStream>) {
        spin_untimed(gpu, &stream, MS);
        drop(stream);
    }
    #[gpu_timed(stream = [left, right])]
    fn several(gpu: &Gpu, left: &CudaStream, right: &CudaStream) {
        spin_untimed(gpu, left, MS);
        spin_untimed(gpu, right, MS);
    }
    let gpu = gpu();
    let other = gpu.context.new_stream().unwrap();
    let report = report_of(|| {
        one(&gpu, gpu.stream.clone());
        several(&gpu, &gpu.stream, &other);
    });
    let kind = if is_cupti(&report) { OpKind::Kernel } else { OpKind::Region };
    for (name, streams) in [("one", 1), ("several", 2)] {
        assert_eq!(count(&report, name, kind), streams);
        assert_not_short(row(&report, name).gpu_ns, streams * MS);
    }
}

#[test]
fn crate_names_another_path_to_the_library() {
    mod facade {
        pub use gputime as timing;
    }
    #[gpu_timed(crate = facade::timing)]
    fn through_facade() {}
    assert_eq!(row(&host_report(through_facade), "through_facade").calls, 1);
}

#[test]
fn expressions_run_once_if_someone_listens_and_otherwise_not_at_all() {
    fn noted<T>(log: &Log, name: &'static str, value: T) -> T {
        log.note(name);
        value
    }
    #[gpu_timed(
        level = "debug",
        fields(field = noted(log, "field", 1)),
        bytes = noted(log, "bytes", 1),
        flops = noted(log, "flops", 1),
        stream = noted(log, "stream", None::<&CudaStream>),
    )]
    fn watched(log: &Log) {}

    host_report(|| assert_eq!(Log::of(watched), ["field", "bytes", "flops", "stream"]));
    assert!(Log::of(watched).is_empty());
    let filtered = tracing_subscriber::registry().with(LevelFilter::INFO);
    assert!(tracing::subscriber::with_default(filtered, || Log::of(watched)).is_empty());
}

#[test]
fn a_group_stays_with_its_call_whatever_the_fields_do() {
    struct Shown;
    impl std::fmt::Display for Shown {
        fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            write!(f, "shown {}", grouped())
        }
    }
    #[gpu_timed]
    fn ungrouped() -> u8 {
        1
    }
    #[gpu_timed(fields(model = "small"))]
    fn grouped() -> u8 {
        2
    }
    #[gpu_timed(fields(model = "big", a = ungrouped(), b = grouped()))]
    fn calls_in_fields() {}
    #[gpu_timed(fields(model = %Shown))]
    fn calls_in_display() {}
    #[gpu_timed(fields(model = "abandoned", n = n?))]
    fn leaves_early(n: Option<u8>) -> Option<u8> {
        n
    }
    own_process(&[("GPUTIME_GROUP_BY", "model")], || {
        let timing = Timing::new();
        timing.run(|| {
            calls_in_fields();
            calls_in_display();
            leaves_early(None);
            ungrouped();
        });
        let report = timing.report();
        let mut groups: Vec<_> =
            report.groups.iter().map(|row| (&*row.name, row.group.as_deref())).collect();
        groups.sort_unstable();
        let expected = [
            ("calls_in_display", Some("shown 2")),
            ("calls_in_fields", Some("big")),
            ("grouped", Some("small")),
        ];
        assert_eq!(groups, expected);
    });
}
