//! What may be written to an output besides plain text.

use std::io::IsTerminal;

pub(crate) fn takes_escape_codes(output: &impl IsTerminal) -> bool {
    output.is_terminal()
        && anstyle_query::term_supports_color()
        && anstyle_query::windows::enable_ansi_colors().unwrap_or(true)
}

/// Whether `output` is a terminal that has colour, and `NO_COLOR` does not forbid it.
pub fn takes_colour(output: &impl IsTerminal) -> bool {
    takes_escape_codes(output) && !anstyle_query::no_color()
}
