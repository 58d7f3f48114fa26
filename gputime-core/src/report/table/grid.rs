//! Lines of aligned cells that never pass a given width.

use std::fmt;

use unicode_width::UnicodeWidthStr;

use crate::base::text::{fitted, truncated};

pub(super) const WIDTH: usize = 100;
const BRANCHES: [char; 4] = ['├', '└', '│', ' '];
const GAP: usize = 2;
const NARROWEST_NAME: usize = 12;

/// An ANSI style.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Ink {
    Plain = 0,
    Bold = 1,
    Dim = 2,
    Yellow = 33,
    Cyan = 36,
}

/// Writes `text`, in `ink` if there is `colour`.
pub(super) fn paint(f: &mut fmt::Formatter<'_>, colour: bool, ink: Ink, text: &str) -> fmt::Result {
    if colour && ink != Ink::Plain {
        write!(f, "\x1b[{}m{text}\x1b[0m", ink as u8)
    } else {
        f.write_str(text)
    }
}

/// One column, top to bottom.
pub(super) struct Column {
    heading: &'static str,
    cells: Vec<String>,
    /// A name: left-aligned, and cut to fit.
    is_name: bool,
    ink: Ink,
}

impl Column {
    pub(super) fn names(heading: &'static str, cells: impl Iterator<Item = String>) -> Self {
        Self { is_name: true, ..Self::figures(heading, cells) }
    }

    pub(super) fn figures(heading: &'static str, cells: impl Iterator<Item = String>) -> Self {
        Self { heading, cells: cells.collect(), is_name: false, ink: Ink::Plain }
    }

    /// The cells, cut to `width`. A name's place in a tree does not tell it from another.
    fn cut(&self, width: usize) -> Vec<String> {
        if !self.is_name {
            return self.cells.clone();
        }
        let names: Vec<_> =
            self.cells.iter().map(|cell| cell.trim_start_matches(BRANCHES)).collect();
        let branch = |row: usize| {
            let branch = self.cells[row].strip_suffix(names[row]).unwrap_or_default();
            // In a deep tree, the branches give way before the name does.
            let name = names[row].width().min(NARROWEST_NAME - 2);
            truncated(branch, width.saturating_sub(name))
        };
        let names = fitted(&names, |row| width.saturating_sub(branch(row).width()));
        names.iter().enumerate().map(|(row, name)| branch(row) + name).collect()
    }

    pub(super) fn in_ink(self, ink: Ink) -> Self {
        Self { ink, ..self }
    }

    /// `None` if no cell has a figure.
    pub(super) fn unless_blank(self) -> Option<Self> {
        self.cells.iter().any(|cell| !matches!(cell.as_str(), "" | "-")).then_some(self)
    }

    fn width(&self) -> usize {
        self.cells.iter().map(|cell| cell.width()).fold(self.heading.width(), usize::max)
    }
}

/// Writes a blank line and the columns. The widest names are cut until the lines fit, and if that
/// is not enough, the last columns are left out.
pub(super) fn write(f: &mut fmt::Formatter<'_>, colour: bool, columns: &[Column]) -> fmt::Result {
    let mut widths: Vec<_> = columns.iter().map(Column::width).collect();
    while widths.iter().sum::<usize>() + GAP * (widths.len() - 1) > WIDTH {
        let can_shrink = |index: &usize| columns[*index].is_name && widths[*index] > NARROWEST_NAME;
        match (0..widths.len()).filter(can_shrink).max_by_key(|index| widths[*index]) {
            Some(widest) => widths[widest] = (widths[widest] - 1).min(WIDTH),
            None => _ = widths.pop(),
        }
    }
    let cells: Vec<_> =
        columns.iter().zip(&widths).map(|(column, width)| column.cut(*width)).collect();
    writeln!(f)?;
    for line in 0..=columns[0].cells.len() {
        let mut spaces = 0;
        for ((column, width), cells) in columns.iter().zip(&widths).zip(&cells) {
            let (text, ink) = match line.checked_sub(1) {
                None => (column.heading, Ink::Bold),
                Some(row) => (cells[row].as_str(), column.ink),
            };
            let text = truncated(text, *width);
            let padding = width - text.width();
            spaces += if column.is_name { 0 } else { padding };
            if !text.is_empty() {
                write!(f, "{:1$}", "", std::mem::take(&mut spaces))?;
                paint(f, colour, ink, &text)?;
            }
            spaces += GAP + if column.is_name { padding } else { 0 };
        }
        writeln!(f)?;
    }
    Ok(())
}
