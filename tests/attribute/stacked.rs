//! Together with other attribute macros.

use async_trait::async_trait;
use gputime::gpu_timed;
use tracing::instrument;

use crate::common::*;
use crate::support::*;

#[test]
fn instrument_works_above_and_below() {
    #[gpu_timed]
    #[instrument(skip(gpu))]
    fn above(gpu: &Gpu) {
        gpu.stream.alloc_zeros::<u8>(4).unwrap();
    }
    #[instrument(skip(gpu))]
    #[gpu_timed]
    fn below(gpu: &Gpu) {
        gpu.stream.alloc_zeros::<u8>(4).unwrap();
    }
    #[gpu_timed]
    #[instrument(skip(gpu))]
    async fn async_above(gpu: &Gpu) {
        pause().await;
        gpu.stream.alloc_zeros::<u8>(4).unwrap();
    }
    #[instrument(skip(gpu))]
    #[gpu_timed]
    async fn async_below(gpu: &Gpu) {
        pause().await;
        gpu.stream.alloc_zeros::<u8>(4).unwrap();
    }
    let gpu = gpu();
    let report = report_of(|| {
        above(&gpu);
        below(&gpu);
        block_on(sendable(async_above(&gpu)));
        block_on(sendable(async_below(&gpu)));
    });
    for name in ["above", "below", "async_above", "async_below"] {
        assert_eq!(count(&report, name, gputime::report::OpKind::Memset), 1, "{name}");
    }
}

#[test]
fn instrument_below_still_finds_parameter_patterns() {
    struct NotDebug;
    #[gpu_timed]
    #[instrument(skip(hidden))]
    async fn patterns((shown, hidden): (u8, NotDebug), _: NotDebug) -> u8 {
        let NotDebug = hidden;
        probe();
        shown
    }
    let report = host_report(|| assert_eq!(block_on(patterns((1, NotDebug), NotDebug)), 1));
    assert_eq!((row(&report, "patterns").calls, probes_in(&report, "patterns")), (1, 1));
}

#[test]
fn instrument_below_still_sees_the_result_of_an_async_trait_method() {
    #[async_trait]
    trait Service {
        async fn call(&self) -> Result<(), u8>;
    }
    #[async_trait]
    impl Service for () {
        #[gpu_timed]
        #[instrument(err)]
        async fn call(&self) -> Result<(), u8> {
            pause().await;
            probe();
            Err(7)
        }
    }
    let (_turn, timing) = (take_turn(), Timing::new());
    assert_eq!(timing.run(|| block_on(().call())), Err(7));
    assert_eq!(probes_in(&timing.report(), "call"), 1);
    assert_eq!(timing.events.matching(|event| event.text("error") == "7").len(), 1);
}

#[test]
fn tokio_main_works_above_and_below() {
    #[gpu_timed]
    #[tokio::main(flavor = "current_thread")]
    async fn above() -> Result<(), std::fmt::Error> {
        tokio::task::yield_now().await;
        probe();
        Ok(())
    }
    #[tokio::main(flavor = "current_thread")]
    #[gpu_timed]
    async fn below() -> Result<(), std::fmt::Error> {
        tokio::task::yield_now().await;
        probe();
        Ok(())
    }
    let report = host_report(|| above().and(below()).unwrap());
    assert_eq!((probes_in(&report, "above"), probes_in(&report, "below")), (1, 1));
}
