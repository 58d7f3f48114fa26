//! Signals, crashes and exits.

use gputime::Report;
use tracing_subscriber::prelude::*;

use crate::common::*;
use crate::support::*;

/// `GPUTIME_TEST_EXITS` is the number of runs for each signal.
#[test]
#[cfg(unix)]
fn a_killed_program_leaves_all_but_its_last_two_seconds() {
    use std::os::unix::process::ExitStatusExt;
    use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

    use libc::{SIGABRT, SIGINT, SIGKILL, SIGTERM};

    let now = || std::time::UNIX_EPOCH.elapsed().unwrap().as_nanos() as u64;
    let Some(folder) = Folder::unless(|| {
        // A shell's background jobs ignore SIGINT.
        unsafe { libc::signal(SIGINT, libc::SIG_DFL) };
        unsafe { libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 }) };
        let (_report, gpu) = (gputime::init(), gpu());
        std::thread::spawn(|| {
            pause();
            std::process::abort()
        });
        loop {
            spin(&gpu, &gpu.stream, 10 * US);
            println!("called at {}", now());
            sleep(50 * MS);
        }
    }) else {
        return;
    };
    let lateness_of = |run: u64| {
        let (signal, name) =
            ([SIGINT, SIGTERM, SIGKILL, SIGABRT][run as usize % 4], format!("{run}.json"));
        let mut program = folder.start_to_pause(&[("GPUTIME_JSON", &name)]);
        let end = now() + fastrand::Rng::with_seed(run).u64(2000 * MS..3000 * MS);
        while now() < end {
            assert_eq!(folder.report(&name).ended(), Some(false));
            sleep(100 * MS);
        }
        let killed = now();
        match signal {
            SIGABRT => drop(program.child.stdin.take()),
            _ => assert_eq!(unsafe { libc::kill(program.child.id() as _, signal) }, 0),
        }
        let lines = program.lines.map(Result::unwrap);
        let calls =
            Vec::from_iter(lines.filter_map(|line| line.rsplit_once("at ")?.1.parse::<u64>().ok()));
        assert_eq!(program.child.wait().unwrap().signal(), Some(signal));
        let report = folder.report(&name);
        assert!(report.ended() == Some(false) && report.to_string().contains("had not ended"));
        // The first call or two may have come before the pause.
        let first_missing = calls.get(spins(&report).saturating_sub(2) as usize);
        first_missing.map_or(0, |called| killed.saturating_sub(*called))
    };
    let gpu = gpu();
    let runs =
        4 * std::env::var("GPUTIME_TEST_EXITS").map_or(4, |runs| runs.parse::<u64>().unwrap());
    undisturbed(|| {
        let (next, worst) = (AtomicU64::new(0), AtomicU64::new(0));
        let turns =
            || std::iter::repeat_with(|| next.fetch_add(1, Relaxed)).take_while(|run| *run < runs);
        std::thread::scope(|threads| {
            for _ in 0..if gpu.is_simulated() { 20 } else { 8 } {
                threads.spawn(|| {
                    turns().for_each(|run| _ = worst.fetch_max(lateness_of(run), Relaxed))
                });
            }
        });
        let worst = worst.into_inner();
        println!("the worst of {runs} files lacks {} ms", worst / MS);
        tolerance(worst <= 2000 * MS, format_args!("a file lacks {worst} ns"));
    });
}

#[test]
fn a_reader_never_finds_a_file_broken_or_older() {
    let Some(folder) = Folder::unless(|| {
        let (report, gpu) = (gputime::init(), gpu());
        println!("paused");
        for _ in 0..300 {
            work(&gpu, 1);
            report.handle().unwrap().report();
        }
        pause();
    }) else {
        return;
    };
    let _turn = take_turn();
    let (mut program, mut seen) = (folder.start_to_pause(JSON), vec![0]);
    let began = std::time::Instant::now();
    while program.child.try_wait().unwrap().is_none() {
        seen.push(spins(&folder.report("run.json")));
        seen.dedup();
        if seen.last() == Some(&300) {
            // There the last save overwrites a file that it finds open for two seconds.
            if cfg!(windows) {
                break;
            }
            drop(program.child.stdin.take());
        }
        assert!(began.elapsed() < 4 * LONG, "the file stays at {:?} calls", seen.last());
    }
    assert!(seen.is_sorted() && seen.len() > 2, "{seen:?}");
    program.finish(0);
    let last = folder.report("run.json");
    assert_eq!(
        (spins(&last), last.ended(), folder.names()),
        (300, Some(true), vec!["run.json".to_owned()])
    );
}

