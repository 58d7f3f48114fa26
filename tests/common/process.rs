//! Runs a test again in a process of its own, for settings, global subscribers, faults and exits.

use std::process::{Command, ExitStatus};

const CHILD: &str = "GPUTIME_TEST_CHILD";

/// The variables for a test that needs the simulator's controls, even where there is a GPU.
pub const SIMULATOR: &[(&str, &str)] =
    &[("GPUTIME_TEST_DRIVER", "sim"), ("GPUTIME_ENGINE", "events")];

#[derive(Debug)]
pub struct Finished {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

pub fn is_child() -> bool {
    std::env::var_os(CHILD).is_some()
}

/// Runs the named test of this binary with more variables, and checks that it ran and succeeded.
pub fn run_child(test: &str, variables: &[(&str, &str)]) -> Finished {
    let output = Command::new(std::env::current_exe().unwrap())
        .args([test, "--exact", "--nocapture", "--include-ignored"])
        .env(CHILD, "1")
        .env_remove("RUST_LOG")
        .envs(variables.iter().copied())
        .output()
        .unwrap();
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let Finished { status, stdout, stderr } = Finished {
        status: output.status,
        stdout: text(&output.stdout),
        stderr: text(&output.stderr),
    };
    assert!(status.success() && stdout.contains("running 1 test"), "{status}\n{stdout}\n{stderr}");
    Finished { status, stdout, stderr }
}

/// Runs `body` in a child process. The parent gets the child's output, and the child gets `None`.
pub fn own_process(variables: &[(&str, &str)], body: impl FnOnce()) -> Option<Finished> {
    if is_child() {
        body();
        return None;
    }
    let _turn = super::take_turn();
    Some(run_child(std::thread::current().name().unwrap(), variables))
}
