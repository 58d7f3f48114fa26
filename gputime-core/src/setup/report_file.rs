//! Which saves reach the report's file, and what is said when one fails.

use std::io;
use std::time::Duration;

use crate::base::warn;
use crate::disk::{Place, WholeFile, is_held, is_refusal};
use crate::model::report::Report;

/// Why a report is saved.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Occasion {
    /// So that a bad path is named at once, and the last run's file does not pass for this one's.
    Start,
    News,
    /// By `Handle::report`.
    Asked,
    /// The program has dropped its guard or its last handle.
    End,
    /// The process or the layer is ending, and the program has not asked for a last report.
    Exit,
}

impl Occasion {
    pub(super) fn is_last(self) -> bool {
        matches!(self, Self::End | Self::Exit)
    }

    /// Whether it is neither the first save nor the last.
    fn is_midway(self) -> bool {
        matches!(self, Self::News | Self::Asked)
    }

    /// How long to wait for a reader to close the file. The last save may queue behind another, and
    /// the two must fit in the program's own patience.
    fn patience(self, was_held: bool) -> Duration {
        Duration::from_millis(match (self.is_midway(), was_held) {
            (true, true) => 10,
            (true, false) => 500,
            (false, _) => 2000,
        })
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Outcome {
    Written,
    NotDue,
    Failed,
}

/// All the layers of a process that name one path share it.
pub(super) struct ReportFile {
    place: Place,
    /// With the id of the process that opened it.
    file: Option<(u32, WholeFile)>,
    is_written: bool,
    has_rows: bool,
    /// A reader was in the way of the last save.
    is_held: bool,
    has_named_reader: bool,
    has_complained: bool,
}

impl ReportFile {
    pub(super) fn new(place: Place) -> Self {
        Self {
            place,
            file: None,
            is_written: false,
            has_rows: false,
            is_held: false,
            has_named_reader: false,
            has_complained: false,
        }
    }

    pub(super) fn save(&mut self, report: &Report, occasion: Occasion) -> Outcome {
        let (pid, is_empty) = (std::process::id(), report.functions.is_empty());
        if self.file.as_ref().is_some_and(|(owner, _)| *owner != pid) {
            // Forked before anything was timed. A child that times nothing needs no file.
            if is_empty {
                return Outcome::NotDue;
            }
            *self = Self::new(self.place.clone());
        }
        let (_, file) = self.file.get_or_insert_with(|| (pid, WholeFile::new(self.place.path())));
        let is_due = match occasion {
            // With timing off, only the last run's file needs to go.
            _ if is_empty && report.off && !file.path().is_file() => false,
            Occasion::Asked | Occasion::End => true,
            Occasion::Exit if file.is_stream => !self.is_written,
            _ => !file.is_stream && (!is_empty || !self.has_rows),
        };
        if !is_due {
            return Outcome::NotDue;
        }
        let patience = occasion.patience(self.is_held);
        let written = write(file, report.to_json().as_bytes(), occasion, patience);
        self.is_held = written.as_ref().is_err_and(is_held);
        if let Err(error) = &written
            && self.is_held
        {
            if !std::mem::replace(&mut self.has_named_reader, true) {
                warn(format_args!(
                    "cannot replace the report at {:?} for now, probably because another program \
                     has it open: {error}",
                    file.path()
                ));
            }
        } else if let Err(error) = &written
            && !std::mem::replace(&mut self.has_complained, true)
        {
            let until = match occasion {
                Occasion::News if is_refusal(error) => " while the program runs",
                _ => "",
            };
            warn(format_args!("cannot write the report to {:?}{until}: {error}", file.path()));
        }
        if written.is_err() && !self.is_written && !file.is_stream && file.path().is_file() {
            // It is still the last run's. To empty it needs no room.
            let _ = file.overwrite(b"");
        }
        self.is_written |= written.is_ok();
        self.has_rows |= written.is_ok() && !is_empty;
        written.map_or(Outcome::Failed, |()| Outcome::Written)
    }
}

fn write(
    file: &mut WholeFile,
    text: &[u8],
    occasion: Occasion,
    patience: Duration,
) -> io::Result<()> {
    if file.is_stream {
        return file.overwrite(text);
    }
    match file.replace(text, patience) {
        // To overwrite it may break a read, so that is kept for when it would stay wrong.
        Err(error) if is_held(&error) && !occasion.is_midway() => file.overwrite(text),
        Err(error) if is_refusal(&error) && occasion != Occasion::News => file.overwrite(text),
        replaced => replaced,
    }
}
