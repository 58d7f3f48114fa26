//! Starts a thread of our own, which is not to take after the thread that happens to start it.

use std::io;
use std::os::unix::thread::JoinHandleExt;
use std::ptr::null_mut;
use std::thread::{Builder, JoinHandle};

/// Starts a thread that takes none of the program's signals, and is scheduled as the process was
/// when it began: `taskset` and `nice` still apply, but not what one thread has made of itself.
pub(crate) fn spawn(builder: Builder, run: fn()) -> io::Result<JoinHandle<()>> {
    let thread = with_signals_blocked(|| {
        builder.spawn(move || {
            scheduling::restore_niceness();
            run();
        })
    })?;
    // From here, because it may not get to run while it shares a real-time thread's core.
    scheduling::restore(&thread);
    Ok(thread)
}

/// Unlike `thread::current`, it also works at the very end of a thread.
pub(crate) fn is_current(thread: &JoinHandle<()>) -> bool {
    // SAFETY: it takes nothing, and cannot fail.
    thread.as_pthread_t() as libc::pthread_t == unsafe { libc::pthread_self() }
}

/// A new thread starts with the mask of its maker, so there is no moment at which it is open.
fn with_signals_blocked<T>(work: impl FnOnce() -> T) -> T {
    use libc::{SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP};
    // SAFETY: all zeroes are a valid `sigset_t`, and each call reads or writes whole ones.
    unsafe {
        let (mut blocked, mut before) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigfillset(&mut blocked);
        // A thread raises these against itself. Blocked, they would kill without the handler.
        for fault in [SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP] {
            libc::sigdelset(&mut blocked, fault);
        }
        libc::pthread_sigmask(libc::SIG_BLOCK, &blocked, &mut before);
        let result = work();
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, null_mut());
        result
    }
}

/// Where the system refuses, as it does to raise a priority without privilege, nothing changes.
#[cfg(target_os = "linux")]
mod scheduling {
    use std::os::unix::thread::JoinHandleExt;
    use std::sync::OnceLock;
    use std::thread::JoinHandle;

    struct Scheduling {
        /// Enough for the most cores that Linux supports.
        cores: [libc::cpu_set_t; 8],
        policy: libc::c_int,
        priority: libc::sched_param,
        niceness: libc::c_int,
    }

    static AT_START: OnceLock<Scheduling> = OnceLock::new();

    /// The loader runs this before `main`, which may pin its own thread.
    #[used]
    #[unsafe(link_section = ".init_array")]
    static NOTE_AT_START: extern "C" fn() = note;

    extern "C" fn note() {
        // SAFETY: all zeroes are a valid `Scheduling`, and each call writes within one field.
        AT_START.get_or_init(|| unsafe {
            let mut now: Scheduling = std::mem::zeroed();
            libc::sched_getaffinity(0, size_of_val(&now.cores), now.cores.as_mut_ptr());
            libc::pthread_getschedparam(libc::pthread_self(), &mut now.policy, &mut now.priority);
            now.niceness = libc::getpriority(libc::PRIO_PROCESS, 0);
            now
        });
    }

    pub(super) fn restore(thread: &JoinHandle<()>) {
        if let Some(Scheduling { cores, policy, priority, .. }) = AT_START.get() {
            let thread = thread.as_pthread_t() as libc::pthread_t;
            // SAFETY: the handle keeps the thread's id valid, and each call reads one field.
            unsafe {
                libc::pthread_setaffinity_np(thread, size_of_val(cores), cores.as_ptr());
                libc::pthread_setschedparam(thread, *policy, priority);
            }
        }
    }

    /// On Linux it belongs to the calling thread alone.
    pub(super) fn restore_niceness() {
        if let Some(at_start) = AT_START.get() {
            // SAFETY: it takes only numbers.
            unsafe { libc::setpriority(libc::PRIO_PROCESS, 0, at_start.niceness) };
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod scheduling {
    pub(super) fn restore(_: &std::thread::JoinHandle<()>) {}

    pub(super) fn restore_niceness() {}
}
