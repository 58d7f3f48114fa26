//! The layer for the `metrics` crate, through that crate's own exporter.

use metrics_exporter_prometheus::PrometheusBuilder;
use tracing_subscriber::prelude::*;

use crate::common::*;
use crate::support::*;

#[test]
fn the_recorder_gets_the_figures_of_the_report() {
    own_process(MEMORY, || {
        let exporter = PrometheusBuilder::new().install_recorder().unwrap();
        let (layer, handle) = gputime::layer();
        tracing_subscriber::registry().with(layer).with(gputime::metrics_layer()).init();
        let gpu = gpu();
        (0..3).for_each(|_| spin(&gpu, &gpu.stream, MS));
        awkward(&gpu);
        let _kept = hold(&gpu);
        let (report, text) = (finished(&handle), exporter.render());
        let of_spin = |metric| sum(&text, metric, r#"::spin",device="0""#);
        assert_eq!(
            Some(of_spin("gpu_nanoseconds_total") as u64),
            row(&report, "spin").gpu_ns,
            "{text}"
        );
        assert_eq!(["calls_total", "call_latency_seconds_count"].map(of_spin), [3.0; 2]);
        assert_eq!(sum(&text, "memory_live_bytes", "::hold"), 1000.0);
        assert_eq!(sum(&text, "device_info", report.devices[0].uuid.as_ref().unwrap()), 1.0);
        assert!(
            is_plain(&text) && text.contains("# HELP gputime_calls_total Timed calls"),
            "{text}"
        );
    });
}
