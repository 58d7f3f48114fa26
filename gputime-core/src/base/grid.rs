//! Lines of aligned cells, for the report's table and for the command's lists.

use std::fmt;

use anstyle::{AnsiColor, Style};
use unicode_width::UnicodeWidthStr;

use super::text::{fitted, truncated};

const BRANCHES: [char; 4] = ['├', '└', '│', ' '];
const GAP: usize = 2;
const NARROWEST_NAME: usize = 12;

/// What a piece of text is, and so how it looks in colour.
#[derive(Clone, Copy)]
pub enum Ink {
    /// A name or a figure.
    Plain,
    /// A heading.
    Heading,
    /// A legend.
    Aside,
    /// What the reader must know to trust the figures.
    Note,
    /// A share, or a finding.
    Highlight,
    /// A regression.
    Alarm,
}

impl Ink {
    /// `text`, in this ink if there is `colour`.
    pub fn paint(self, colour: bool, text: &str) -> String {
        let style = match self {
            Self::Heading if colour => Style::new().bold(),
            Self::Aside if colour => Style::new().dimmed(),
            Self::Note if colour => AnsiColor::Yellow.on_default(),
            Self::Highlight if colour => AnsiColor::Cyan.on_default(),
            Self::Alarm if colour => AnsiColor::Red.on_default(),
            _ => Style::new(),
        };
        format!("{style}{text}{style:#}")
    }
}

/// One column, top to bottom.
pub struct Column {
    /// The heading first.
    cells: Vec<(String, Ink)>,
    /// A name is left-aligned, and can be cut.
    is_name: bool,
    width: usize,
}

impl Column {
    /// As wide as its widest cell.
    pub fn new(heading: &str, is_name: bool, cells: impl Iterator<Item = (String, Ink)>) -> Self {
        let cells: Vec<_> = [(heading.to_owned(), Ink::Heading)].into_iter().chain(cells).collect();
        Self {
            width: cells.iter().map(|(text, _)| text.width()).fold(0, usize::max),
            cells,
            is_name,
        }
    }

    /// A cell that is wider juts out, and does not push every other row off the screen.
    pub fn at_most(self, width: usize) -> Self {
        Self { width: self.width.min(width), ..self }
    }

    /// `None` if no cell has a figure.
    pub fn unless_blank(self) -> Option<Self> {
        self.cells[1..].iter().any(|(text, _)| !matches!(text.as_str(), "" | "-")).then_some(self)
    }

    /// Cuts the cells to the width. A name's place in a tree does not tell it from another.
    fn cut(&mut self) {
        let (cells, width) = (&self.cells[1..], self.width);
        let names: Vec<_> =
            cells.iter().map(|(text, _)| text.trim_start_matches(BRANCHES)).collect();
        let branch = |row: usize| {
            let branch = cells[row].0.strip_suffix(names[row]).unwrap_or_default();
            // In a deep tree, the branches give way before the name does.
            let name = names[row].width().min(NARROWEST_NAME - 2);
            truncated(branch, width.saturating_sub(name))
        };
        let fitted = fitted(&names, |row| width.saturating_sub(branch(row).width()));
        let body = fitted.iter().enumerate().map(|(row, name)| branch(row) + name);
        let texts: Vec<_> = [self.cells[0].0.clone()].into_iter().chain(body).collect();
        for ((cell, _), text) in self.cells.iter_mut().zip(texts) {
            *cell = truncated(&text, width);
        }
    }
}

/// Columns of equal length. It displays as their lines.
pub struct Grid {
    /// From left to right.
    pub columns: Vec<Column>,
    /// Whether to use ANSI styles.
    pub colour: bool,
}

impl Grid {
    /// The widest names are cut until the lines fit, and if that is not enough, the last columns are
    /// left out.
    pub fn within(mut self, width: usize) -> Self {
        let columns = &mut self.columns;
        while columns.iter().map(|column| column.width + GAP).sum::<usize>() > width + GAP {
            let can_shrink = |column: &&mut Column| column.is_name && column.width > NARROWEST_NAME;
            match columns.iter_mut().filter(can_shrink).max_by_key(|column| column.width) {
                Some(widest) => widest.width = (widest.width - 1).min(width),
                None => _ = columns.pop(),
            }
        }
        columns.iter_mut().filter(|column| column.is_name).for_each(Column::cut);
        self
    }
}

impl fmt::Display for Grid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for line in 0..self.columns.first().map_or(0, |column| column.cells.len()) {
            let mut spaces = 0;
            for Column { cells, is_name, width } in &self.columns {
                let (text, ink) = &cells[line];
                let padding = width.saturating_sub(text.width());
                spaces += if *is_name { 0 } else { padding };
                if !text.is_empty() {
                    write!(f, "{:2$}{}", "", ink.paint(self.colour, text), spaces)?;
                    spaces = 0;
                }
                spaces += GAP + if *is_name { padding } else { 0 };
            }
            writeln!(f)?;
        }
        Ok(())
    }
}
