//! How do I make criterion report GPU time, and not the time to enqueue?
//!
//! Run it with `-- --bench` to measure. Without that, criterion only checks that it works.

use std::error::Error;
use std::time::Duration;

use criterion::Criterion;
use gputime_testkit::{Gpu, enqueue_spin};

fn main() -> Result<(), Box<dyn Error>> {
    let gpu = Gpu::new()?;
    println!("{}", gpu.banner());

    let mut criterion = Criterion::default()
        .warm_up_time(Duration::from_millis(500))
        .measurement_time(Duration::from_secs(2))
        .configure_from_args();
    let settings = gputime::benchmark::named("spin");
    criterion.bench_function("spin for 10 µs", |bencher| {
        let work = || enqueue_spin(&gpu.stream, &gpu.spin, Duration::from_micros(10));
        bencher.iter_custom(|runs| settings.sum(&gpu.stream, runs, work).expect("a working GPU"));
    });
    criterion.final_summary();
    Ok(())
}
