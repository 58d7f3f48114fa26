//! Which part of a model that you did not write takes the GPU's time?
//!
//! The model is candle-transformers' Llama, unmodified. It enters `tracing` spans of its own, and
//! `GPUTIME_SPANS=candle_transformers` makes each of them a row below the functions that are timed here.

use std::sync::mpsc;
use std::thread;
use std::time::Instant;

use candle_core::{Error, Result};
use clap::Parser;
use gputime_candle::{Mode, Session};

#[derive(Parser)]
struct Args {
    /// Threads, each with a model and a stream of its own.
    #[arg(long, default_value_t = 1)]
    threads: usize,
    /// Captures a step as a graph, and replays it.
    #[arg(long)]
    graph: bool,
    /// Tokens in the prompt.
    #[arg(long, default_value_t = 256)]
    prompt: u32,
    /// Tokens to decode.
    #[arg(long, default_value_t = 64)]
    steps: u32,
}

fn main() -> Result<()> {
    let args = Args::parse();
    let _report = gputime::init();
    let enabled = gputime::is_enabled();
    // Start-up takes seconds, which would dwarf the steps.
    gputime::set_enabled(false);

    let speed = thread::scope(|scope| {
        // Nothing is sent: a thread goes on when the other side has hung up.
        let (loading, all_loaded) = mpsc::channel::<()>();
        let spawn = |_| {
            let (loading, (hold, start), args) = (loading.clone(), mpsc::channel::<()>(), &args);
            let wait = move || {
                drop(loading);
                let _ = start.recv();
            };
            (hold, scope.spawn(move || converse(args, wait)))
        };
        let (holds, threads): (Vec<_>, Vec<_>) = (0..args.threads).map(spawn).unzip();
        drop(loading);
        let _ = all_loaded.recv();
        gputime::set_enabled(enabled);
        drop(holds);
        let speeds = threads.into_iter().map(|thread| thread.join());
        speeds.map(|speed| speed.map_err(|_| Error::msg("a thread panicked"))?).sum::<Result<f64>>()
    })?;
    println!("{speed:.1} tokens a second");
    Ok(())
}

/// Returns the tokens a second, after the first step.
fn converse(args: &Args, wait_for_others: impl FnOnce()) -> Result<f64> {
    let mut session = Session::load(if args.graph { Mode::Graph } else { Mode::Eager })?;
    println!("Running on {}.", session.gpu_name()?);
    let first = session.prefill(args.prompt)?;
    let second = session.decode(first)?;
    wait_for_others();

    let again = session.prefill(args.prompt)?;
    if (again, session.decode(again)?) != (first, second) {
        candle_core::bail!("the same prompt gave other tokens");
    }
    let start = Instant::now();
    (1..args.steps).try_fold(second, |token, _| session.decode(token))?;
    Ok(f64::from(args.steps.saturating_sub(1)) / start.elapsed().as_secs_f64())
}
