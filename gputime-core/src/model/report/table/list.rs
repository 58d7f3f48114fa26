//! What every grid of the table is made from.

use std::fmt;

use super::{Table, WIDTH};
use crate::base::grid::{Column, Grid, Ink};

/// The rows of one grid: the first of a list, which may be longer.
pub(super) struct Listed<R> {
    pub(super) rows: Vec<R>,
    left_out: usize,
}

impl<R: Copy> Listed<R> {
    pub(super) fn new(most: usize, all: impl IntoIterator<Item = R>) -> Self {
        let mut all = all.into_iter();
        Self { rows: all.by_ref().take(most).collect(), left_out: all.count() }
    }

    pub(super) fn names(&self, heading: &str, mut cell: impl FnMut(R) -> String) -> Column {
        Column::new(heading, true, self.rows.iter().map(|row| (cell(*row), Ink::Plain)))
    }

    pub(super) fn figures(&self, heading: &str, cell: impl Fn(R) -> String) -> Column {
        Column::new(heading, false, self.rows.iter().map(|row| (cell(*row), Ink::Plain)))
    }
}

impl Table<'_> {
    pub(super) fn section<R>(
        &self,
        f: &mut fmt::Formatter<'_>,
        list: &Listed<R>,
        columns: impl IntoIterator<Item = Column>,
    ) -> fmt::Result {
        let columns = Vec::from_iter(columns);
        if list.rows.is_empty() || columns.len() < 2 {
            return Ok(());
        }
        write!(f, "\n{}", Grid { columns, colour: self.colour }.within(WIDTH))?;
        match list.left_out {
            0 => Ok(()),
            more => {
                self.paragraph(f, Ink::Aside, "", &format!("… and {more} more in the JSON report"))
            }
        }
    }
}

pub(super) fn unless_blank(
    columns: impl IntoIterator<Item = Column>,
) -> impl Iterator<Item = Column> {
    columns.into_iter().filter_map(Column::unless_blank)
}
