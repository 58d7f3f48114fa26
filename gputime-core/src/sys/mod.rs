//! What the operating system gives: clocks, threads, libraries, file locks, and word of a fork or an exit.
//!
//! Each platform's file has the same functions, so nothing above this folder asks which it is on.

mod bypass;
#[cfg_attr(unix, path = "unix_files.rs")]
#[cfg_attr(windows, path = "windows_files.rs")]
mod files;
mod filtered;
mod life;
#[cfg(target_os = "linux")]
mod linux;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod platform;
mod retry;

use std::sync::LazyLock;
use std::thread::Builder;
use std::time::{Duration, Instant, SystemTime};

pub(crate) use self::bypass::Bypass;
pub(crate) use self::files::{FileLock, open_at_once, past_readers, unlocked_stderr};
pub(crate) use self::filtered::Sorting;
pub(crate) use self::life::{
    before_exit, is_forked_child, may_call_driver, unless_exiting, watch_for_exit, watch_for_fork,
};
pub(crate) use self::platform::{
    CUPTI_NAMES, DRIVER_NAMES, cupti_folders, file_of, host_name, is_cupti, loaded_library, now,
    on_fork, spawn, thread_cpu_time, thread_name,
};
pub(crate) use self::retry::retry_while;
use crate::base::{Nanos, unsigned};

/// How far another clock is ahead of [`now`], by the quickest of three readings of it.
pub(crate) fn lead_of(read: impl Fn() -> Option<Nanos>) -> Option<Nanos> {
    let sample = |_| {
        let before = now();
        let time = read()?;
        let window = now() - before;
        Some((window, time - before - window / 2))
    };
    (0..3).filter_map(sample).min().map(|(_, lead)| lead)
}

/// A reading of [`now`] as time since the Unix epoch. The offset is fixed at first use, so a step
/// of the wall clock changes no duration.
pub(crate) fn unix_time(time: Nanos) -> u64 {
    static LEAD: LazyLock<Option<Nanos>> =
        LazyLock::new(|| lead_of(|| Some(SystemTime::UNIX_EPOCH.elapsed().ok()?.as_nanos() as _)));
    unsigned(time + LEAD.unwrap_or(0))
}

/// Does `work` on a thread from [`spawn`], and waits for it no longer than `patience`.
pub(crate) fn apart(patience: Duration, work: impl FnOnce() + Send + 'static) {
    let Ok(thread) = spawn(Builder::new().name("gputime-files".into()), work) else {
        return;
    };
    let began = Instant::now();
    while !thread.is_finished() {
        if began.elapsed() > patience {
            return;
        }
        std::thread::sleep(Duration::from_micros(100));
    }
    let _ = thread.join();
}

/// Shrinks a list, and gives the pages that it leaves back to the system. An allocator would keep
/// them for the thread that filled the list, and so keep as much again for each thread.
pub(crate) fn shrink<T>(items: &mut Vec<T>, capacity: usize) {
    let kept = capacity.saturating_sub(items.len());
    platform::discard(items.spare_capacity_mut().get_mut(kept..).unwrap_or_default());
    items.shrink_to(capacity);
}

/// Starts to fetch memory that this thread will soon write, and that another core used last.
pub(crate) fn prefetch<T>(address: *const T, bytes: usize) {
    for _line in (0..bytes).step_by(64).map(|offset| address.wrapping_byte_add(offset)) {
        // SAFETY: it is only a hint, and cannot fault whatever the address.
        #[cfg(target_arch = "x86_64")]
        unsafe {
            std::arch::asm!("prefetchw [{}]", in(reg) _line, options(nostack, readonly, preserves_flags));
        }
    }
}
