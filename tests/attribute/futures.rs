//! Functions that return a future without being `async`.

use std::pin::Pin;

use async_trait::async_trait;
use gputime::gpu_timed;

use crate::common::*;
use crate::support::*;

type BoxFuture<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;
type Job = BoxFuture<'static, u8>;

async fn answer(number: u8) -> u8 {
    pause().await;
    probe();
    number
}

/// Checks that `function(n)` gives `n` for each of `0..calls`, with its future inside the call.
#[track_caller]
fn assert_call_covers_future<F>(name: &str, calls: u8, function: impl Fn(u8) -> F)
where
    F: Future<Output = u8> + Send,
{
    let report = host_report(|| (0..calls).for_each(|n| assert_eq!(block_on(function(n)), n)));
    assert_eq!((row(&report, name).calls, probes_in(&report, name)), (calls.into(), calls.into()));
}

#[test]
fn a_lone_async_block_is_the_call() {
    #[gpu_timed(fields(number = number))]
    #[allow(clippy::manual_async_fn)]
    fn opaque(number: u8) -> impl Future<Output = u8> + Send + Sync + 'static {
        async move { answer(number).await }
    }
    #[gpu_timed]
    fn aliased(number: u8) -> Job {
        Box::pin(async move { answer(number).await })
    }
    assert_call_covers_future("opaque", 1, opaque);
    assert_call_covers_future("aliased", 1, aliased);
}

#[test]
fn a_call_with_a_prelude_goes_on_in_its_future() {
    #[gpu_timed]
    fn prepared() -> impl Future<Output = u8> {
        probe();
        answer(1)
    }
    let report = host_report(|| {
        let future = prepared();
        probe();
        assert_eq!(block_on(future), 1);
    });
    assert_eq!(probes_in(&report, "prepared"), 2);
}

#[test]
fn every_exit_of_an_impl_future_carries_the_call() {
    #[gpu_timed]
    fn exits(number: u8) -> impl Future<Output = u8> {
        if number == 0 {
            return answer(0);
        }
        answer(match number {
            1 => return answer(1),
            other => other,
        })
    }
    #[gpu_timed]
    fn loops(number: u8) -> impl Future<Output = u8> {
        let mut tried = 0;
        loop {
            match number {
                0 => return answer(0),
                _ if tried == number => break answer(tried),
                _ => tried += 1,
            }
        }
    }
    macro_rules! same {
        ($value:expr) => {
            $value
        };
    }
    #[gpu_timed]
    fn ends_in_macro(number: u8) -> impl Future<Output = u8> {
        if number == 0 {
            return answer(0);
        }
        same! { answer(number) }
    }
    assert_call_covers_future("exits", 3, exits);
    assert_call_covers_future("loops", 3, loops);
    assert_call_covers_future("ends_in_macro", 2, ends_in_macro);
}

#[test]
fn every_branch_that_boxes_a_future_carries_the_call() {
    #[gpu_timed]
    fn branches(number: u8) -> Pin<Box<dyn Future<Output = u8> + Send>> {
        if number == 0 {
            return Box::pin(answer(0));
        }
        match number {
            1 => Box::pin(async { answer(0).await + 1 }),
            _ => {
                if number == 2 {
                    Box::pin(answer(2))
                } else {
                    Box::pin(Box::pin(answer(number)))
                }
            }
        }
    }
    assert_call_covers_future("branches", 4, branches);
}

#[test]
fn a_return_type_that_a_wrapper_would_not_fit_is_left_alone() {
    #[gpu_timed]
    fn jobs() -> Pin<Box<[BoxFuture<'static, u8>]>> {
        Box::pin([])
    }
    #[gpu_timed]
    fn cloneable() -> impl Future<Output = u8> + Clone {
        std::future::ready(2)
    }
    #[gpu_timed]
    fn returns_in_macro(early: bool) -> impl Future<Output = u8> {
        assert!(if early { return answer(0) } else { true });
        answer(1)
    }
    host_report(|| {
        assert!(jobs().is_empty());
        assert_eq!(block_on(cloneable().clone()), 2);
        assert_eq!(block_on(returns_in_macro(true)), 0);
    });
}

#[test]
fn async_trait_methods_are_timed_wherever_the_attribute_stands() {
    #[async_trait]
    trait Service: Sync {
        async fn call(&self, number: u8) -> u8;

        #[gpu_timed]
        async fn provided(&self, number: u8) -> u8 {
            answer(number).await
        }
    }
    struct OnMethod(u8);
    struct Above;
    struct Below;

    #[async_trait]
    impl Service for OnMethod {
        #[gpu_timed(bytes = self.0, fields(number = number))]
        async fn call(&self, number: u8) -> u8 {
            answer(number).await
        }
    }
    #[gpu_timed]
    #[async_trait]
    impl Service for Above {
        async fn call(&self, number: u8) -> u8 {
            answer(number).await
        }
    }
    #[async_trait]
    #[gpu_timed]
    impl Service for Below {
        async fn call(&self, number: u8) -> u8 {
            answer(number).await
        }
    }
    assert_call_covers_future("<OnMethod as Service>::call", 2, |n| OnMethod(1).call(n));
    assert_call_covers_future("<Above as Service>::call", 2, |n| Above.call(n));
    assert_call_covers_future("<Below as Service>::call", 2, |n| Below.call(n));
    assert_call_covers_future("provided", 2, |n| Below.provided(n));
}
