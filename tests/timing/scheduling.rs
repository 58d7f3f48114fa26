//! The collector is scheduled as the process was, and takes none of its signals.

#![cfg(target_os = "linux")]

use crate::common::*;
use crate::limits::nothing;
use crate::threads::{install, report};

/// The lines of `/proc` and the numbers that say how a thread is scheduled and signalled.
fn traits(thread: i32) -> (String, i32, i32, u64) {
    let status = std::fs::read_to_string(format!("/proc/self/task/{thread}/status")).unwrap();
    let line = |key| status.lines().find_map(|line| line.strip_prefix(key)).unwrap().trim();
    let policy = unsafe { libc::sched_getscheduler(thread) };
    let niceness = unsafe { libc::getpriority(libc::PRIO_PROCESS, thread as _) };
    let blocked = u64::from_str_radix(line("SigBlk:"), 16).unwrap();
    (line("Cpus_allowed_list:").to_owned(), policy, niceness, blocked)
}

fn collector() -> i32 {
    let mut threads = std::fs::read_dir("/proc/self/task").unwrap().map(Result::unwrap);
    let is_named = |name: String| name == "gputime\n";
    let found =
        threads.find(|task| std::fs::read_to_string(task.path().join("comm")).is_ok_and(is_named));
    found.unwrap().file_name().to_str().unwrap().parse().unwrap()
}

#[test]
fn the_collector_does_not_take_after_the_thread_that_starts_it() {
    own_process(&[], || {
        let (handle, this) = (install(), unsafe { libc::gettid() });
        let (cores, policy, niceness, _) = traits(this);
        unsafe {
            let mut core = std::mem::zeroed();
            libc::CPU_SET(libc::sched_getcpu() as usize, &mut core);
            assert_eq!(libc::sched_setaffinity(0, size_of_val(&core), &core), 0);
            assert_eq!(libc::sched_setscheduler(0, libc::SCHED_BATCH, &std::mem::zeroed()), 0);
            // Only a process with the privilege can undo a higher niceness.
            if libc::setpriority(libc::PRIO_PROCESS, 0, niceness - 1) == 0 {
                assert_eq!(libc::setpriority(libc::PRIO_PROCESS, 0, niceness + 5), 0);
            }
        }
        let before = traits(this);
        nothing();
        assert_eq!(row(&report(&handle), "nothing").calls, 1);
        assert_eq!(traits(this), before);

        let found = traits(collector());
        assert_eq!((found.0, found.1, found.2), (cores, policy, niceness));
        let is_blocked = |signal: i32| found.3 >> (signal - 1) & 1 == 1;
        let signals = [libc::SIGTERM, libc::SIGINT, libc::SIGCHLD, libc::SIGUSR1, libc::SIGRTMIN()];
        assert!(signals.into_iter().all(is_blocked) && !is_blocked(libc::SIGSEGV));
    });
}
