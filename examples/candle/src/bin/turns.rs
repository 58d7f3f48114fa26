//! The model, for `benches/model.py`, which has processes with different settings take turns.
//!
//! It prints an empty line when it is ready. For each line that it reads, it answers a request, and
//! prints the instant at which that began and those at which its steps ended.

use std::time::SystemTime;

use candle_core::Result;
use clap::Parser;
use gputime_candle::{Mode, Session};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

const PROMPT: u32 = 256;
const STEPS: usize = 64;

#[derive(Parser)]
struct Args {
    /// Every step is a replay, and only the first request has a prompt.
    #[arg(long)]
    graph: bool,
    /// Leaves timing off once the engine has started.
    #[arg(long)]
    paused: bool,
    /// Times the start-up too.
    #[arg(long)]
    start_up: bool,
    /// Logs each window on standard error.
    #[arg(long)]
    windows: bool,
}

fn now() -> String {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos().to_string()
}

fn main() -> Result<()> {
    let args = Args::parse();
    let (layer, handle) = gputime::layer();
    let subscriber = tracing_subscriber::registry().with(layer);
    if args.windows {
        let log = tracing_subscriber::fmt::layer().with_ansi(false).with_writer(std::io::stderr);
        let windows = Targets::new().with_target("gputime::window", LevelFilter::INFO);
        subscriber.with(log.with_filter(windows)).init();
    } else {
        subscriber.init();
    }
    let enabled = gputime::is_enabled();
    gputime::set_enabled(enabled && args.start_up);
    let mut session = Session::load(if args.graph { Mode::Graph } else { Mode::Eager })?;
    let mut token = session.prefill(PROMPT).and_then(|token| session.decode(token))?;
    println!();

    for (request, _) in std::io::stdin().lines().enumerate() {
        gputime::set_enabled(enabled && !args.paused);
        let mut instants = vec![now()];
        if request == 0 || !args.graph {
            token = session.prefill(PROMPT)?;
        }
        instants.push(now());
        for _ in 0..STEPS {
            token = session.decode(token)?;
            instants.push(now());
        }
        println!("{}", instants.join(" "));
    }
    eprintln!("{}", handle.report());
    Ok(())
}
