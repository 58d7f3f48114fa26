//! Cells under headings, as aligned text, Markdown, HTML or CSV. In each of them a name stays text.

use gputime_core::internal::{Column, Grid, Ink, Marks, printable};
use maud::{Markup, html};

pub enum Cell {
    /// Text from the input, which may hold anything.
    Name(String),
    /// Our own words, or those of a later release.
    Words(String),
    /// Our own words, where the reader should look first.
    Alarm(String),
    /// A figure that is already text.
    Figure(String, Marks),
    Count(Option<u64>, Marks),
    Time(Option<u64>, Marks),
}

impl Cell {
    pub fn time(ns: impl Into<Option<u64>>) -> Self {
        Self::Time(ns.into(), Marks::default())
    }

    pub fn count(count: impl Into<Option<u64>>) -> Self {
        Self::Count(count.into(), Marks::default())
    }

    /// `-` if there is none.
    pub fn figure(text: Option<String>, marks: Marks) -> Self {
        text.map_or(Self::Count(None, marks), |text| Self::Figure(text, marks))
    }

    fn is_figure(&self) -> bool {
        matches!(self, Self::Figure(..) | Self::Count(..) | Self::Time(..))
    }

    pub(super) fn text(&self) -> String {
        match self {
            Self::Name(name) => printable(name),
            Self::Words(text) | Self::Alarm(text) => text.clone(),
            Self::Figure(text, marks) => format!("{marks}{text}"),
            Self::Count(Some(count), marks) => format!("{marks}{count}"),
            Self::Time(Some(ns), marks) => marks.time(*ns),
            Self::Count(None, _) | Self::Time(None, _) => "-".to_owned(),
        }
    }

    fn markdown(&self) -> String {
        let text = self.text();
        match self {
            // A code span also keeps `@name` and `#1` from becoming links, but cannot hold these.
            Self::Name(_) if text.is_empty() || text.contains(['`', '|']) => {
                escaped(&text, |c| c.is_ascii_punctuation())
            }
            Self::Name(_) => format!("`{text}`"),
            Self::Alarm(_) => format!("**{text}**"),
            _ => escaped_prose(&text),
        }
    }

    fn csv(&self) -> String {
        match self {
            Self::Count(number, _) | Self::Time(number, _) => {
                number.map(|number| number.to_string()).unwrap_or_default()
            }
            // A spreadsheet would run it as a formula, quoted or not.
            Self::Name(name) | Self::Words(name)
                if name.trim_start().starts_with(['=', '+', '-', '@']) =>
            {
                format!("'{}", self.text())
            }
            _ => self.text(),
        }
    }
}

fn escaped(text: &str, is_special: impl Fn(char) -> bool) -> String {
    text.chars().flat_map(|c| is_special(c).then_some('\\').into_iter().chain([c])).collect()
}

fn escaped_prose(text: &str) -> String {
    escaped(text, |c| "\\`*_~[]<>|&#$@".contains(c))
}

/// Rows of cells, each with its column's name in CSV. People see that name without the `_ns`.
pub struct Sheet {
    columns: Vec<&'static str>,
    rows: Vec<Vec<Cell>>,
}

