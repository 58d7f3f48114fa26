//! Tells from the start of a file what it is.

use std::fmt;

use memchr::memmem;
use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};

pub(super) enum Content {
    Report,
    /// Or anything unknown: a log may begin with any line at all.
    Log,
    /// What it is instead, and the remedy.
    Wrong(&'static str),
}

/// The keys that a report begins with, as saved or with its keys sorted.
const REPORT_KEYS: [&str; 4] = ["version", "engine", "devices", "functions"];
const LOG_KEYS: [&str; 4] = ["fields", "level", "message", "gputime"];
/// gzip, zstd, xz and zip.
const COMPRESSED: [&[u8]; 4] = [b"\x1f\x8b", b"\x28\xb5\x2f\xfd", b"\xfd7zXZ", b"PK\x03\x04"];

pub(super) fn content(head: &[u8], is_whole_file: bool) -> Content {
    let head = head.trim_ascii();
    if head.is_empty() && is_whole_file {
        return Content::Wrong(
            "it is empty. Run the program with GPUTIME_JSON=file, and see that the disk has room",
        );
    }
    if COMPRESSED.iter().any(|magic| head.starts_with(magic)) {
        return Content::Wrong(
            "it is compressed. Unpack it into a pipe, as in `zcat FILE | gputime report`",
        );
    }

    let mut keys = Vec::new();
    let mut json = serde_json::Deserializer::from_slice(head);
    let more_follows = json.deserialize_map(Keys(&mut keys)).is_ok() && json.end().is_err();
    let has = |key: &&str| keys.iter().any(|found| found == key);
    let is_list = head.strip_prefix(b"[").is_some_and(|r| r.trim_ascii_start().starts_with(b"{"));
    if has(&"traceEvents") || is_list && memmem::find(head, b"\"ph\"").is_some() {
        return Content::Wrong(
            "this is a Chrome trace, which Perfetto opens. For a report, run the program with \
             GPUTIME_JSON=file",
        );
    }
    if is_list && super::line::is_marked(head) {
        return Content::Wrong(
            "the events are in a JSON list. Give one a line, as in `jq -c '.[]' FILE | gputime report`",
        );
    }
    // A log's first line may well have a `version`, so it takes more to claim one.
    let is_report = if more_follows {
        ["version", "functions"].iter().all(has)
    } else {
        REPORT_KEYS.iter().any(has) && !LOG_KEYS.iter().any(has)
    };
    if is_report { Content::Report } else { Content::Log }
}

/// Collects an object's keys, and keeps them even if the object is cut off.
struct Keys<'a>(&'a mut Vec<String>);

impl<'de> Visitor<'de> for Keys<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(key) = map.next_key()? {
            self.0.push(key);
            map.next_value::<IgnoredAny>()?;
        }
        Ok(())
    }
}
