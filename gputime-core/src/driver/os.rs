//! Clocks, memory and facts about threads, from the operating system.

use std::sync::LazyLock;
use std::time::SystemTime;

use libloading::Library;

pub(crate) use super::ticks::now;
use crate::base::{Nanos, unsigned};

#[inline]
fn read(clock: libc::clockid_t) -> Nanos {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: it writes one `timespec`.
    unsafe { libc::clock_gettime(clock, &mut time) };
    time.tv_sec as Nanos * 1_000_000_000 + time.tv_nsec as Nanos
}

/// The clock of [`now`], exactly, and after all the instructions that come before.
#[inline]
pub(crate) fn system_now() -> Nanos {
    read(libc::CLOCK_MONOTONIC)
}

/// The CPU time that this thread has used.
pub(crate) fn thread_cpu_time() -> Nanos {
    read(libc::CLOCK_THREAD_CPUTIME_ID)
}

/// How far the wall clock is ahead of [`now`] at this moment.
pub(crate) fn wall_clock_lead() -> Nanos {
    let sample = || {
        let before = system_now();
        let wall = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as Nanos;
        let window = system_now() - before;
        (window, wall - before - window / 2)
    };
    sample().min(sample()).min(sample()).1
}

/// A reading of [`now`] as time since the Unix epoch. The offset is fixed at first use, so a step
/// of the wall clock changes no duration.
pub(crate) fn unix_time(time: Nanos) -> u64 {
    static LEAD: LazyLock<Nanos> = LazyLock::new(wall_clock_lead);
    unsigned(time + *LEAD)
}

/// Starts to fetch memory that this thread will soon write, and that another core used last.
#[inline(always)]
pub(crate) fn prefetch<T>(address: *const T, bytes: usize) {
    for offset in (0..bytes).step_by(64) {
        let line = address.wrapping_byte_add(offset);
        // SAFETY: it is only a hint, and cannot fault whatever the address.
        #[cfg(target_arch = "x86_64")]
        unsafe {
            std::arch::asm!("prefetchw [{}]", in(reg) line, options(nostack, readonly, preserves_flags));
        }
        let _ = line;
    }
}

/// Shrinks a list, and gives the pages that it leaves back to the system. An allocator would keep
/// them for the thread that filled the list, and so keep as much again for each thread.
pub(crate) fn shrink<T>(items: &mut Vec<T>, capacity: usize) {
    /// A multiple of any size of page.
    const PAGES: usize = 64 << 10;
    let kept = capacity.saturating_sub(items.len());
    let spare = items.spare_capacity_mut().get_mut(kept..).unwrap_or_default();
    let (start, bytes) = (spare.as_mut_ptr().cast::<u8>(), size_of_val(spare));
    let skipped = start.align_offset(PAGES);
    let whole = bytes.saturating_sub(skipped) / PAGES * PAGES;
    if whole > 0 {
        // SAFETY: the pages lie within the list's spare room, whose contents do not matter.
        unsafe { libc::madvise(start.add(skipped).cast(), whole, libc::MADV_DONTNEED) };
    }
    items.shrink_to(capacity);
}

/// The library of that name, if the process has loaded it already.
pub(super) fn loaded_library(name: &str) -> Option<Library> {
    let flags = libc::RTLD_LAZY | libc::RTLD_NOLOAD;
    // SAFETY: with `RTLD_NOLOAD` no initialiser runs.
    unsafe { libloading::os::unix::Library::open(Some(name), flags) }.ok().map(Library::from)
}
