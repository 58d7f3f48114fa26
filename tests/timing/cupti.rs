//! The CUPTI engine. The whole suite also runs under `GPUTIME_ENGINE=cupti`.

use cudarc::driver::PushKernelArg;
use gputime::report::OpKind;
use gputime::{Engine, gpu_timed};

use crate::capture::{begin, end};
use crate::common::*;

const CUPTI: (&str, &str) = ("GPUTIME_ENGINE", "cupti");

fn falls_back() {
    let gpu = gpu();
    let report = report_of(|| (0..2).for_each(|_| spin(&gpu, &gpu.stream, MS)));
    assert_eq!(report.engine, "events");
    assert!(report.gpu_ns >= Some(19 * MS / 10));
}

#[test]
fn without_the_library_it_says_why_once_and_uses_events() {
    let child = own_process(&[CUPTI, ("GPUTIME_CUPTI", "/no/such/libcupti.so")], falls_back);
    let expected = "gputime: using the events engine, because there is no CUPTI library at \"/no/such/libcupti.so\"\n";
    assert!(child.is_none_or(|child| child.stderr == expected));
}

#[test]
fn a_library_that_is_not_cupti_is_named() {
    let child = own_process(&[CUPTI, ("GPUTIME_CUPTI", "libm.so.6")], falls_back);
    assert!(child.is_none_or(|child| child.stderr.contains("\"libm.so.6\" is not CUPTI")));
}

#[test]
fn auto_falls_back_quietly() {
    let child =
        own_process(&[("GPUTIME_ENGINE", "auto"), ("GPUTIME_CUPTI", "/no/such")], falls_back);
    assert!(child.is_none_or(|child| child.stderr.is_empty()));
}

#[test]
fn when_another_tool_holds_cupti_it_says_so_and_uses_events() {
    extern "C" fn callback() {}
    let child = own_process(&[CUPTI], || {
        let (path, _) = gputime_core::internal::find_cupti().unwrap();
        let path = std::ffi::CString::new(path).unwrap();
        unsafe {
            let symbol = libc::dlsym(
                libc::dlopen(path.as_ptr(), libc::RTLD_NOW),
                c"cuptiSubscribe".as_ptr(),
            );
            let subscribe: extern "C" fn(&mut usize, extern "C" fn(), usize) -> u32 =
                std::mem::transmute(symbol);
            assert_eq!(subscribe(&mut 0, callback, 0), 0);
        }
        falls_back();
    });
    assert!(child.is_none_or(|child| child.stderr.contains("another tool")));
}

#[test]
fn hidden_launches_and_syncs_are_seen_and_the_rest_is_untimed() {
    fn helper(gpu: &Gpu) {
        let config = cudarc::driver::LaunchConfig {
            grid_dim: (3, 2, 1),
            block_dim: (32, 1, 1),
            ..ONE_THREAD
        };
        unsafe { gpu.stream.launch_builder(&gpu.spin).arg(&(5 * MS)).launch(config) }.unwrap();
        gpu.stream.synchronize().unwrap();
    }
    #[gpu_timed]
    fn opaque(gpu: &Gpu) {
        helper(gpu);
    }
    own_process(&[CUPTI], || {
        let gpu = gpu();
        let report = report_of(|| {
            opaque(&gpu);
            spin_untimed(&gpu, &gpu.stream, 2 * MS);
        });
        assert_measured(row(&report, "opaque"), 5 * MS);
        assert_within(row(&report, "opaque").wait_ns, 5 * MS, MS);
        assert_measured(row(&report, "(untimed)"), 2 * MS);
        assert_eq!(report.gpu_ns, Some(report.devices[0].gpu_ns));
        let kernel = &report.operations.as_ref().unwrap()[0];
        assert_eq!(
            (kernel.grid.as_deref(), kernel.block.as_deref()),
            (Some("3x2x1"), Some("32x1x1"))
        );
    });
}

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
    let report = report_of(|| {
        let _region = gputime::region!("replays", stream);
        (0..10).for_each(|replay| graphs[replay % 2].launch().unwrap());
        stream.synchronize().unwrap();
    });
    assert_eq!((report.engine.as_str(), report.lost), ("cupti", 0));
    assert_measured(row(&report, "replays"), 30 * MS);
    report.operations.unwrap().iter().map(|op| (op.kind, op.count)).collect()
}

fn attach() {
    gputime::builder().engine(Engine::Cupti).apply();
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
    own_process(&[("GPUTIME_ENGINE", "")], || assert_eq!(replayed(attach), [(OpKind::Graph, 10)]));
}

#[test]
fn a_replay_is_split_on_request() {
    own_process(&[CUPTI, ("GPUTIME_SPLIT_GRAPHS", "on")], || {
        attach();
        assert_eq!(replayed(|| ()), [(OpKind::Kernel, 20), (OpKind::Memset, 10)]);
    });
}
