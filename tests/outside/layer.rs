//! The layer, beside `fmt`.

mod work;

use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::prelude::*;

fn main() {
    let (layer, handle) = gputime::layer();
    let log = tracing_subscriber::fmt::layer().with_filter(LevelFilter::INFO);
    tracing_subscriber::registry().with(layer).with(log).init();
    work::run();
    println!("{}", handle.report());
}
