//! A file that cannot be written gets one message, and neither kills nor hangs the program.

use std::ffi::CString;
use std::fs::{self, File};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::OpenOptionsExt;

use crate::common::*;
use crate::support::*;

/// It checks that timing went on, under the signals' own deadly defaults.
fn program() {
    unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
    if let Ok(bytes) = std::env::var("LIMIT") {
        let [rlim_cur, rlim_max] = [bytes.parse().unwrap(); 2];
        assert_eq!(
            unsafe { libc::setrlimit(libc::RLIMIT_FSIZE, &libc::rlimit { rlim_cur, rlim_max }) },
            0
        );
    }
    let (report, gpu) = (gputime::init(), gpu());
    for calls in [300, 600] {
        work(&gpu, 300);
        assert_eq!(spins(&report.handle().unwrap().report()), calls);
    }
}

#[track_caller]
fn assert_one_message_each(stderr: &str, cause: &str) {
    let messages = Vec::from_iter(stderr.lines().filter(|line| line.starts_with("gputime: ")));
    let count = |what| messages.iter().filter(|it| it.contains(what) && it.contains(cause)).count();
    assert_eq!((count("the report"), count("the timeline"), messages.len()), (1, 1, 3), "{stderr}");
}

fn make_pipes(folder: &Folder) {
    for name in ["run.json", "trace.json"] {
        let path = CString::new(folder.path(name).into_os_string().into_vec()).unwrap();
        assert_eq!(unsafe { libc::mkfifo(path.as_ptr(), 0o600) }, 0);
    }
}

#[test]
fn a_limit_on_size_leaves_the_last_good_save_and_never_the_last_runs() {
    let Some(folder) = Folder::unless(program) else {
        return;
    };
    let _turn = take_turn();
    assert_one_message_each(&folder.run(&[BOTH, &[("LIMIT", "1500")]].concat()), "too large");
    assert_eq!(folder.report("run.json").ended(), Some(false));
    assert!(slices(&folder.path("trace.json")) < 600);
    folder.run(BOTH);
    assert_one_message_each(&folder.run(&[BOTH, &[("LIMIT", "0")]].concat()), "too large");
    assert_eq!(folder.names(), ["run.json", "trace.json"]);
    assert!(folder.names().iter().all(|name| fs::read(folder.path(name)).unwrap().is_empty()));
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_disk() {
    if let Some(folder) = Folder::unless(program) {
        let (_turn, full) =
            (take_turn(), ["GPUTIME_JSON", "GPUTIME_TRACE"].map(|it| (it, "/dev/full")));
        assert_one_message_each(&folder.run(&full), "No space left");
    }
}

#[test]
fn a_pipe_that_nothing_opens() {
    if let Some(folder) = Folder::unless(program) {
        let _turn = take_turn();
        make_pipes(&folder);
        assert_one_message_each(&folder.run(BOTH), "nothing read it");
    }
}

#[test]
fn a_reader_that_stops_or_leaves() {
    let Some(folder) = Folder::unless(program) else {
        return;
    };
    let (_turn, trace) = (take_turn(), &BOTH[1..]);
    make_pipes(&folder);
    let stopped =
        File::options().read(true).custom_flags(libc::O_NONBLOCK).open(folder.path("trace.json"));
    assert_eq!(folder.run(trace).matches("nothing read it").count(), 1);
    drop(stopped.unwrap());
    let program = folder.start(trace);
    drop(File::open(folder.path("trace.json")).unwrap());
    assert_eq!(program.finish(0).matches("Broken pipe").count(), 1);
}

#[test]
fn a_pipe_that_is_read_gets_one_report_and_the_whole_timeline() {
    let Some(folder) = Folder::unless(|| {
        let _report = gputime::init();
        work(&gpu(), 600);
        sleep(1700 * MS);
    }) else {
        return;
    };
    let _turn = take_turn();
    make_pipes(&folder);
    let (program, trace) = (folder.start(BOTH), folder.path("trace.json"));
    let trace = std::thread::spawn(|| fs::read_to_string(trace).unwrap());
    let report = folder.report("run.json");
    assert!(!program.finish(0).contains("cannot write"));
    assert_eq!(
        (spins(&report), trace.join().unwrap().matches(r#""cat":"call""#).count()),
        (600, 600)
    );
}
