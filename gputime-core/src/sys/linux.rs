//! On Linux a new thread takes its maker's cores, policy and niceness. Ours is not to.

use std::io;
use std::os::unix::thread::JoinHandleExt;
use std::sync::OnceLock;
use std::thread::{Builder, JoinHandle};

struct Scheduling {
    /// Enough for the most cores that Linux supports.
    cores: [libc::cpu_set_t; 8],
    policy: libc::c_int,
    priority: libc::sched_param,
    niceness: libc::c_int,
}

static AT_START: OnceLock<Scheduling> = OnceLock::new();

/// The loader runs this before `main`, which may pin its own thread.
#[cfg_attr(
    any(not(feature = "off"), feature = "tested"),
    used,
    unsafe(link_section = ".init_array")
)]
#[allow(dead_code, reason = "under `off`, nothing is to run")]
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

/// Starts a thread that is scheduled as the process was when it began: `taskset` and `nice` still
/// apply, but not what one thread has made of itself. Where the system refuses, as it does to raise
/// a priority without privilege, nothing changes.
pub(super) fn spawn(
    builder: Builder,
    run: impl FnOnce() + Send + 'static,
) -> io::Result<JoinHandle<()>> {
    let Some(Scheduling { cores, policy, priority, niceness }) = AT_START.get() else {
        return builder.spawn(run);
    };
    let thread = builder.spawn(|| {
        // SAFETY: it takes only numbers. Niceness belongs to the calling thread alone.
        unsafe { libc::setpriority(libc::PRIO_PROCESS, 0, *niceness) };
        run();
    })?;
    // From here, because it may not get to run while it shares a real-time thread's core.
    let id = thread.as_pthread_t() as libc::pthread_t;
    // SAFETY: the handle keeps the thread's id valid, and each call reads one field.
    unsafe {
        libc::pthread_setaffinity_np(id, size_of_val(cores), cores.as_ptr());
        libc::pthread_setschedparam(id, *policy, priority);
    }
    Ok(thread)
}
