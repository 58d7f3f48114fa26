//! A JSON array in a file that is whole after every write.

use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::path::Path;

const CLOSE: &[u8] = b"\n]\n";

/// Nothing is held back: a global subscriber is never dropped, and a killed process runs no code.
pub(super) struct ArrayFile {
    file: File,
    /// Where the closing bracket is. A pipe gets none, which the trace format allows.
    end: Option<u64>,
}

impl ArrayFile {
    pub(super) fn create(path: &Path) -> io::Result<Self> {
        let file = File::create(path)?;
        let end = file.metadata()?.is_file().then_some(0);
        Ok(Self { file, end })
    }

    /// Adds `text`, and closes the array after it.
    pub(super) fn append(&mut self, text: &mut Vec<u8>) -> io::Result<()> {
        let Some(end) = &mut self.end else {
            return self.file.write_all(text);
        };
        let length = text.len() as u64;
        text.extend_from_slice(CLOSE);
        let mut file = &self.file;
        let mut write_at =
            |text, at| file.seek(SeekFrom::Start(at)).and_then(|_| file.write_all(text));
        let written = write_at(&text[..], *end);
        if written.is_ok() {
            *end += length;
        } else {
            // The disk may have filled part-way. What came before is still worth opening.
            let _ = self.file.set_len(*end).and_then(|()| write_at(CLOSE, *end));
        }
        written
    }
}
