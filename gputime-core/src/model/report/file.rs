//! Saves a report as JSON, and opens one.

use std::path::Path;
use std::{fmt, fs, io};

use serde::Deserialize;

use super::{Report, VERSION};

/// Why some text is not a report.
#[derive(Debug)]
pub struct ReadError(String);

impl fmt::Display for ReadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for ReadError {}

impl Report {
    /// The report in its saved format.
    pub fn to_json(&self) -> String {
        // Serialising fails only for a map whose keys are not text, and there is none.
        serde_json::to_string(self).unwrap_or_default() + "\n"
    }

    /// Reads what [`Self::to_json`] wrote, in this release or an earlier one.
    ///
    /// # Errors
    ///
    /// If the text is not a whole report, or is of a later format version.
    pub fn from_json(json: &str) -> Result<Self, ReadError> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u64,
        }
        let json = json.trim_start_matches('\u{feff}');
        let invalid = |error: serde_json::Error| {
            let what =
                if error.is_eof() { "the report is cut off" } else { "not a gputime report" };
            ReadError(format!("{what}: {error}"))
        };
        match serde_json::from_str::<Versioned>(json).map_err(invalid)?.version {
            version if version == u64::from(VERSION) => serde_json::from_str(json).map_err(invalid),
            version => Err(ReadError(format!(
                "the report has format version {version}, and this gputime reads version {VERSION}: \
                 use a newer gputime"
            ))),
        }
    }

    /// Writes [`Self::to_json`] to a file.
    ///
    /// # Errors
    ///
    /// If the file cannot be written.
    pub fn save(&self, path: impl AsRef<Path>) -> io::Result<()> {
        fs::write(path, self.to_json())
    }
}
