//! The calls that a sample leaves out are still counted, and so is their host time.

use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::time::Instant;

use gputime::gpu_timed;

use crate::common::*;

/// So that each function's first call is timed, and no other.
const RARELY: &[(&str, &str)] = &[("GPUTIME_SAMPLE", "4000000000")];

#[gpu_timed]
fn callee() {}

#[gpu_timed(target = "requests", level = "debug")]
fn request(ns: u64) {
    callee();
    sleep(ns);
}

fn skipped(timing: &Timing) -> Vec<Fields> {
    timing.events.matching(|event| event.text("gputime") == "skipped")
}

fn numbers(timing: &Timing, field: &str) -> impl Iterator<Item = u64> {
    skipped(timing).into_iter().map(move |event| event.number(field).unwrap())
}

#[test]
fn outermost_calls_are_summed_for_each_subscriber() {
    own_process(RARELY, || {
        let (first, second) = (Timing::new(), Timing::new());
        first.run(|| request(0));
        let began = Instant::now();
        for ns in [MS, 20 * MS, MS] {
            first.run(|| request(ns));
            (0..2).for_each(|_| second.run(|| request(0)));
        }
        let took = began.elapsed().as_nanos() as u64;
        assert!(gputime::flush(LONG).complete);

        assert_eq!([&first, &second].map(|timing| numbers(timing, "calls").sum::<u64>()), [3, 6]);
        let host: u64 = numbers(&first, "host_ns").sum();
        let longest = numbers(&first, "max_host_ns").max().unwrap();
        let extent =
            numbers(&first, "end_ns").max().unwrap() - numbers(&first, "start_ns").min().unwrap();
        assert!([20 * MS, longest, host - 2 * MS, host, extent, took].is_sorted());
        for event in skipped(&first) {
            assert_eq!(
                ["name", "path", "target", "level"].map(|field| event.text(field)),
                ["request", "timing::skipped::request", "requests", "DEBUG"]
            );
            assert_eq!(event.number("sample"), Some(4_000_000_000));
        }
    });
}

#[test]
fn a_future_counts_once_from_its_first_poll_to_its_end() {
    #[gpu_timed]
    async fn waits() {
        let mut polls = [Poll::Pending, Poll::Ready(())].into_iter();
        std::future::poll_fn(|_| polls.next().unwrap()).await;
    }
    own_process(RARELY, || {
        let (timing, mut context) = (Timing::new(), Context::from_waker(Waker::noop()));
        timing.run(|| {
            for _ in 0..3 {
                let mut future = pin!(waits());
                while future.as_mut().poll(&mut context).is_pending() {
                    sleep(5 * MS);
                }
            }
            // It is cancelled.
            assert!(pin!(waits()).poll(&mut context).is_pending());
        });
        assert!(gputime::flush(LONG).complete);
        assert_eq!(numbers(&timing, "calls").sum::<u64>(), 3);
        assert!(numbers(&timing, "host_ns").sum::<u64>() >= 10 * MS);
    });
}

#[test]
fn with_no_flush_they_come_about_once_a_second_and_when_the_program_rests() {
    own_process(RARELY, || {
        let (timing, began, mut calls) = (Timing::new(), Instant::now(), 0);
        timing.run(|| request(0));
        while skipped(&timing).is_empty() {
            assert!(began.elapsed() < LONG);
            timing.run(|| request(MS));
            calls += 1;
        }
        timing.run(|| request(0));
        eventually(|| numbers(&timing, "calls").sum::<u64>() == calls + 1);
        // A stall of a quarter of a second counts as a rest.
        assert!(skipped(&timing).len() as u128 <= began.elapsed().as_millis() / 250);
    });
}
