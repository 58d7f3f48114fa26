use proptest::prelude::*;

use super::*;

const LEAD: Nanos = 1_700_000_000 * SECOND;
const SECOND: Nanos = 1000 * MILLISECOND;

/// For each ticket, the start and duration of its operations.
type Results = Vec<(u32, Result<Vec<(Nanos, Nanos)>, Loss>)>;

struct Rig {
    matcher: Matcher<u32>,
    delivery: Delivery,
    now: Nanos,
    fault_seen: Nanos,
    split: bool,
}

impl Rig {
    fn new() -> Self {
        Self {
            matcher: Matcher::new(),
            delivery: Delivery::default(),
            now: SECOND,
            fault_seen: 0,
            split: false,
        }
    }

    fn call(&mut self, correlation: u32, effect: Effect) {
        let buffers = SerialRange { first: 4, last: 5 };
        let is_single = effect == Effect::Launch;
        let replay =
            Replay { returned: 150, cost: 0, content: Content::Plain, device: 0, stream: None };
        let replay = (effect == Effect::Replay).then_some(replay);
        let ticket = Stub { correlation, name: "cu", effect, is_single, began: 100, buffers }
            .ticket(replay, 0);
        self.matcher.add(ticket, correlation);
    }

    fn record(&mut self, correlation: u32, start: Nanos, duration: Nanos) -> &mut Activity {
        let activity = Activity {
            is_pageable: false,
            correlation,
            kind: OpKind::Kernel,
            start: (LEAD + start) as u64,
            end: (LEAD + start + duration) as u64,
            device: Some(0),
            stream: 7,
            bytes: None,
            node: 0,
            name: None,
            launch: None,
        };
        self.delivery.activities.push(activity);
        self.delivery.activities.last_mut().unwrap()
    }

    fn resolve(&mut self) -> Results {
        let mut results = Results::new();
        let times = |op: &Finished| (op.reading.start, op.reading.duration);
        let Self { now, fault_seen, split, .. } = *self;
        self.matcher.resolve(
            &mut self.delivery,
            &Pass {
                names: &Names::default(),
                meter: &Meter::default(),
                now,
                lead: LEAD,
                fault_seen,
                stopped: false,
                split,
                biases: BTreeMap::new(),
            },
            |id, outcome| {
                results.push((id, outcome.map(|ops| ops.iter().map(times).collect())));
            },
        );
        results
    }
}

proptest! {
    #![proptest_config(crate::base::seeded())]

    #[test]
    fn records_find_their_calls_in_any_order_and_across_the_wrap(
        order in Just((0..40u32).collect::<Vec<_>>()).prop_shuffle(),
        early in 0..40usize,
    ) {
        let id = |call: u32| (u32::MAX - 19).wrapping_add(call);
        let mut rig = Rig::new();
        order[..early].iter().for_each(|call| _ = rig.record(id(*call), 200, (call + 1).into()));
        prop_assert_eq!(rig.resolve(), []);
        (0..40).for_each(|call| rig.call(id(call), Effect::Launch));
        order[early..].iter().for_each(|call| _ = rig.record(id(*call), 200, (call + 1).into()));
        let expected: Results = (0..40).map(|call| (id(call), Ok(vec![(200, (call + 1).into())]))).collect();
        prop_assert_eq!(rig.resolve(), expected);
    }
}

#[test]
fn a_stale_record_is_not_given_to_a_call_that_reuses_its_id() {
    let mut rig = Rig::new();
    rig.record(1, 200, 999);
    for _ in 0..3 {
        rig.resolve();
        rig.now += SECOND;
    }
    rig.call(1, Effect::Launch);
    rig.record(1, 300, 5);
    assert_eq!(rig.resolve(), [(1, Ok(vec![(300, 5)]))]);
}

/// What becomes of a launch, a copy and a replay whose records came in a crowd, before a trim.
fn after_a_trim(added_until: Nanos) -> Results {
    let mut rig = Rig::new();
    (0..MOST_ORPHANS as u32 / 2).for_each(|id| _ = rig.record(id, 200 + 10 * Nanos::from(id), 5));
    rig.resolve();
    rig.matcher.shrink(added_until);
    rig.call(0, Effect::Launch);
    rig.call(1, Effect::Transfer);
    rig.call(2, Effect::Replay);
    rig.resolve()
}

#[test]
fn a_trim_keeps_the_records_whose_tickets_may_be_on_their_way() {
    for added_until in [0, SECOND + MILLISECOND] {
        let expected = [0, 1, 2].map(|id| (id, Ok(vec![(200 + 10 * Nanos::from(id), 5)])));
        assert_eq!(after_a_trim(added_until), expected);
    }
}

