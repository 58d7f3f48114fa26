//! The model, for `benches/model.py`, which has processes with different settings take turns.
//!
//! When it is ready, it prints the instant at which gputime was set up. For each line that it reads, it
//! answers a request, and prints the instant at which that began and those at which its steps ended.
//! Timing is off for a request whose line is `off`.

use std::time::SystemTime;

use candle_core::{Device, Result};
use clap::Parser;
use gputime_candle::{Mode, Session};

const PROMPT: u32 = 256;

#[derive(Parser)]
struct Args {
    /// Every step is a replay, and only the first request has a prompt.
    #[arg(long)]
    graph: bool,
    /// Tokens to decode for each request.
    #[arg(long, default_value_t = 64)]
    steps: u32,
    /// Uses CUDA before gputime is set up.
    #[arg(long)]
    late: bool,
    /// Times the start-up too.
    #[arg(long)]
    start_up: bool,
}

fn now() -> String {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos().to_string()
}

fn main() -> Result<()> {
    let args = Args::parse();
    let _device = args.late.then(|| Device::new_cuda(0)).transpose()?;
    let _report = gputime::init();
    let began = now();
    let enabled = gputime::is_enabled();
    gputime::set_enabled(enabled && args.start_up);
    let mut session = Session::load(if args.graph { Mode::Graph } else { Mode::Eager })?;
    let mut token = session.prefill(PROMPT).and_then(|token| session.decode(token))?;
    println!("{began}");

    for (request, line) in std::io::stdin().lines().enumerate() {
        gputime::set_enabled(enabled && line? != "off");
        let mut instants = vec![now()];
        if request == 0 || !args.graph {
            token = session.prefill(PROMPT)?;
        }
        instants.push(now());
        for _ in 0..args.steps {
            token = session.decode(token)?;
            instants.push(now());
        }
        println!("{}", instants.join(" "));
    }
    eprintln!("pool: {} bytes", session.pool_high_water()?);
    Ok(())
}
