//! A JSON array in a file that is whole after every write.

use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};

use crate::disk::{Claim, open_or_give_up, write_or_give_up};

const CLOSE: &[u8] = b"\n]\n";

/// Nothing is held back: a global subscriber is never dropped, and a killed process runs no code.
pub(super) struct ArrayFile {
    file: File,
    /// Where the closing bracket is. A pipe gets none, which the trace format allows.
    end: Option<u64>,
}

impl ArrayFile {
    pub(super) fn create(claim: &mut Claim) -> io::Result<Self> {
        let file = claim.hold(open_or_give_up)?;
        let end = file.metadata()?.is_file().then_some(0);
        end.map_or(Ok(()), |end| file.set_len(end))?;
        Ok(Self { file, end })
    }

    /// Adds `text`, and closes the array after it.
    pub(super) fn append(&mut self, text: &mut Vec<u8>) -> io::Result<()> {
        let Some(end) = &mut self.end else {
            return write_or_give_up(&self.file, text);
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
