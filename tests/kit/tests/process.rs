//! What needs a process of its own: the simulator's variables, its loading, and its aborts.

#![cfg(unix)]

mod common;

use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Output};

use common::{force_simulator, mark, query, spin};
use cudarc::driver::sys::{self, CUresult};
use gputime_testkit::{Gpu, sim};

const CHILD: &str = "GPUTIME_TEST_CHILD";

/// Runs the calling test again in a child process, where `body` is all that it does.
fn in_child(configure: impl FnOnce(&mut Command), body: impl FnOnce()) -> Output {
    if std::env::var_os(CHILD).is_some() {
        let no_core = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        // SAFETY: the limit outlives the call.
        unsafe { libc::setrlimit(libc::RLIMIT_CORE, &no_core) };
        body();
        std::process::exit(0);
    }
    force_simulator();
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", std::thread::current().name().unwrap(), "--nocapture"]);
    configure(command.env(CHILD, "1"));
    command.output().unwrap()
}

fn assert_passed(output: &Output) {
    assert!(output.status.success(), "{output:?}");
}

fn assert_said(output: &Output, text: &str) {
    assert!(String::from_utf8_lossy(&output.stderr).contains(text), "{output:?}");
}

#[test]
fn an_event_used_after_a_reset_aborts() {
    let output = in_child(
        |_| {},
        || {
            let gpu = Gpu::new().unwrap();
            let event = mark(&gpu.stream);
            // SAFETY: on the simulator, misuse of what the reset destroys is caught.
            unsafe { sys::cuDevicePrimaryCtxReset_v2(0) };
            query(&event);
        },
    );
    assert_eq!(output.status.signal(), Some(libc::SIGABRT));
    assert_said(&output, "cuEventQuery used event");
}

#[test]
fn a_call_in_a_forked_child_aborts() {
    let output = in_child(
        |_| {},
        || {
            let gpu = Gpu::new().unwrap();
            let event = mark(&gpu.stream);
            // SAFETY: the only other thread is the harness's, which waits and holds no lock.
            unsafe {
                if libc::fork() == 0 {
                    query(&event);
                    libc::_exit(0);
                }
                libc::wait(std::ptr::null_mut());
            }
        },
    );
    assert_said(&output, "cuEventQuery was called in a forked child");
}

#[test]
fn a_stub_fails_every_call() {
    assert_passed(&in_child(
        |child| _ = child.env("GPUTIME_SIM_STUB", "1"),
        || {
            assert_eq!(Gpu::new().err().unwrap().0, CUresult::CUDA_ERROR_STUB_LIBRARY);
        },
    ));
}

#[test]
fn launches_can_be_made_to_block() {
    assert_passed(&in_child(
        |child| _ = child.env("CUDA_LAUNCH_BLOCKING", "1"),
        || {
            let gpu = Gpu::new().unwrap();
            spin(&gpu, &gpu.stream, 50);
            assert_eq!(query(&mark(&gpu.stream)), CUresult::CUDA_SUCCESS);
        },
    ));
}

#[test]
fn the_simulator_under_the_drivers_name_is_not_taken_for_real() {
    let folder = std::env::temp_dir().join(format!("gputime-testkit-{}", std::process::id()));
    let configure = |child: &mut Command| {
        std::fs::create_dir_all(&folder).unwrap();
        std::os::unix::fs::symlink(sim::library_path(), folder.join("libcuda.so.1")).unwrap();
        child.env("LD_LIBRARY_PATH", &folder).env_remove("GPUTIME_TEST_DRIVER");
    };
    let output = in_child(configure, || {
        assert!(Gpu::new().unwrap().banner().contains("simulated"));
        assert_eq!(sim::calls("cuModuleLoadData"), 2);
    });
    std::fs::remove_dir_all(&folder).unwrap();
    assert_passed(&output);
}
