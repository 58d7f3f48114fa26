//! Each process finds a file of its own, and the last run's never passes for it.

use std::fs;

use crate::common::*;
use crate::support::*;

fn pauses_first() {
    let _report = gputime::init();
    pause();
    work(&gpu(), std::env::var("CALLS").map_or(3, |calls| calls.parse().unwrap()));
}

#[test]
fn the_last_runs_files_are_gone_once_gputime_is_set_up_even_with_timing_off() {
    let Some(folder) = Folder::unless(pauses_first) else {
        return;
    };
    let _turn = take_turn();
    folder.run(&[BOTH, &[("GPUTIME", "off")]].concat());
    assert_eq!(folder.names(), [""; 0]);
    for switch in ["on", "off"] {
        folder.run(BOTH);
        let found = || (spins(&folder.report("run.json")), slices(&folder.path("trace.json")));
        assert_eq!(found(), (3, 3));
        let mut program = folder.start_to_pause(&[BOTH, &[("GPUTIME", switch)]].concat());
        program.child.kill().and_then(|()| program.child.wait()).unwrap();
        assert_eq!((found(), folder.report("run.json").ended()), ((0, 0), Some(false)));
    }
}

#[test]
fn placeholders_are_filled_and_a_change_of_folder_moves_nothing() {
    let Some(folder) = Folder::unless(|| {
        let _report = gputime::builder().trace("%q{UNSET}.trace").init();
        std::env::set_current_dir("elsewhere").unwrap();
        work(&gpu(), 3);
    }) else {
        return;
    };
    let _turn = take_turn();
    fs::create_dir(folder.path("elsewhere")).unwrap();
    let program = folder.start(&[("GPUTIME_JSON", "run-%q{RANK}-%p-5%%-%h.json"), ("RANK", "7")]);
    let pid = program.child.id();
    assert_eq!(program.finish(0).matches("\"UNSET\", which is not set").count(), 1);
    let names = folder.names();
    let report = folder.report(&names[2]);
    let (host, trace) = (report.run.host.as_deref().unwrap(), format!("{pid}.trace"));
    assert_eq!(names, [&trace, "elsewhere", &format!("run-7-{pid}-5%-{host}.json")]);
    assert_eq!((spins(&report), slices(&folder.path(&trace)), host.is_empty()), (3, 3, false));
}

#[test]
fn ranks_that_start_together_on_one_path_are_told_and_spoil_nothing() {
    let Some(folder) = Folder::unless(pauses_first) else {
        return;
    };
    let _turn = take_turn();
    let start = |calls| folder.start(&[BOTH, &[("CALLS", calls)]].concat());
    let mut ranks = ["1", "2", "3", "4"].map(start);
    ranks.iter_mut().for_each(Program::reach_pause);
    let told = ranks.map(|rank| rank.finish(0).matches("another process is writing").count());
    assert_eq!(told.iter().sum::<usize>(), 6, "{told:?} {:?}", folder.names());
    let names = folder.names();
    let mut reports = Vec::from_iter(names[..4].iter().map(|name| spins(&folder.report(name))));
    let mut traces = Vec::from_iter(names[4..].iter().map(|name| slices(&folder.path(name))));
    reports.sort_unstable();
    traces.sort_unstable();
    assert_eq!((reports, traces), (vec![1, 2, 3, 4], vec![1, 2, 3, 4]));
}

#[test]
fn a_second_layer_with_nothing_to_say_leaves_the_file_alone() {
    let Some(folder) = Folder::unless(|| {
        let (gpu, first) = (gpu(), Timing::new());
        first.run(|| work(&gpu, 3));
        first.handle.report();
        std::mem::forget(Timing::new());
        assert_eq!(spins(&open("run.json".as_ref())), 3);
    }) else {
        return;
    };
    let _turn = take_turn();
    assert_eq!((folder.run(JSON), spins(&folder.report("run.json"))), (String::new(), 3));
}

#[test]
#[cfg(unix)]
fn a_link_stays_a_link_and_a_private_file_stays_private() {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let Some(folder) = Folder::unless(pauses_first) else {
        return;
    };
    let _turn = take_turn();
    symlink("target.json", folder.path("run.json")).unwrap();
    folder.run(JSON);
    fs::set_permissions(folder.path("target.json"), fs::Permissions::from_mode(0o600)).unwrap();
    folder.run(&[JSON, &[("CALLS", "5")]].concat());
    assert!(folder.path("run.json").is_symlink());
    assert_eq!(folder.path("target.json").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(spins(&folder.report("target.json")), 5);
}

#[test]
#[cfg(unix)]
fn a_worker_that_is_forked_before_any_call_has_files_of_its_own() {
    let Some(folder) = Folder::unless(|| {
        let report = gputime::init();
        let child = unsafe { libc::fork() };
        if child == 0 {
            work(&gpu(), 2);
            unsafe { libc::exit(0) };
        }
        assert_eq!(unsafe { libc::waitpid(child, &mut 0, 0) }, child);
        work(&gpu(), 3);
        drop(report);
    }) else {
        return;
    };
    let _turn = take_turn();
    folder.run(BOTH);
    let names = folder.names();
    assert_eq!([0, 1].map(|file| spins(&folder.report(&names[file]))), [2, 3]);
    assert_eq!([2, 3].map(|file| slices(&folder.path(&names[file]))), [2, 3]);
}

#[test]
fn a_program_with_no_layer_is_told_that_it_writes_no_file() {
    let Some(folder) = Folder::unless(|| {
        tracing_subscriber::fmt().with_writer(std::io::sink).init();
        work(&gpu(), 1);
    }) else {
        return;
    };
    let _turn = take_turn();
    assert_eq!(
        [JSON, &[]].map(|variables| folder.run(variables).matches("an earlier run's").count()),
        [1, 0]
    );
}
