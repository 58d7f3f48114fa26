//! A list as the script gets it: text to show, and numbers to sort and draw by.

use gputime_core::internal::{Marks, printable};
use serde::Serialize;

use super::histogram::Histogram;
use crate::output::sheet::Cell;

#[derive(Clone, Copy, Serialize)]
pub struct Column {
    name: &'static str,
    /// The table shows one set of columns at a time, after those that are in none.
    set: &'static str,
    hint: &'static str,
}

impl Column {
    /// The set that only a selected line shows.
    pub(super) const MORE: &str = "More";

    pub fn new(name: &'static str, hint: &'static str) -> Self {
        Self { name, set: "", hint }
    }

    pub(super) fn of(set: &'static str) -> impl Fn(&'static str, &'static str) -> Self {
        move |name, hint| Self { name, set, hint }
    }
}

/// One cell. An unknown figure has none.
#[derive(Clone, Default, Serialize)]
pub struct Field {
    pub(super) text: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) value: Option<f64>,
    /// Its class in the style sheet, if it is not a plain figure. A share's value is its bar's length.
    #[serde(skip_serializing_if = "Option::is_none")]
    kind: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    shift: Option<Shift>,
}

/// A change, drawn on an axis from -1 to 1. What lies beyond is cut off.
#[derive(Clone, Serialize)]
pub struct Shift {
    pub to: f64,
    pub noise: Option<[f64; 2]>,
    pub threshold: f64,
    /// What the axis ends at.
    pub ends: [String; 2],
}

impl Field {
    pub fn figure(text: String, value: impl Into<Option<f64>>) -> Self {
        Self { text: printable(&text), value: value.into(), ..Self::default() }
    }

    pub(super) fn name(text: &str) -> Option<Self> {
        Some(Self::figure(text.to_owned(), None).styled("name"))
    }

    pub(super) fn time(ns: impl Into<Option<u64>>, marks: Marks) -> Option<Self> {
        ns.into().map(|ns| Self::figure(marks.time(ns), ns as f64))
    }

    /// For a figure where zero means that there was none.
    pub(super) fn time_if_any(ns: u64, marks: Marks) -> Option<Self> {
        Self::time((ns > 0).then_some(ns), marks)
    }

    pub(super) fn count(count: u64, marks: Marks) -> Option<Self> {
        (count > 0).then(|| Self::figure(format!("{marks}{count}"), count as f64))
    }

    pub(super) fn bytes(bytes: Option<u64>, marks: Marks) -> Option<Self> {
        bytes.map(|bytes| Self::figure(marks.bytes(bytes), bytes as f64))
    }

    pub(super) fn share(part: Option<u64>, whole: Option<u64>, marks: Marks) -> Option<Self> {
        let (part, whole) = part.zip(whole.filter(|whole| *whole > 0))?;
        Some(Self::figure(marks.percent(part, whole), part as f64 / whole as f64).styled("share"))
    }

    /// As the other formats show it.
    pub fn of_cell(cell: &Cell) -> Option<Self> {
        match cell {
            Cell::Count(number, _) | Cell::Time(number, _) => {
                number.map(|number| Self::figure(cell.text(), number as f64))
            }
            Cell::Figure(..) => Some(Self::figure(cell.text(), None)),
            Cell::Name(_) | Cell::Words(_) | Cell::Alarm(_) => Self::name(&cell.text()),
        }
    }

    pub fn shift(shift: Shift) -> Self {
        Self { value: Some(shift.to.abs()), shift: Some(shift), ..Self::default() }.styled("shift")
    }

    pub fn styled(self, kind: &'static str) -> Self {
        Self { kind: Some(kind), ..self }
    }

    pub fn sorted_by(self, value: Option<f64>) -> Self {
        Self { value, ..self }
    }
}

#[derive(Default, Serialize)]
pub struct Line {
    #[serde(skip)]
    columns: Vec<Column>,
    fields: Vec<Option<Field>>,
    /// Its name in full, which a search also looks in.
    whole: String,
    /// In a tree, the index of an earlier line.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) parent: Option<usize>,
    /// Its class in the style sheet.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tone: Option<&'static str>,
    pub histograms: Vec<Histogram>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) shapes: Option<List>,
}

impl Line {
    pub fn new(whole: &str, entries: impl IntoIterator<Item = (Column, Option<Field>)>) -> Self {
        let (columns, fields) = entries.into_iter().unzip();
        Self { columns, fields, whole: printable(whole), ..Self::default() }
    }
}

#[derive(Serialize)]
pub struct List {
    /// No two lists of a page have the same.
    pub(super) title: &'static str,
    columns: Vec<Column>,
    pub(super) lines: Vec<Line>,
}

impl List {
    /// Every line must have the same columns. Those with nothing in them are left out.
    pub fn new(title: &'static str, lines: impl IntoIterator<Item = Line>) -> Self {
        fn keep<T>(all: &mut Vec<T>, is_used: &[bool]) {
            let mut is_used = is_used.iter();
            all.retain(|_| is_used.next() == Some(&true));
        }
        let mut lines = Vec::from_iter(lines);
        let mut columns = lines.first().map(|line| line.columns.clone()).unwrap_or_default();
        let is_used = |index: usize| lines.iter().any(|line| line.fields[index].is_some());
        let is_used = Vec::from_iter((0..columns.len()).map(is_used));
        keep(&mut columns, &is_used);
        lines.iter_mut().for_each(|line| keep(&mut line.fields, &is_used));
        Self { title, columns, lines }
    }

    pub(super) fn field(&self, line: usize, column: &str) -> Option<&Field> {
        let index = self.columns.iter().position(|each| each.name == column)?;
        self.lines[line].fields[index].as_ref()
    }
}
