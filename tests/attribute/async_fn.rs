//! `async fn`.

use std::fmt::Display;
use std::pin::pin;

use cudarc::driver::{DriverError, PushKernelArg};
use gputime::gpu_timed;
use gputime::report::OpKind;

use crate::common::*;
use crate::support::*;

struct Pair {
    left: Noisy,
    _right: Noisy,
}

twins! {
    pub(super) async fn patterns(
        _unused: Noisy,
        _: Noisy,
        (first, _): (Noisy, Noisy),
        Pair { left, .. }: Pair,
        [_, ref last]: [Noisy; 2],
        mut replaced: Noisy,
        ref _whole @ (_, _): (Noisy, Noisy),
    ) -> usize {
        let _local = first.0.noisy("local");
        pause().await;
        replaced.0.note("resumed");
        replaced = left.0.noisy("replacement");
        last.0.noisy("temporary").1.len() + replaced.1.len()
    }

    pub struct Owner(pub Noisy, pub Noisy);

    impl Owner {
        pub async fn ignores_self(self, _other: Noisy) {
            pause().await;
        }

        pub async fn uses_one_field(mut self, _other: Noisy) {
            pause().await;
            self.1.1 = "changed";
            drop(self.0);
        }
    }
}

/// Polls `future` this many times, and drops it.
fn abandon(future: impl Future, polls: usize, log: &Log) {
    let mut future = pin!(future);
    (0..polls).for_each(|_| drop(poll_once(future.as_mut())));
    log.note("abandoned");
}

#[test]
fn parameters_drop_in_the_same_order_whether_unpolled_cancelled_or_finished() {
    let _turn = take_turn();
    for polls in 0..3 {
        assert_twins_agree!(|twin, log| {
            let n = |name| log.noisy(name);
            let pair = Pair { left: n("e"), _right: n("f") };
            let (two, array, whole) = ((n("c"), n("d")), [n("g"), n("h")], (n("j"), n("k")));
            abandon(twin::patterns(n("a"), n("b"), two, pair, array, n("i"), whole), polls, log);
            abandon(twin::Owner(n("l"), n("m")).ignores_self(n("n")), polls, log);
            abandon(twin::Owner(n("o"), n("p")).uses_one_field(n("q")), polls, log)
        });
    }
}

#[test]
fn a_future_is_a_call_from_its_first_poll_and_only_while_polled() {
    #[gpu_timed]
    async fn task() {
        probe();
        pause().await;
        probe();
    }
    let report = host_report(|| {
        drop(task());
        let mut cancelled = pin!(task());
        assert!(poll_once(cancelled.as_mut()).is_pending());
        probe();
        block_on(task());
    });
    assert_eq!((row(&report, "task").calls, probes_in(&report, "task")), (2, 3));
}

#[test]
fn a_future_with_copies_syncs_and_launches_beside_awaits_moves_between_threads() {
    async fn later<T>(value: T) -> T {
        pause().await;
        value
    }
    #[gpu_timed(stream = gpu.stream, fields(length = %host.len()))]
    async fn serve(gpu: &Gpu, host: &[u32]) -> Result<Vec<u32>, DriverError> {
        let mut device = gpu.stream.alloc_zeros::<u32>(later(host.len()).await)?;
        gpu.stream.memcpy_htod(host, later(&mut device).await)?;
        unsafe { gpu.stream.launch_builder(later(&gpu.spin).await).arg(&US).launch(ONE_THREAD) }?;
        later(&gpu.stream).await.synchronize()?;
        later(gpu.stream.synchronize()).await?;
        later(gpu.stream.clone_dtoh(&device)).await
    }
    let (gpu, timing) = (gpu(), Timing::new());
    let mut future = pin!(sendable(serve(&gpu, &[1, 2, 3])));
    let output = loop {
        let poll = || timing.run(|| poll_once(future.as_mut()));
        let polled = std::thread::scope(|scope| scope.spawn(poll).join().unwrap());
        if let std::task::Poll::Ready(output) = polled {
            break output;
        }
    };
    assert_eq!(output, Ok(vec![1, 2, 3]));
    let report = timing.report();
    for kind in [OpKind::Memset, OpKind::H2d, OpKind::Kernel, OpKind::D2h] {
        assert_eq!(count(&report, "serve", kind), 1, "{kind}\n{report}");
    }
}

#[test]
fn the_declared_type_still_guides_coercions_and_question_marks() {
    #[gpu_timed]
    async fn coerces(text: &str) -> Result<Box<dyn Display + '_>, Box<dyn std::error::Error>> {
        if text.is_empty() {
            return Ok(Box::new(text));
        }
        Ok(Box::new(text.parse::<u8>()?))
    }
    #[gpu_timed]
    async fn opaque<T: Display>(value: T, _: impl Sized) -> Option<impl Display> {
        Some(value)
    }
    #[gpu_timed]
    async fn unsizes(array: &mut [u8; 2]) -> &[u8] {
        array
    }
    #[gpu_timed]
    async unsafe fn reads(pointer: *const u8) -> u8 {
        unsafe { *pointer }
    }
    host_report(|| {
        assert_eq!(block_on(coerces("7")).unwrap().to_string(), "7");
        assert!(block_on(coerces("x")).is_err());
        assert_eq!(block_on(opaque(1, ())).unwrap().to_string(), "1");
        assert_eq!(block_on(unsizes(&mut [1, 2])), [1, 2]);
        assert_eq!(block_on(unsafe { reads(&3) }), 3);
    });
}

#[test]
fn a_parameter_can_be_reassigned_to_a_local_borrow_or_configured_away() {
    #[gpu_timed]
    async fn reassigned(mut text: &str, #[cfg(any())] (gone, _): Gone) -> usize {
        let longer = format!("{text}!");
        text = &longer;
        text.len()
    }
    let report = host_report(|| assert_eq!(block_on(reassigned("ab")), 3));
    assert_eq!(row(&report, "reassigned").calls, 1);
}

#[test]
fn a_future_that_never_returns_is_counted_when_it_is_dropped() {
    #[gpu_timed]
    async fn forever() -> ! {
        loop {
            pause().await;
        }
    }
    let report = host_report(|| assert!(poll_once(pin!(forever())).is_pending()));
    assert_eq!(row(&report, "forever").calls, 1);
}
