//! Runs the binary, and makes inputs with known figures.

use std::io::{Seek, Write};
use std::process::Command;

use gputime::Report;
use serde_json::{Value, json};
use tempfile::TempDir;

pub const REPORT_V1: &str = include_str!("../fixtures/v1-report.json");
pub const LOG_V1: &str = include_str!("../fixtures/v1-log.jsonl");

/// A scratch folder, in which the command runs.
pub struct Folder(pub TempDir);

#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub out: String,
    pub err: String,
}

impl Folder {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn with(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        std::fs::write(self.0.path().join(name), content).unwrap();
        self
    }

    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_gputime"));
        command.current_dir(&self.0).args(arguments.split_whitespace());
        command
    }

    pub fn run(&self, arguments: &str) -> Ran {
        finish(&mut self.command(arguments))
    }

    pub fn feed(&self, arguments: &str, input: &str) -> Ran {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(input.as_bytes()).and_then(|()| file.rewind()).unwrap();
        finish(self.command(arguments).stdin(file))
    }
}

pub fn finish(command: &mut Command) -> Ran {
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ran { code: output.status.code(), out: text(output.stdout), err: text(output.stderr) }
}

/// Runs `gputime report` on a file named `input`.
pub fn report(content: impl AsRef<[u8]>, options: &str) -> Ran {
    Folder::new().with("input", content).run(&format!("report input {options}"))
}

impl Ran {
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, Some(0), "{self:#?}");
        self.out
    }

    #[track_caller]
    pub fn parsed(self) -> Report {
        Report::from_json(&self.ok()).unwrap()
    }

    #[track_caller]
    pub fn refused(self, texts: &[&str]) {
        assert_eq!((self.code, self.out.as_str()), (Some(2), ""), "{self:#?}");
        assert_has(&self.err, texts);
    }
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no `{part}` in:\n{text}");
    }
}

/// The first line with `part` in it.
#[track_caller]
pub fn line<'a>(text: &'a str, part: &str) -> &'a str {
    text.lines().find(|line| line.contains(part)).unwrap_or_else(|| panic!("no {part}:\n{text}"))
}

pub fn overlay(mut object: Value, more: &Value) -> Value {
    object.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    object
}

/// A log of calls, one after another, each with one kernel. `more` is laid over every event.
pub fn log(path: &str, gpu_ns: impl IntoIterator<Item = u64>, more: Value) -> String {
    let (mut text, mut now) = (String::new(), 1_000_000_000u64);
    for ns in gpu_ns {
        let op = json!({
            "gputime": "op", "name": "kernel", "kind": "kernel", "end_ns": now + ns, "device_name": "A",
        });
        let call = json!({
            "gputime": "call", "ops": 1, "gpu_self_ns": ns, "total_ns": ns + 1000, "host_ns": 1000,
        });
        let both = json!({ "path": path, "start_ns": now, "gpu_ns": ns, "engine": "events" });
        for event in [op, call] {
            text += &format!("{}\n", json!({ "fields": overlay(overlay(event, &both), &more) }));
        }
        now += ns + 1000;
    }
    text
}

/// The log as a filter at INFO would leave it.
pub fn without_operations(log: &str) -> String {
    log.split_inclusive('\n').filter(|line| !line.contains(r#""gputime":"op""#)).collect()
}

/// A row with only the fields that the format requires.
pub fn bare_row(id: &str, calls: u64, gpu_ns: Option<u64>) -> Value {
    json!({
        "id": id, "name": id, "calls": calls, "host_ns": 1, "wait_ns": 0, "gpu_ns": gpu_ns,
        "gpu_self_ns": gpu_ns, "busy_ns": null, "total_ns": 1, "quality": gpu_ns.map(|_| "measured"),
        "captured": 0, "lost": 0,
    })
}

pub fn bare_report(functions: impl IntoIterator<Item = Value>) -> String {
    let functions = Vec::from_iter(functions);
    json!({ "version": 1, "engine": "events", "lost": 0, "pending": 0, "functions": functions })
        .to_string()
}
