//! A folder for a test's files, and a program that runs in it.

use std::io::{BufRead, BufReader, Lines};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use gputime::Report;
use tempfile::TempDir;

use crate::common::*;

pub struct Folder {
    folder: TempDir,
    test: String,
}

/// The running test again, as a program.
pub struct Program {
    pub child: Child,
    pub lines: Lines<BufReader<ChildStdout>>,
}

impl Folder {
    /// In the program that the test starts, it runs `program` instead.
    pub fn unless(program: impl FnOnce()) -> Option<Self> {
        if is_child() {
            program();
            return None;
        }
        let test = std::thread::current().name().unwrap().to_owned();
        Some(Self { folder: TempDir::new().unwrap(), test })
    }

    pub fn path(&self, name: &str) -> std::path::PathBuf {
        self.folder.path().join(name)
    }

    pub fn start(&self, variables: &[(&str, &str)]) -> Program {
        let mut child = Command::new(std::env::current_exe().unwrap())
            .args([&self.test, "--exact", "--nocapture"])
            .current_dir(&self.folder)
            .env("GPUTIME_TEST_CHILD", "1")
            .envs(variables.iter().copied())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        Program { lines: BufReader::new(child.stdout.take().unwrap()).lines(), child }
    }

    /// Returns once it has called [`pause`].
    pub fn start_to_pause(&self, variables: &[(&str, &str)]) -> Program {
        let mut program = self.start(variables);
        program.reach_pause();
        program
    }

    /// Returns its standard error.
    pub fn run(&self, variables: &[(&str, &str)]) -> String {
        self.start(variables).finish(0)
    }

    #[track_caller]
    pub fn report(&self, name: &str) -> Report {
        open(&self.path(name))
    }

    pub fn names(&self) -> Vec<String> {
        let entries = std::fs::read_dir(&self.folder).unwrap();
        let mut names =
            Vec::from_iter(entries.map(|it| it.unwrap().file_name().into_string().unwrap()));
        names.sort();
        names
    }
}

impl Program {
    /// Until it has called [`pause`].
    pub fn reach_pause(&mut self) {
        assert!(self.lines.any(|line| line.unwrap().ends_with("paused")));
    }

    /// Lets it go on to its end, and returns its standard error.
    #[track_caller]
    pub fn finish(self, code: i32) -> String {
        let output = self.child.wait_with_output().unwrap();
        let stderr = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(code), "{}\n{stderr}", output.status);
        stderr
    }
}

/// Waits for the test to send a line, or to close its input.
pub fn pause() {
    println!("paused");
    std::io::stdin().lines().next();
}

#[track_caller]
pub fn open(path: &Path) -> Report {
    Report::from_json(&std::fs::read_to_string(path).unwrap()).unwrap()
}

pub fn spins(report: &Report) -> u64 {
    report.function("spin").map_or(0, |row| row.calls)
}

/// Makes so many calls, and waits for their events.
pub fn work(gpu: &Gpu, calls: u64) {
    (0..calls).for_each(|_| spin(gpu, &gpu.stream, 10 * US));
    assert!(gputime::flush(LONG).complete);
}

pub const JSON: &[(&str, &str)] = &[("GPUTIME_JSON", "run.json")];
pub const BOTH: &[(&str, &str)] = &[("GPUTIME_JSON", "run.json"), ("GPUTIME_TRACE", "trace.json")];

/// How many calls of `spin` a timeline has.
#[track_caller]
pub fn slices(path: &Path) -> usize {
    let records: Vec<serde_json::Value> =
        serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    records.iter().filter(|record| record["cat"] == "call").count()
}
