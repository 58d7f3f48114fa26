//! Filters decide what is timed. `tracing` caches their answers, so each test has its own process.

use gputime::Report;
use tracing_subscriber::prelude::*;
use tracing_subscriber::{EnvFilter, registry, reload};

use crate::common::*;
use crate::support::*;

mod model {
    use cudarc::driver::PushKernelArg;

    use crate::common::*;

    #[gputime::gpu_timed]
    pub fn forward(gpu: &Gpu) {
        unsafe { gpu.stream.launch_builder(&gpu.spin).arg(&(2 * MS)).launch(ONE_THREAD) }.unwrap();
        super::kernels::scale(gpu);
    }
}

mod kernels {
    use cudarc::driver::PushKernelArg;

    use crate::common::*;

    #[gputime::gpu_timed]
    pub fn scale(gpu: &Gpu) {
        unsafe { gpu.stream.launch_builder(&gpu.spin).arg(&(3 * MS)).launch(ONE_THREAD) }.unwrap();
    }
}

const ALL: &str = "info,gputime=trace";
const NO_KERNELS: &str = "info,gputime::op=trace,integrations::filters::kernels=off";
const NO_MODEL: &str = "info,gputime::op=trace,integrations::filters::model=off";

fn names(report: &Report) -> Vec<&str> {
    let timed = report.functions.iter().filter(|row| row.calls > 0);
    timed.map(|row| row.name.as_str()).collect()
}

/// The table, with its wrapped lines joined.
fn prose(report: &Report) -> String {
    report.to_string().split_whitespace().collect::<Vec<_>>().join(" ")
}

fn report_under_global(filter: &str) -> Report {
    let (gpu, (layer, handle)) = (gpu(), gputime::layer());
    registry().with(layer).with(EnvFilter::new(filter)).init();
    model::forward(&gpu);
    finished(&handle)
}

#[test]
fn a_global_filter_that_starves_the_layer_gets_the_remedy() {
    own_process(&[], || {
        let report = report_under_global("warn");
        assert!(report.functions.is_empty());
        assert!(prose(&report).contains("a filter hid them: filter the other layers"), "{report}");
        assert!(prose(&report).contains(ALL), "{report}");
    });
}

#[test]
fn a_global_filter_at_info_keeps_the_sums_and_says_what_is_absent() {
    own_process(&[], || {
        let report = report_under_global("info");
        assert_gpu(&report, "forward", 5 * MS);
        assert_eq!((&report.operations, row(&report, "forward").busy_ns), (&None, None));
        assert!(prose(&report).contains(ALL), "{report}");
        assert!(report.idle.is_empty());
    });
}

#[test]
fn the_remedy_works() {
    own_process(&[], || {
        let report = report_under_global(ALL);
        assert!(report.operations.is_some() && !prose(&report).contains(ALL), "{report}");
        assert!(report.overhead.host_ns > 0, "{report}");
    });
}

#[test]
fn a_siblings_own_filter_takes_nothing_from_the_layer() {
    own_process(&[], || {
        let (gpu, events, (layer, handle)) = (gpu(), Events::default(), gputime::layer());
        let filter = EnvFilter::new("integrations::filters::kernels=info");
        registry().with(events.clone().with_filter(filter)).with(layer).init();
        model::forward(&gpu);
        let report = finished(&handle);
        assert_eq!(names(&report), ["forward", "scale"]);
        assert!(report.operations.is_some());
        assert_eq!((events.calls("scale").len(), events.matching(|_| true).len()), (1, 1));
    });
}

#[test]
fn a_filter_on_the_layer_leaves_a_disabled_callees_work_to_its_caller() {
    own_process(&[], || {
        let (gpu, (layer, handle)) = (gpu(), gputime::layer());
        registry().with(layer.with_filter(EnvFilter::new(NO_KERNELS))).init();
        model::forward(&gpu);
        let report = finished(&handle);
        assert_eq!(names(&report), ["forward"]);
        assert_gpu(&report, "forward", 5 * MS);
        assert_eq!(row(&report, "forward").gpu_self_ns, row(&report, "forward").gpu_ns);
    });
}

#[test]
fn a_reloaded_filter_turns_modules_on_and_off() {
    own_process(&[], || {
        let (gpu, (layer, handle)) = (gpu(), gputime::layer());
        let (filter, switch) = reload::Layer::new(EnvFilter::new("off"));
        registry().with(filter).with(layer).init();
        let cases: [(&str, &[(&str, u64)]); 5] = [
            ("off", &[]),
            (NO_KERNELS, &[("forward", 5 * MS)]),
            (NO_MODEL, &[("scale", 3 * MS)]),
            (ALL, &[("forward", 5 * MS), ("scale", 3 * MS)]),
            ("off", &[]),
        ];
        for (filter, expected) in cases {
            switch.reload(EnvFilter::new(filter)).unwrap();
            model::forward(&gpu);
            gpu.stream.synchronize().unwrap();
            assert!(gputime::flush(LONG).complete);
            let report = handle.interval();
            assert_eq!(names(&report).len(), expected.len(), "{filter}\n{report}");
            expected.iter().for_each(|(name, ns)| assert_gpu(&report, name, *ns));
        }
    });
}