#[test]
fn a_ticket_that_comes_after_a_trim_has_freed_its_records_is_a_loss() {
    let expected = [0, 1, 2].map(|id| (id, Err(Loss::NoRecord)));
    assert_eq!(after_a_trim(SECOND + ORPHAN_LIFE / 2), expected);
}

#[test]
fn so_is_one_whose_records_have_expired_in_whole_or_in_part() {
    let mut rig = Rig::new();
    rig.record(1, 200, 5);
    rig.record(2, 210, 5);
    for _ in 0..3 {
        rig.resolve();
        rig.now += SECOND;
    }
    rig.call(1, Effect::Transfer);
    rig.call(2, Effect::Replay);
    rig.record(2, 220, 5);
    assert_eq!(rig.resolve(), [1, 2].map(|id| (id, Err(Loss::NoRecord))));
}

#[test]
fn a_slow_copy_with_no_record_is_no_loss_while_nothing_has_been_freed() {
    let mut rig = Rig::new();
    (1..MOST_ORPHANS as u32 / 2).for_each(|id| _ = rig.record(id, 200, 5));
    rig.resolve();
    rig.matcher.shrink(SECOND);
    rig.call(0, Effect::Transfer);
    assert_eq!(rig.resolve(), [(0, Ok(vec![]))]);
}

#[test]
fn a_replay_waits_for_all_its_buffers_and_is_one_operation_unless_split() {
    for (split, expected) in [(false, vec![(200, 150)]), (true, vec![(200, 60), (300, 50)])] {
        let mut rig = Rig { split, ..Rig::new() };
        rig.call(1, Effect::Replay);
        rig.record(1, 300, 50);
        rig.delivery.outstanding = vec![1, 5, 9];
        assert_eq!(rig.resolve(), []);
        rig.record(1, 200, 60);
        rig.delivery.outstanding = vec![1, 9];
        assert_eq!(rig.resolve(), [(1, Ok(expected))]);
    }
}

#[test]
fn a_zero_timestamp_is_a_loss_and_names_a_fault_if_there_was_one() {
    for (fault_seen, loss) in [(0, Loss::NoRecord), (500, Loss::DeviceFault)] {
        let mut rig = Rig { fault_seen, ..Rig::new() };
        rig.call(1, Effect::Launch);
        rig.record(1, 200, 5).end = 0;
        assert_eq!(rig.resolve(), [(1, Err(loss))]);
    }
}

#[test]
fn dropped_records_are_losses_but_an_empty_copy_is_not() {
    let mut rig = Rig::new();
    // The calls begin at 100.
    rig.delivery.dropped_at = Some(99);
    rig.call(1, Effect::Transfer);
    assert_eq!(rig.resolve(), [(1, Ok(vec![]))]);

    rig.delivery.dropped_at = Some(100);
    [(2, Effect::Transfer), (3, Effect::Launch), (4, Effect::Replay)]
        .into_iter()
        .for_each(|(id, effect)| rig.call(id, effect));
    rig.record(4, 200, 5);
    assert_eq!(rig.resolve(), [2, 3, 4].map(|id| (id, Err(Loss::NoRecord))));
}

#[test]
fn a_step_of_the_wall_clock_moves_no_work_outside_its_call() {
    let mut rig = Rig::new();
    (1..=4).for_each(|id| rig.call(id, Effect::Launch));
    rig.record(1, -3600 * SECOND, 50);
    rig.record(2, 3600 * SECOND, 50);
    rig.record(3, 200, 3600 * SECOND);
    rig.record(4, 200, -3600 * SECOND);
    let bad = Err(Loss::BadReading);
    let expected =
        [(1, Ok(vec![(100, 50)])), (2, Ok(vec![(SECOND - 50, 50)])), (3, bad.clone()), (4, bad)];
    assert_eq!(rig.resolve(), expected);
}

#[test]
fn a_lap_with_the_times_of_another_replay_is_still_a_bound() {
    let mut rig = Rig::new();
    for (id, began) in [(1, 100), (2, 200)] {
        rig.call(id, Effect::Replay);
        let ticket = &mut rig.matcher.tickets.back_mut().unwrap().0;
        ticket.stub.began = began;
        ticket.replay = Some(Replay {
            returned: began,
            cost: 0,
            content: Content::Unknown,
            device: 0,
            stream: Some(1),
        });
        rig.record(id, 19 * MILLISECOND, MILLISECOND);
    }
    let until_the_end = |began| Ok(vec![(began, 20 * MILLISECOND - began)]);
    assert_eq!(rig.resolve(), [(1, until_the_end(100)), (2, until_the_end(200))]);
}
