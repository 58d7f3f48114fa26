//! Standard output, or a file.

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;

use gputime_core::internal::takes_colour;

use crate::message::Result;

#[derive(clap::Args)]
pub struct Destination {
    /// Write to this file, not to standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl Destination {
    fn file(&self) -> Option<&PathBuf> {
        self.output.as_ref().filter(|path| path.as_os_str() != "-")
    }

    pub fn extension(&self) -> Option<&str> {
        self.file()?.extension()?.to_str()
    }

    pub fn has_colour(&self) -> bool {
        self.file().is_none() && takes_colour(&io::stdout())
    }

    /// Refuses to write over an input. `merge *.json -o all.json`, run again, would also count
    /// everything twice.
    pub fn spare(&self, inputs: &[&PathBuf]) -> Result<()> {
        let Some(output) = self.file().and_then(|path| path.canonicalize().ok()) else {
            return Ok(());
        };
        match inputs.iter().find(|input| input.canonicalize().is_ok_and(|input| input == output)) {
            Some(input) => Err(format!(
                "{}: it is both an input and the output. Write to another file",
                input.display()
            )),
            None => Ok(()),
        }
    }

    pub fn write(&self, text: &str) -> Result<()> {
        let Some(path) = self.file() else {
            return print(text);
        };
        fs::write(path, text)
            .map_err(|error| format!("{}: cannot write it: {error}", path.display()))
    }
}

/// A reader that has seen enough, such as `head`, is no failure, and changes no exit status.
pub fn print(text: &str) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(format!("cannot write to standard output: {error}"))
        }
        _ => Ok(()),
    }
}

pub(super) fn print_aside(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}
