//! `gputime top`: follows the files that running programs keep.

mod fleet;
mod follow;
mod recent;
mod screen;
mod view;

use std::io::{self, IsTerminal, Write};
use std::num::NonZeroU64;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use self::fleet::Fleet;
use self::follow::{Followed, State};
use self::recent::Order;
use self::view::{Choice, Frame};
use crate::message::Result;

const TICK: Duration = Duration::from_millis(100);
/// How long plain text waits for a file, or for its next save.
const PATIENCE: Duration = Duration::from_secs(3);
const PLAIN_WIDTH: usize = 100;

#[derive(clap::Args)]
pub struct Top {
    /// For each process, the file that GPUTIME_JSON names. Quote a pattern, as in 'rank*.json', to find later ones too
    #[arg(required = true)]
    files: Vec<PathBuf>,
    /// Put the largest first among each function's callees, or names in order
    #[arg(short, long, default_value = "gpu")]
    sort: Order,
    /// Keep the rows whose names contain this text, in any case
    #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
    filter: String,
    /// Print plain text up to N times, a second apart. The default is once if the output is not a terminal
    #[arg(long, value_name = "N")]
    frames: Option<NonZeroU64>,
}

impl Top {
    pub fn run(self) -> Result<()> {
        let mut fleet = Fleet::new(self.files);
        fleet.look();
        let has_screen = io::stdout().is_terminal() && !console::is_dumb();
        let is_plain = self.frames.is_some() || !has_screen;
        // A program may be about to start. A screen waits for it without end.
        let (began, is_missing) = (Instant::now(), |it: &Followed| it.state() == State::Missing);
        while is_plain && fleet.all.iter().all(is_missing) && began.elapsed() < PATIENCE {
            std::thread::sleep(TICK);
            fleet.look();
        }
        let stops =
            |it: &Followed| it.state() == State::Failed || is_plain && it.latest().is_none();
        if fleet.all.iter().all(stops) {
            return Err(fleet.all.swap_remove(0).failure.unwrap_or_default());
        }
        let choice = Choice { order: self.sort, filter: self.filter, process: None };
        match is_plain {
            true => print(&mut fleet, &choice, self.frames.map_or(1, NonZeroU64::get)),
            false => screen::show(&mut fleet, choice),
        }
        .or_else(|error| match error.kind() {
            io::ErrorKind::BrokenPipe => Ok(()),
            _ => Err(format!("cannot write to standard output: {error}")),
        })
    }
}

/// It stops early once every run has ended.
fn print(fleet: &mut Fleet, choice: &Choice, frames: u64) -> io::Result<()> {
    for frame in 0..frames {
        let began = Instant::now();
        // What is recent takes two saves to tell.
        let is_early = |it: &Followed| it.state() == State::Running && it.baseline().is_none();
        while fleet.all.iter().any(is_early)
            || frame > 0 && began.elapsed() < Duration::from_secs(1)
        {
            std::thread::sleep(TICK);
            fleet.look();
            if began.elapsed() > PATIENCE {
                break;
            }
        }
        let Frame { heading, processes, caption, tree, .. } =
            Frame::new(&fleet.all, choice, PLAIN_WIDTH);
        let lines = [vec![heading], processes, vec![String::new(), caption], tree].concat();
        writeln!(io::stdout(), "{}{}", if frame > 0 { "\n" } else { "" }, lines.join("\n"))?;
        if fleet.all.iter().all(|it| it.state() == State::Ended) {
            break;
        }
    }
    Ok(())
}
