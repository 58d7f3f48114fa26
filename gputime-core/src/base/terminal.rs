//! What may be written to an output besides plain text.

use std::env;
use std::io::IsTerminal;

pub(crate) fn takes_escape_codes(output: &impl IsTerminal) -> bool {
    output.is_terminal() && env::var_os("TERM").is_none_or(|term| term != "dumb")
}

/// Whether `output` is a terminal that has colour, and `NO_COLOR` does not forbid it.
pub fn takes_colour(output: &impl IsTerminal) -> bool {
    takes_escape_codes(output) && env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}