/// A cell, and its column.
pub type Entry = (&'static str, Cell);

impl Sheet {
    /// Every row must have the same columns.
    pub fn new(rows: impl IntoIterator<Item = Vec<Entry>>) -> Self {
        let mut sheet = Self { columns: Vec::new(), rows: Vec::new() };
        for row in rows {
            let cells;
            (sheet.columns, cells) = row.into_iter().unzip();
            sheet.rows.push(cells);
        }
        sheet
    }

    /// The same columns, and no rows.
    pub(super) fn emptied(self) -> Self {
        Self { rows: Vec::new(), ..self }
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// Explains the marks that are in the sheet, if there are any.
    pub fn legend(&self) -> Option<Block> {
        let marks = self.rows.iter().flatten().filter_map(|cell| match cell {
            Cell::Time(Some(_), marks) | Cell::Count(Some(_), marks) | Cell::Figure(_, marks) => {
                Some(marks.each())
            }
            _ => None,
        });
        let marks: std::collections::BTreeSet<_> = marks.flatten().collect();
        let meanings =
            marks.iter().map(|(mark, meaning)| format!("A figure with {mark} {meaning}."));
        (!marks.is_empty()).then(|| Block::Note(meanings.collect::<Vec<_>>().join(" ")))
    }

    pub(super) fn csv(&self) -> String {
        let mut writer = csv::Writer::from_writer(Vec::new());
        // Writing to memory fails only for rows of unequal length.
        let _ = writer.write_record(&self.columns);
        for row in &self.rows {
            let _ = writer.write_record(row.iter().map(Cell::csv));
        }
        String::from_utf8_lossy(&writer.into_inner().unwrap_or_default()).into_owned()
    }

    fn headings(&self) -> Vec<String> {
        self.columns.iter().map(|name| name.trim_end_matches("_ns").replace('_', " ")).collect()
    }

    fn holds_figures(&self, column: usize) -> bool {
        self.rows.first().is_some_and(|row| row[column].is_figure())
    }

    fn markdown(&self) -> String {
        let line = |cells: Vec<String>| format!("| {} |\n", cells.join(" | "));
        let rule = |column| if self.holds_figures(column) { "---:" } else { "---" }.to_owned();
        let head = [self.headings(), (0..self.columns.len()).map(rule).collect()];
        let body = self.rows.iter().map(|row| row.iter().map(Cell::markdown).collect());
        head.into_iter().chain(body).map(line).collect()
    }

    pub(super) fn html(&self) -> Markup {
        let class = |column| (!self.holds_figures(column)).then_some("name");
        html! {
            @if !self.is_empty() {
                div.scroll tabindex="0" role="group" aria-label=(self.columns[0]) {
                    table {
                        thead { tr {
                            @for (column, heading) in self.headings().iter().enumerate() {
                                th class=[class(column)] { (heading) }
                            }
                        } }
                        @for row in &self.rows {
                            tr {
                                @for (column, cell) in row.iter().enumerate() {
                                    td class=[class(column)] { (cell.text()) }
                                }
                            }
                        }
                    }
                }
            }
        }
    }

    fn aligned(&self, colour: bool) -> String {
        const WIDEST_COLUMN: usize = 60;
        let column = |(index, heading): (usize, String)| {
            let cells = self.rows.iter().map(|row| &row[index]).map(|cell| {
                (cell.text(), if matches!(cell, Cell::Alarm(_)) { Ink::Alarm } else { Ink::Plain })
            });
            Column::new(&heading, !self.holds_figures(index), cells).at_most(WIDEST_COLUMN)
        };
        let columns = self.headings().into_iter().enumerate().map(column).collect();
        Grid { columns, colour }.to_string()
    }
}

/// A part of a page for people.
pub enum Block {
    Heading(String),
    Note(String),
    Sheet(Sheet),
}

#[derive(Clone, Copy)]
pub enum Style {
    Text { colour: bool },
    Markdown,
}

impl Style {
    pub fn render(self, blocks: &[Block]) -> String {
        let render = |block: &Block| match (self, block) {
            (_, Block::Sheet(sheet)) if sheet.rows.is_empty() => None,
            (Self::Text { colour }, Block::Heading(text)) => {
                Some(Ink::Heading.paint(colour, &printable(text)) + "\n")
            }
            (Self::Text { .. }, Block::Note(text)) => Some(printable(text) + "\n"),
            (Self::Text { colour }, Block::Sheet(sheet)) => Some(sheet.aligned(colour)),
            (Self::Markdown, Block::Heading(text)) => {
                Some(format!("**{}**\n", escaped_prose(&printable(text))))
            }
            (Self::Markdown, Block::Note(text)) => Some(escaped_prose(&printable(text)) + "\n"),
            (Self::Markdown, Block::Sheet(sheet)) => Some(sheet.markdown()),
        };
        blocks.iter().filter_map(render).collect::<Vec<_>>().join("\n")
    }
}
