//! Makes names safe and short enough for a terminal.

use std::borrow::Cow;
use std::collections::BTreeMap;

use textwrap::{Options, WordSplitter};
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

/// Each of `names` cut to its `room`, so that those that differ still do.
pub(crate) fn fitted(names: &[&str], room: impl Fn(usize) -> usize) -> Vec<String> {
    let mut sorted = names.to_vec();
    sorted.sort_unstable();
    sorted.dedup();
    let fit = |(index, name): (usize, &&str)| {
        // No name shares a longer start with this one than its neighbours in order do.
        let place = sorted.partition_point(|other| other < name);
        let neighbours = [place.wrapping_sub(1), place + 1].map(|at| sorted.get(at));
        let shared =
            |other: &&str| name.chars().zip(other.chars()).take_while(|(a, b)| a == b).count();
        showing(name, neighbours.into_iter().flatten().map(shared).max().unwrap_or(0), room(index))
    };
    let mut cut: Vec<_> = names.iter().enumerate().map(fit).collect();
    number_twins(names, &mut cut, room);
    cut
}

/// `text` cut to `columns`, in a way that keeps the character at `position` in sight.
fn showing(text: &str, position: usize, columns: usize) -> String {
    let at = text.char_indices().nth(position).map_or(text.len(), |(at, _)| at);
    if text.width() <= columns || text[..at].width() + 3 <= columns {
        return truncated(text, columns);
    }
    // The tail begins a little before that character, or earlier if all the rest then fits.
    let (head, mut used) = (truncated(text, columns.div_ceil(2)), 0);
    let room = columns.saturating_sub(head.width());
    let lead = room.saturating_sub(text[at..].width()).max(room / 4);
    let before = text[..at].char_indices().rev().take_while(|(_, c)| {
        used += c.width().unwrap_or(0);
        used <= lead
    });
    head + &truncated(&text[before.last().map_or(at, |(from, _)| from)..], room)
}

/// The last resort: where different `names` have one label, each gets a number, within its `room`.
pub(crate) fn number_twins(names: &[&str], labels: &mut [String], room: impl Fn(usize) -> usize) {
    let mut owners = BTreeMap::<String, BTreeMap<&str, usize>>::new();
    for (name, label) in names.iter().zip(&*labels) {
        let twins = owners.entry(label.clone()).or_default();
        let number = twins.len() + 1;
        twins.entry(name).or_insert(number);
    }
    for (index, (name, label)) in names.iter().zip(labels).enumerate() {
        if let Some(twins) = owners.get(label).filter(|twins| twins.len() > 1) {
            let number = format!(" #{}", twins[name]);
            *label = truncated(label, room(index).saturating_sub(number.len())) + &number;
        }
    }
}

/// `text` broken between words into lines of at most `columns`.
pub(crate) fn wrapped(text: &str, columns: usize) -> Vec<Cow<'_, str>> {
    textwrap::wrap(text, Options::new(columns).word_splitter(WordSplitter::NoHyphenation))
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
