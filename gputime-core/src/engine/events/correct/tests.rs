use proptest::prelude::*;

use super::*;

const US: Nanos = MICROSECOND;
/// An H100's, in round figures.
const BIAS: Bias =
    Bias { busy: 4 * US, since_return: 6 * US, since_call: 10 * US, least_since_call: 9 * US };

/// A launch whose call and end record are held up by these times.
#[derive(Clone, Copy, Debug, Default)]
struct Stalls {
    before_hand_over: Nanos,
    after_hand_over: Nanos,
    before_end_record: Nanos,
}

/// What is made of a kernel of `work`, on a stream that is busy until `free_at`.
fn read(work: Nanos, stalls: Stalls, free_at: Nanos, delay: Nanos) -> Corrected {
    let (began, called, latency) = (0, US, 4 * US);
    let handed_over = called + 4 * US + stalls.before_hand_over;
    let returned = handed_over + stalls.after_hand_over;
    let closed = returned + US + stalls.before_end_record;
    let start = free_at.max(called + 2 * US);
    let end = (free_at + BIAS.busy).max(handed_over + BIAS.since_return) + work;
    let end = end.max(closed + latency);
    let fired = Fired { raw: end - start, end: Some(Placed { time: end, error: 0 }) };
    let enqueue = Enqueue { began, called, returned, closed, ..Enqueue::default() };
    correct(fired, Shape::Launch, &enqueue, Some(BIAS), delay)
}

fn measured(duration: Nanos) -> Corrected {
    Corrected { duration, doubt: 0, calibrated: true, stalled: false }
}

#[test]
fn an_undisturbed_launch_is_measured_on_an_idle_stream_and_a_busy_one() {
    for free_at in [0, 500 * US] {
        assert_eq!(read(20 * US, Stalls::default(), free_at, 0), measured(20 * US));
    }
    assert_eq!(read(0, Stalls::default(), 0, 0), measured(FLOOR));
}

#[test]
fn a_stall_matters_only_on_a_starved_stream_and_beside_short_work() {
    let stalls = Stalls { before_hand_over: 100 * US, ..Stalls::default() };
    assert_eq!(read(100 * US, stalls, 500 * US, 0), measured(100 * US));
    let Corrected { duration, doubt, .. } = read(50_000 * US, stalls, 0, 0);
    assert_eq!((duration / (100 * US), doubt), (500, 0));
    let Corrected { duration, doubt, .. } = read(100 * US, stalls, 0, 0);
    assert_eq!((duration, duration - doubt), (201 * US, 100 * US));
}

#[test]
fn what_other_streams_may_have_added_is_doubt() {
    let found = read(100 * US, Stalls::default(), 500 * US, 30 * US);
    assert_eq!((found.duration, found.doubt), (100 * US, 30 * US));
}

fn stall() -> impl Strategy<Value = Nanos> {
    prop_oneof![Just(0), 0..10 * US, 0..2000 * US]
}

proptest! {
    #![proptest_config(crate::base::seeded())]

    #[test]
    fn a_mark_is_true_wherever_the_host_stalls(
        work in prop_oneof![0..200 * US, 0..5000 * US],
        (before_hand_over, after_hand_over, before_end_record) in (stall(), stall(), stall()),
        free_at in stall(),
    ) {
        let stalls = Stalls { before_hand_over, after_hand_over, before_end_record };
        let Corrected { duration, doubt, .. } = read(work, stalls, free_at, 0);
        let margin = (5 * US).max(work / 50);
        prop_assert!(duration + margin >= work, "{duration} ns is short");
        prop_assert!(duration - doubt <= work + margin, "{duration} ns less {doubt} ns is long");
    }
}
