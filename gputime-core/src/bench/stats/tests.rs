use fastrand::Rng;

use super::*;

/// Skewed, with a median of exactly 100 µs.
fn draw(random: &mut Rng, scale_ns: f64) -> u64 {
    (100_000.0 + scale_ns * (-(1.0 - random.f64()).ln() - 2f64.ln())) as u64
}

fn draws(random: &mut Rng, count: usize, scale_ns: f64) -> Vec<u64> {
    (0..count).map(|_| draw(random, scale_ns)).collect()
}

fn holds_the_median(samples: &[u64]) -> bool {
    let (low, high) = Sorted::new(samples).interval();
    (low..=high).contains(&100_000)
}

#[test]
fn the_interval_has_the_ranks_of_the_sign_test() {
    for (count, ranks) in [(1, (1, 1)), (6, (1, 6)), (10, (2, 9)), (30, (10, 21)), (100, (40, 61))]
    {
        assert_eq!(Sorted::new(&Vec::from_iter(1..=count)).interval(), ranks);
    }
}

#[test]
fn the_interval_holds_the_true_median_95_times_in_100() {
    let mut random = Rng::with_seed(1);
    for count in [30, 100, 400] {
        let held = (0..1000).filter(|_| holds_the_median(&draws(&mut random, count, 5e3))).count();
        assert!((935..985).contains(&held), "{held} of 1000, with {count} samples");
    }
}

#[test]
fn stopping_when_precise_keeps_that_coverage() {
    let mut random = Rng::with_seed(2);
    for scale_ns in [1e3, 2e3, 3e3] {
        let holds = |_: &u32| {
            let mut samples = draws(&mut random, FIRST_LOOK, scale_ns);
            while !Sorted::new(&samples).is_precise(0.005) {
                let more = next_look(samples.len()) - samples.len();
                samples.extend(draws(&mut random, more, scale_ns));
            }
            holds_the_median(&samples)
        };
        let held = (0..1000).filter(holds).count();
        assert!(held >= 930, "{held} of 1000, at a scale of {scale_ns} ns");
    }
}

#[test]
fn precision_needs_enough_samples_and_is_no_finer_than_the_clock() {
    assert!(!Sorted::new(&[2_000; FIRST_LOOK - 1]).is_precise(0.5));
    assert!(Sorted::new(&[2_000, 2_032].repeat(20)).is_precise(0.0));
    assert!(Sorted::new(&[2_048, 3_072].repeat(20)).is_precise(0.0));
    assert!(!Sorted::new(&[2_000, 9_000].repeat(20)).is_precise(0.005));
}

#[test]
fn drift_is_found_with_its_size_and_sign() {
    let mut samples = draws(&mut Rng::with_seed(3), 300, 1e3);
    samples.iter_mut().zip(0..).for_each(|(ns, index)| *ns += 20 * index);
    assert!((0.035..0.045).contains(&drift(&samples).unwrap()));
    samples.reverse();
    assert!((-0.045..-0.033).contains(&drift(&samples).unwrap()));
}

#[test]
fn noise_is_not_taken_for_drift() {
    let mut random = Rng::with_seed(4);
    for count in [24, 30, 300] {
        let found = (0..1000).filter_map(|_| drift(&draws(&mut random, count, 2e4))).count();
        assert!(found <= 3, "{found} of 1000, with {count} samples");
    }
}

#[test]
fn times_settle_only_once_they_have_stopped_falling() {
    let mut random = Rng::with_seed(5);
    let sample = |run: u64| draw(&mut random, 200.0) + 1_000 * 60u64.saturating_sub(run);
    let samples: Vec<_> = (0..120).map(sample).collect();
    let settled = (0..120).find(|count| has_settled(&samples[..*count])).unwrap();
    assert!((70..=85).contains(&settled), "after {settled}");
    assert!(has_settled(&samples[96..]));
}

#[test]
fn outliers_are_counted_on_both_sides_and_a_tick_is_not_one() {
    let mut samples: Vec<_> = (0..100).map(|index| 100_000 + 10 * index).collect();
    samples.extend([50_000, 150_000, 900_000]);
    assert_eq!(Sorted::new(&samples).outliers(), 3);
    assert_eq!(Sorted::new(&[[2_000; 20].as_slice(), &[2_032]].concat()).outliers(), 0);
}

#[test]
fn the_plot_keeps_the_order_and_shows_steady_times_flat() {
    assert_eq!(plot(&[1_000, 1_000, 8_000, 8_000, 4_000, 4_000], 3).0, "▁█▄");
    assert_eq!(plot(&[100_000, 100_032, 100_000], 60).0, "▁▁▁");
}
