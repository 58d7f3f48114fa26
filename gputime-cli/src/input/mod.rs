//! From a file, or standard input, to a report.

mod event;
mod line;
mod log;
mod sniff;

use std::fs::File;
use std::io::{self, BufReader, IsTerminal, Read};
use std::path::{Path, PathBuf};

use encoding_rs_io::DecodeReaderBytesBuilder;
use gputime_core::Report;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use self::sniff::Content;
use crate::message::Result;

/// What is said of a run whose file is not its last save.
pub const CUT_SHORT: &str = "had not ended when it was saved: it is still running, or was killed";

const STDIN: &str = "-";
const HEAD_BYTES: usize = 64 << 10;
/// A report is read whole. Its tables are capped, so a larger file is something else.
const MOST_REPORT_BYTES: u64 = 512 << 20;

/// How inputs are read.
#[derive(clap::Args)]
pub struct Reader {
    /// Leave out a log's damaged gputime lines with a warning, instead of failing
    #[arg(long)]
    skip_damaged: bool,
}

impl Reader {
    /// Opens a saved report, or rebuilds one from a log. The content decides which.
    pub fn read(&self, path: &Path) -> Result<Report> {
        Self::read_as(path, Some(self))
    }

    /// For a file that is read again and again, which a log is too long for.
    pub fn read_saved(path: &Path) -> Result<Report> {
        Self::read_as(path, None)
    }

    fn read_as(path: &Path, of_logs: Option<&Self>) -> Result<Report> {
        let name = name(path);
        let unreadable = |error| unreadable(&name, &error);
        let (bytes, length) = open(path).map_err(unreadable)?;
        let mut text =
            DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
        let mut head = Vec::new();
        text.by_ref().take(HEAD_BYTES as u64).read_to_end(&mut head).map_err(unreadable)?;
        match sniff::content(&head, head.len() < HEAD_BYTES) {
            Content::Wrong(why) => Err(format!("{name}:1: {why}")),
            Content::Report => {
                text.take(MOST_REPORT_BYTES).read_to_end(&mut head).map_err(unreadable)?;
                saved_report(&name, &head)
            }
            Content::Log => {
                let Some(Self { skip_damaged }) = of_logs else {
                    return Err(format!(
                        "{name}: this is not a report, as GPUTIME_JSON=file saves it"
                    ));
                };
                let text = progress(&name, length).wrap_read(head.chain(text));
                log::rebuild(&name, BufReader::with_capacity(HEAD_BYTES, text), *skip_damaged)
            }
        }
    }
}

/// Standard input, unless the user would be left at a silent prompt.
pub fn piped() -> Result<PathBuf> {
    if io::stdin().is_terminal() {
        return Err("name a report or a log, or pipe one in".to_owned());
    }
    Ok(STDIN.into())
}

pub fn check_stdin_once(paths: &[&PathBuf]) -> Result<()> {
    match paths.iter().filter(|path| is_stdin(path)).count() {
        0 | 1 => Ok(()),
        _ => Err("standard input can be read only once: give `-` for one input at most".to_owned()),
    }
}

/// What messages call an input.
pub fn name(path: &Path) -> String {
    if is_stdin(path) { "(standard input)".to_owned() } else { path.display().to_string() }
}

fn is_stdin(path: &Path) -> bool {
    path == Path::new(STDIN)
}

fn unreadable(name: &str, error: &io::Error) -> String {
    match error.kind() {
        io::ErrorKind::IsADirectory => format!("{name}: this is a folder. Name the files in it"),
        _ => format!("{name}: cannot read it: {error}"),
    }
}

/// The bytes, and how many there are if that is known.
fn open(path: &Path) -> io::Result<(Box<dyn Read>, Option<u64>)> {
    if is_stdin(path) {
        return Ok((Box::new(io::stdin().lock()), None));
    }
    // Windows would only say that access is denied.
    if path.is_dir() {
        return Err(io::ErrorKind::IsADirectory.into());
    }
    let file = File::open(path)?;
    let metadata = file.metadata()?;
    Ok((Box::new(file), metadata.is_file().then_some(metadata.len())))
}

fn saved_report(name: &str, json: &[u8]) -> Result<Report> {
    let json = str::from_utf8(json).map_err(|error| {
        let line = 1 + memchr::memchr_iter(b'\n', &json[..error.valid_up_to()]).count();
        format!("{name}:{line}: the report is not UTF-8, or is cut off. Save it again")
    })?;
    Report::from_json(json).map_err(|error| {
        format!("{name}: {error}. A report is one whole JSON object, as GPUTIME_JSON=file saves it")
    })
}

/// It draws on standard error, and only if that is a terminal.
fn progress(name: &str, length: Option<u64>) -> ProgressBar {
    let (bar, template) = match length {
        Some(length) => (ProgressBar::new(length), "{msg} {wide_bar} {bytes}/{total_bytes} {eta}"),
        None => (ProgressBar::no_length(), "{msg} {bytes} ({bytes_per_sec})"),
    };
    let style = ProgressStyle::with_template(template).unwrap_or_else(|_| bar.style());
    bar.with_style(style)
        .with_message(gputime_core::internal::printable(name))
        .with_finish(ProgressFinish::AndClear)
}
