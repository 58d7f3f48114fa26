//! The `gputime` command. Each module imports only from those listed before it.

#![forbid(unsafe_code)]

mod message;

mod input;

mod output;

mod diff;
mod doctor;
mod merge;
mod top;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::message::Result;

/// Prints, follows, merges and compares gputime's saved reports and JSON logs.
#[derive(Parser)]
#[command(name = "gputime", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Print a saved report, or rebuild one from a JSON log
    Report {
        /// A report or a log. Standard input if it is `-` or left out
        file: Option<PathBuf>,
        #[command(flatten)]
        view: output::View,
        #[command(flatten)]
        reader: input::Reader,
    },
    /// Join the reports or logs of many processes, and show the slowest
    Merge(merge::Merge),
    /// Compare two runs call by call. Exits with 1 on a regression
    Diff(diff::Diff),
    /// Follow the reports of running programs
    Top(top::Top),
    /// Say what driver, devices and CUPTI this machine has
    Doctor,
}

fn run(command: Command) -> Result<ExitCode> {
    match command {
        Command::Report { file, view, reader } => {
            let file = file.map_or_else(input::piped, Ok)?;
            view.destination.spare(&[&file])?;
            view.write(reader.read(&file)?, &[])?;
        }
        Command::Merge(merge) => merge.run()?,
        Command::Diff(diff) => return diff.run(),
        Command::Top(top) => top.run()?,
        Command::Doctor => output::print(&doctor::findings())?,
    }
    Ok(ExitCode::SUCCESS)
}

fn main() -> ExitCode {
    run(Arguments::parse().command).unwrap_or_else(|failure| {
        message::say(&failure);
        // As clap does for bad arguments. 1 is kept for a regression.
        ExitCode::from(2)
    })
}
