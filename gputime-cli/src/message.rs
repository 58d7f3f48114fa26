//! What the command says on standard error.

use std::io::Write;

use gputime_core::internal::printable;

/// A failure is the sentence that the user reads: the place, the cause and the remedy.
pub type Result<T> = std::result::Result<T, String>;

/// Unlike `eprintln!`, it does not panic if standard error is closed.
pub fn say(message: &str) {
    let _ = writeln!(std::io::stderr(), "gputime: {}", printable(message));
}

pub fn warn(message: &str) {
    say(&format!("warning: {message}"));
}
