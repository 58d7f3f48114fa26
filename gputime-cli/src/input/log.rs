//! Rebuilds a report from a JSON log, one line at a time.

use std::io::{self, BufRead, Read};

use gputime_core::Report;
use gputime_core::internal::{Aggregator, MARKER, counted};
use memchr::memmem;

use super::event::EventReader;
use super::line::{self, Damage};
use crate::message::{Result, warn};

/// Far more than an event needs, with the fields of its spans.
const MOST_LINE_BYTES: usize = 1 << 20;

pub(super) fn rebuild(name: &str, mut text: impl BufRead, skip_damaged: bool) -> Result<Report> {
    let mut log = Log { name, skip_damaged, ..Log::default() };
    let mut line = Vec::new();
    while let Some(is_whole) =
        next_line(&mut text, &mut line).map_err(|error| super::unreadable(name, &error))?
    {
        log.add(line.trim_ascii_end(), is_whole)?;
    }
    // That clears the progress bar, before any warning is written.
    drop(text);
    log.finish()
}

/// Reads a line, or the start of one that is too long, and says whether it is whole.
fn next_line(text: &mut impl BufRead, line: &mut Vec<u8>) -> io::Result<Option<bool>> {
    line.clear();
    let length = text.by_ref().take(MOST_LINE_BYTES as u64).read_until(b'\n', line)?;
    let is_whole = length < MOST_LINE_BYTES || line.ends_with(b"\n");
    if !is_whole {
        text.skip_until(b'\n')?;
    }
    Ok((length > 0).then_some(is_whole))
}

#[derive(Default)]
struct Log<'a> {
    name: &'a str,
    skip_damaged: bool,
    reader: EventReader,
    sums: Aggregator,
    lines: u64,
    events: u64,
    /// A line that stops short. That is damage only if more follows: a killed program leaves one.
    cut_off: Option<u64>,
    skipped: u64,
    first_skipped: Option<u64>,
    /// The first line that looks like an event in some other format, with the remedy.
    lookalike: Option<(u64, &'static str)>,
}

impl Log<'_> {
    fn add(&mut self, line: &[u8], is_whole: bool) -> Result<()> {
        self.lines += 1;
        if let Some(number) = self.cut_off.take_if(|_| !line.is_empty()) {
            self.damaged(number, "it stops short")?;
        }
        if !line::is_marked(line) {
            self.note_lookalike(line);
            return Ok(());
        } else if !is_whole {
            return self.damaged(self.lines, "it is longer than 1 MiB");
        }
        match line::parse(line) {
            Ok(Some(fields)) => {
                if let Some(event) = self.reader.read_fields(fields.kind, fields.iter()) {
                    self.sums.add(event);
                    self.events += 1;
                }
            }
            Ok(None) => self.note_lookalike(line),
            Err(Damage::CutOff) => self.cut_off = Some(self.lines),
            Err(Damage::Other(why)) => self.damaged(self.lines, &why)?,
        }
        Ok(())
    }

    fn damaged(&mut self, number: u64, why: &str) -> Result<()> {
        if !self.skip_damaged {
            return Err(format!(
                "{}:{number}: this gputime line is damaged: {why}. Mend or delete it, or pass \
                 --skip-damaged",
                self.name
            ));
        }
        self.skipped += 1;
        self.first_skipped.get_or_insert(number);
        Ok(())
    }

    fn note_lookalike(&mut self, line: &[u8]) {
        let has = |text: &str| memmem::find(line, text.as_bytes()).is_some();
        if self.events > 0 || self.lookalike.is_some() || !has(MARKER) || !has("total_ns") {
            return;
        }
        let remedy = if has("total_ns\"") || has("total_ns\\\"") {
            "this gputime event is wrapped in other JSON. Unwrap it first, as in `jq -r .log FILE \
             | gputime report`"
        } else {
            "this is a plain-text log. Log as JSON, with `tracing_subscriber::fmt().json()`, or \
             save a report with GPUTIME_JSON=file"
        };
        self.lookalike = Some((self.lines, remedy));
    }

    fn finish(self) -> Result<Report> {
        let name = self.name;
        if let Some(number) = self.cut_off {
            warn(&format!("{name}:{number}: the last line is cut off, and is left out"));
        }
        if let Some(number) = self.first_skipped {
            let lines = counted(self.skipped, "damaged line");
            warn(&format!(
                "{name}:{number}: left out {lines}, from here on; the figures lack them"
            ));
        }
        match self.lookalike {
            _ if self.events > 0 => Ok(self.sums.report()),
            Some((number, remedy)) => Err(format!("{name}:{number}: {remedy}")),
            None => Err(format!(
                "{name}:1: not a report, and no gputime event in its {}. Save a report with \
                 GPUTIME_JSON=file, or log with `tracing_subscriber::fmt().json()` and a filter \
                 that lets the timed functions through, such as RUST_LOG=info",
                counted(self.lines, "line")
            )),
        }
    }
}
