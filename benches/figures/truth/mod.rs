//! Whether a mark can be trusted, judged by the worst readings of programs that are hard to time.

mod conditions;
mod score;

use std::process::exit;

use self::conditions::{CONDITIONS, Rig};
use self::score::Score;
use crate::readings;
use crate::support::{heading, verdict};

const KERNELS_US: [u64; 3] = [20, 100, 1000];

pub fn both_engines() {
    let passes = |engine| {
        let status = crate::part("truth-of-engine").env("GPUTIME_ENGINE", engine).status();
        status.is_ok_and(|status| status.success())
    };
    if ["events", "cupti"].map(passes).contains(&false) {
        exit(1);
    }
}

pub fn of_engine() {
    let engine = std::env::var("GPUTIME_ENGINE").expect("the section names an engine");
    readings::keep();
    let rig = Rig::new();
    heading(&format!("Truth under the {engine} engine, calibrated; errors in µs"));
    println!("{:<24}{:>6}{}", "condition", "spin", Score::headings());
    let mut misses = 0;
    for condition in CONDITIONS {
        for us in KERNELS_US {
            let launched = (condition.run)(&rig, us * 1000);
            let mut readings = readings::take();
            readings.retain(|reading| reading.path.ends_with("timed_spin"));
            let has_events = readings.iter().any(|reading| reading.raw.is_some());
            assert_eq!(has_events, engine == "events", "another engine is in use");
            let score = Score::new(&readings, us as f64, launched);
            let missed = score.misses(condition.aim);
            let verdict = verdict(missed.is_empty());
            println!("{:<24}{us:>6}{score}  {verdict} {}", condition.name, missed.join(", "));
            misses += missed.len();
        }
    }
    if misses > 0 {
        exit(1);
    }
}
