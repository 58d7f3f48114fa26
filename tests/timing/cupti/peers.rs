//! Records of peer copies slow graphs, so they are on only where there may be such copies.

use cudarc::driver::{CudaContext, DevicePtr, sys};
use gputime::gpu_timed;
use gputime::report::OpKind;

use super::{CUPTI, SIMULATED, attach};
use crate::common::*;

const BYTES: usize = 1 << 20;

fn assert_copy_is_seen(to: &Gpu, from: &Gpu) {
    let [target, source] = [to, from].map(|gpu| {
        let memory = gpu.stream.alloc_zeros::<u8>(BYTES).unwrap();
        gpu.stream.synchronize().unwrap();
        memory
    });
    let addresses = [target.device_ptr(&to.stream).0, source.device_ptr(&from.stream).0];

    #[gpu_timed]
    fn copy(to: &Gpu, from: &Gpu, [target, source]: [u64; 2]) {
        to.context.bind_to_thread().unwrap();
        let ([into, out_of], stream) = ([to, from].map(|it| it.context.cu_ctx()), &to.stream);
        let status = unsafe {
            sys::cuMemcpyPeerAsync(target, into, source, out_of, BYTES, stream.cu_stream())
        };
        status.result().and_then(|()| stream.synchronize()).unwrap();
    }

    let report = report_of(|| copy(to, from, addresses));
    let mut ops = report.operations.iter().flatten();
    let op = ops.find(|op| op.function == row(&report, "copy").id).expect("the copy has a record");
    assert_eq!((op.kind, op.bytes, report.lost), (OpKind::D2d, Some(BYTES as u64), 0));
}

fn has_peers_after_a_launch(gpu: &Gpu) -> bool {
    assert_eq!(report_of(|| spin(gpu, &gpu.stream, MS)).gpu_ns, Some(MS));
    sim::cupti_has_recorded_peers()
}

#[test]
fn one_device_has_none_until_there_is_another_context() {
    own_process(SIMULATED, || {
        sim::show_one_device();
        attach();
        assert!(!has_peers_after_a_launch(&gpu()));
        assert!(has_peers_after_a_launch(&Gpu::second_context().unwrap()));
    });
}

#[test]
fn a_late_attach_cannot_rule_them_out() {
    own_process(SIMULATED, || {
        sim::show_one_device();
        assert!(has_peers_after_a_launch(&gpu()));
    });
}

#[test]
fn a_copy_between_devices_is_seen() {
    own_process(SIMULATED, || {
        gputime_testkit::load_driver();
        attach();
        let first = gpu();
        assert!(has_peers_after_a_launch(&first));
        assert_copy_is_seen(&first, &Gpu::in_context(CudaContext::new(1).unwrap()).unwrap());
    });
}

#[test]
fn a_copy_from_a_context_that_comes_later_is_seen() {
    own_process(&[CUPTI], || {
        gputime_testkit::load_driver();
        attach();
        let first = gpu();
        report_of(|| spin(&first, &first.stream, MS));
        assert_copy_is_seen(&first, &Gpu::second_context().unwrap());
    });
}
