//! Self host time, launches, and operations by path, group and shape.

use cudarc::driver::{LaunchConfig, PushKernelArg};
use gputime::gpu_timed;
use gputime::report::Operation;

use crate::common::*;

#[gpu_timed]
fn linear(gpu: &Gpu, blocks: u32) {
    let config = LaunchConfig { grid_dim: (blocks, 1, 1), ..ONE_THREAD };
    unsafe { gpu.stream.launch_builder(&gpu.spin).arg(&US).launch(config) }.unwrap();
}

#[gpu_timed(fields(phase = "prompt"))]
fn prefill(gpu: &Gpu) {
    (1..=40).for_each(|blocks| linear(gpu, blocks));
}

#[gpu_timed(fields(phase = "token"))]
fn decode(gpu: &Gpu) {
    sleep(2 * MS);
    [1, 1, 1000].into_iter().for_each(|blocks| linear(gpu, blocks));
}

#[test]
fn self_host_times_add_up_to_the_whole_and_launches_are_counted() {
    #[gpu_timed]
    fn descend(gpu: &Gpu, depth: u32) {
        decode(gpu);
        (depth > 0).then(|| descend(gpu, depth - 1));
    }
    let gpu = gpu();
    let report = report_of(|| descend(&gpu, 2));
    let own = report.functions.iter().map(|row| row.host_self_ns.unwrap());
    assert_eq!(own.sum::<u64>(), row(&report, "descend").host_ns);
    assert!(row(&report, "decode").host_self_ns >= Some(6 * MS));
    assert!(report.functions.iter().all(|row| row.launches == Some(9)), "{report}");
    assert_eq!(row(&report, "decode").host_parts.is_some(), is_cupti(&report));
}

#[test]
fn callees_that_are_under_way_together_come_off_the_self_time_once() {
    #[gpu_timed]
    async fn pause() {
        tokio::time::sleep(std::time::Duration::from_millis(20)).await;
    }
    #[gpu_timed]
    async fn request() {
        sleep(5 * MS);
        tokio::join!(pause(), pause(), pause());
    }
    let (_gpu, runtime) =
        (gpu(), tokio::runtime::Builder::new_current_thread().enable_time().build());
    let report = report_of(|| runtime.unwrap().block_on(request()));
    let request = row(&report, "request");
    assert!(
        (5 * MS..=request.host_ns - 20 * MS).contains(&request.host_self_ns.unwrap()),
        "{report}"
    );
}

#[test]
fn a_region_that_may_hold_launches_has_no_count() {
    #[gpu_timed(stream = gpu.stream)]
    fn library(gpu: &Gpu) {
        linear(gpu, 1);
        spin_untimed(gpu, &gpu.stream, US);
    }
    let gpu = gpu();
    let report = report_of(|| library(&gpu));
    assert_eq!(row(&report, "library").launches, is_cupti(&report).then_some(2));
}

#[test]
fn one_kernel_is_told_apart_by_path_group_and_shape() {
    own_process(&[("GPUTIME_GROUP_BY", "phase")], || {
        let gpu = gpu();
        let report = report_of(|| (prefill(&gpu), decode(&gpu), decode(&gpu)).0);
        let counts = |ops: &[Operation], name: fn(&Operation) -> String| {
            Vec::from_iter(
                ops.iter()
                    .map(|op| format!("{} {}", name(op), op.count))
                    .collect::<std::collections::BTreeSet<_>>(),
            )
        };
        let by_path =
            counts(&report.path_operations, |op| short_path(op.path.iter().map(|id| &**id)));
        assert_eq!(by_path, ["decode/linear 6", "prefill/linear 40"]);
        assert_eq!(
            counts(&report.group_operations, |op| op.group.clone().unwrap()),
            ["prompt 40", "token 6"]
        );
        assert!(report.to_string().contains("prefill > linear"), "{report}");

        let [all] = &report.operations.as_ref().unwrap()[..] else { panic!("{report}") };
        assert!((1..all.gpu_ns).contains(&all.underfilled_ns.unwrap()));
        if is_cupti(&report) {
            let count =
                |grid| all.shapes.iter().find(|shape| shape.grid == grid).map(|shape| shape.count);
            assert_eq!(
                (all.shapes.len(), count("1x1x1"), count("(other)")),
                (33, Some(5), Some(10))
            );
            assert_eq!(all.shapes.iter().map(|shape| shape.gpu_ns).sum::<u64>(), all.gpu_ns);
        }
    });
}

#[test]
fn bandwidth_is_given_as_a_share_of_the_devices_peak() {
    #[gpu_timed(bytes = bytes)]
    fn stream_through(gpu: &Gpu, bytes: u64) {
        spin(gpu, &gpu.stream, 10 * MS);
    }
    use cudarc::driver::sys::CUdevice_attribute::*;
    let gpu = gpu();
    let [khz, bits] =
        [CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE, CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH]
            .map(|attribute| gpu.context.attribute(attribute).unwrap() as u64);
    let peak = khz * bits * 250;
    undisturbed(|| {
        let report = report_of(|| stream_through(&gpu, peak / 400));
        assert_eq!(report.devices[0].peak_bandwidth, Some(peak));
        tolerance(report.to_string().contains("25%)"), &report);
    });
}
