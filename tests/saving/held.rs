//! Windows does not replace a file that a reader has open.

use std::fs::File;
use std::io::{Read, Seek, Write};
use std::os::windows::fs::OpenOptionsExt;
use std::time::Instant;

use gputime::Report;

use crate::common::*;
use crate::support::*;

/// As C and Python open a file.
const SHARING_WRITES: u32 = 3;
/// As .NET does.
const SHARING_ONLY_READS: u32 = 1;
const REPORTS: u64 = 20;

/// It pauses before its calls and after them.
fn program() {
    let (report, gpu) = (gputime::init(), gpu());
    pause();
    for _ in 0..REPORTS {
        work(&gpu, 1);
        report.handle().unwrap().report();
    }
    pause();
}

/// Opens the file, and lets the program make its calls.
fn hold(folder: &Folder, program: &mut Program, sharing: u32) -> File {
    let mut options = File::options();
    options.read(true).share_mode(sharing);
    let file = options.open(folder.path("run.json")).unwrap();
    writeln!(program.child.stdin.as_ref().unwrap()).unwrap();
    program.reach_pause();
    file
}

fn read(mut file: &File) -> Report {
    let mut text = String::new();
    file.rewind().and_then(|()| file.read_to_string(&mut text)).unwrap();
    Report::from_json(&text).unwrap()
}

#[test]
fn a_file_is_not_changed_under_its_reader_and_catches_up_once_it_is_closed() {
    let Some(folder) = Folder::unless(program) else {
        return;
    };
    let _turn = take_turn();
    for sharing in [SHARING_WRITES, SHARING_ONLY_READS] {
        let mut program = folder.start_to_pause(JSON);
        let file = hold(&folder, &mut program, sharing);
        assert_eq!(spins(&read(&file)), 0);
        drop(file);
        eventually(|| spins(&folder.report("run.json")) == REPORTS);
        let stderr = program.finish(0);
        assert_eq!(stderr.matches("another program has it open").count(), 1, "{stderr}");
        assert_eq!(folder.names(), ["run.json"]);
    }
}

#[test]
fn the_last_save_waits_for_a_reader_that_shuts_writers_out() {
    let Some(folder) = Folder::unless(program) else {
        return;
    };
    let _turn = take_turn();
    undisturbed(|| {
        let mut program = folder.start_to_pause(JSON);
        let file = hold(&folder, &mut program, SHARING_ONLY_READS);
        drop(program.child.stdin.take());
        sleep(500 * MS);
        drop(file);
        let stderr = program.finish(0);
        tolerance(folder.report("run.json").ended() == Some(true), stderr);
    });
}

#[test]
fn a_reader_that_stays_does_not_hold_up_each_report_or_cost_the_last() {
    let Some(folder) = Folder::unless(program) else {
        return;
    };
    let _turn = take_turn();
    undisturbed(|| {
        let mut program = folder.start_to_pause(JSON);
        let began = Instant::now();
        let file = hold(&folder, &mut program, SHARING_WRITES);
        let took = began.elapsed().as_nanos() as u64;
        // The first waits 500 ms for the reader.
        tolerance(took < REPORTS * 250 * MS, format_args!("{REPORTS} reports took {took} ns"));
        // The end must not queue behind a long retry of the failed save.
        sleep(1700 * MS);
        let stderr = program.finish(0);
        if stderr.contains("without waiting") {
            return tolerance(false, stderr);
        }
        let last = read(&file);
        assert_eq!((spins(&last), last.ended()), (REPORTS, Some(true)));
    });
}