#[test]
#[cfg(unix)]
fn an_exit_saves_and_prints_even_pending_work_under_an_open_call() {
    let Some(folder) = Folder::unless(|| {
        #[gputime::gpu_timed]
        fn train(gpu: &Gpu) {
            (0..5).for_each(|_| spin(gpu, &gpu.stream, 10 * MS));
            let _in_mid_line = std::io::stderr().lock();
            std::process::exit(3);
        }
        let _report = gputime::init();
        train(&gpu());
    }) else {
        return;
    };
    let _turn = take_turn();
    let (stderr, report) = (folder.start(BOTH).finish(3), folder.report("run.json"));
    assert_eq!(
        (spins(&report), report.ended(), slices(&folder.path("trace.json"))),
        (5, Some(true), 5)
    );
    assert_eq!(row(&report, "train").gpu_ns, row(&report, "spin").gpu_ns);
    assert_eq!(stderr.matches("wall time").count(), 1, "{stderr}");
    assert!(
        stderr.lines().any(|line| line.starts_with("train") && line.contains("running")),
        "{stderr}"
    );
}

#[test]
#[cfg(unix)]
fn an_exit_does_not_wait_for_a_long_kernel_and_says_what_is_pending() {
    let Some(folder) = Folder::unless(|| {
        let (_report, gpu) = (gputime::init(), gpu());
        spin(&gpu, &gpu.stream, 4000 * MS);
        std::process::exit(0);
    }) else {
        return;
    };
    let _turn = take_turn();
    assert!(folder.run(JSON).contains("1 call pending"));
    assert_eq!(folder.report("run.json").pending, 1);
}

#[test]
#[cfg(unix)]
fn an_exit_before_any_call_prints_nothing_and_no_signal_is_caught() {
    let Some(folder) = Folder::unless(|| {
        let _report = gputime::init();
        for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGABRT, libc::SIGXFSZ, libc::SIGHUP] {
            assert!(unsafe { libc::signal(signal, libc::SIG_DFL) } <= libc::SIG_IGN);
        }
        std::process::exit(0);
    }) else {
        return;
    };
    assert_eq!((folder.run(JSON), folder.report("run.json").ended()), (String::new(), Some(true)));
}

#[test]
fn a_layer_whose_handle_was_never_kept_is_saved_all_the_same() {
    let Some(folder) = Folder::unless(|| {
        tracing_subscriber::registry().with(gputime::layer().0).init();
        work(&gpu(), 3);
        pause();
    }) else {
        return;
    };
    let _turn = take_turn();
    let program = folder.start_to_pause(JSON);
    eventually(|| spins(&folder.report("run.json")) == 3);
    // With no news there is no save.
    let saved = std::fs::read(folder.path("run.json")).unwrap();
    sleep(1700 * MS);
    assert_eq!(saved, std::fs::read(folder.path("run.json")).unwrap());
    program.finish(0);
    assert_eq!(folder.report("run.json").ended(), Some(true));
}

#[test]
fn the_file_is_the_report_that_the_guard_left() {
    let Some(folder) = Folder::unless(|| {
        let (guard, gpu) = (gputime::init(), gpu());
        work(&gpu, 2);
        let report: Report = guard.handle().unwrap().report();
        assert_eq!((&report, report.ended()), (&open("run.json".as_ref()), None));
        drop(guard);
        work(&gpu, 2);
        sleep(1700 * MS);
    }) else {
        return;
    };
    let _turn = take_turn();
    assert_eq!(folder.run(JSON), folder.report("run.json").to_string());
}

#[test]
fn a_sampled_run_is_saved_when_the_calls_that_it_left_out_have_been_counted() {
    let Some(folder) = Folder::unless(|| {
        #[gputime::gpu_timed(fields(number = number))]
        fn step(number: u64) {
            // Each is the slowest yet, so the report names the last that was timed.
            sleep(10 * MS + number * 100 * US);
        }
        let _report = gputime::init();
        println!("paused");
        (1..=160).for_each(step);
    }) else {
        return;
    };
    let _turn = take_turn();
    undisturbed(|| {
        let mut program = folder.start_to_pause(&[JSON, &[("GPUTIME_SAMPLE", "4")]].concat());
        while program.child.try_wait().unwrap().is_none() {
            let report = folder.report("run.json");
            let numbers = report.slowest.iter().map(|call| call.fields["number"].parse().unwrap());
            let last: Option<u64> = numbers.max();
            let calls = report.function("step").map(|row| row.calls + 1);
            tolerance(calls >= last, format_args!("{calls:?} calls, of at least {last:?}"));
            // The first call is timed, and then one of each four.
            let left_out = last.map_or(0, |last| last.saturating_sub(2 + last / 4));
            let counted = report.skipped.unwrap_or(0);
            tolerance(counted >= left_out, format_args!("{counted} of at least {left_out}"));
            sleep(50 * MS);
        }
        assert_eq!(row(&folder.report("run.json"), "step").calls, 160);
    });
}
