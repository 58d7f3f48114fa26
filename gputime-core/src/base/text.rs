//! Makes names safe and short enough for a terminal.

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// `text` with control characters, escape codes among them, written out as escapes.
pub fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        let reorders = matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if c.is_control() || reorders {
            safe.extend(c.escape_default());
        } else {
            safe.push(c);
        }
    }
    safe
}

/// `text` cut to `columns`, with an ellipsis if anything went.
pub(crate) fn truncated(text: &str, columns: usize) -> String {
    if text.width() <= columns {
        return text.to_owned();
    }
    let mut used = 1;
    let kept = text.chars().take_while(|c| {
        used += c.width().unwrap_or(0);
        used <= columns
    });
    kept.chain(['…']).collect()
}

/// `text` broken between words into lines of at most `columns`.
pub(crate) fn wrapped(text: &str, columns: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split(' ') {
        match lines.last_mut() {
            Some(line) if line.width() + 1 + word.width() <= columns => {
                line.push(' ');
                line.push_str(word);
            }
            _ => lines.push(truncated(word, columns)),
        }
    }
    lines
}

/// Drops the qualifiers from every path: `a::B<c::D>` becomes `B<D>`.
pub(crate) fn unqualified(text: &str) -> String {
    let mut short = String::new();
    for (position, piece) in text.split("::").enumerate() {
        let kept = short.trim_end_matches(|c: char| c.is_alphanumeric() || c == '_').len();
        if kept < short.len() {
            short.truncate(kept);
        } else if position > 0 {
            short.push_str("::");
        }
        short.push_str(piece);
    }
    short
}
