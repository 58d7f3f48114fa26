//! Finds the rows that an event belongs in. Every table is capped, and ends in an "other" row.

use rustc_hash::FxHashMap;

use super::operations::{Of, Operations};
use super::running::{Overlay, Running};
use super::sample::Scales;
use super::sums::RowSums;
use super::tally::Weight;
use crate::base::capped::{Capped, OTHER};
use crate::base::sum::add;
use crate::model::report::{Row, UNTIMED};
use crate::model::schema::{CallEvent, OpEvent, PATH_SEPARATOR, function_of};

const MOST_ROWS: usize = 4096;
const MOST_DEPTH: usize = 128;
/// Later outermost functions are scaled together, as if they were one.
const MOST_ROOTS: usize = 256;
/// An unexplained wait is evidence of unseen work if it is this long, and a fifth of the row's.
const LEAST_UNEXPLAINED_NS: u64 = 1_000_000;

pub(super) struct PathRow {
    sums: RowSums,
    pub(super) function: usize,
    pub(super) parent: Option<usize>,
    /// The index of its outermost function, among those.
    pub(super) root: usize,
}

/// Most functions have one path. Their figures are then that path's, and are added up only there.
enum Paths {
    None,
    One(usize),
    Several(Box<RowSums>),
}

struct FunctionRow {
    id: String,
    paths: Paths,
}

#[derive(Default)]
pub(super) struct Rows {
    functions: Capped<(), FunctionRow, MOST_ROWS>,
    pub(super) paths: Vec<PathRow>,
    /// By value, then function.
    groups: Capped<usize, RowSums, MOST_ROWS>,
    pub(super) operations: Operations,
    root_index: FxHashMap<String, usize>,
    path_index: FxHashMap<String, usize>,
}

pub(super) fn row_for(id: &str) -> Row {
    let name = id.rsplit("::").next().unwrap_or(id);
    Row { id: id.to_owned(), name: name.to_owned(), ..Row::default() }
}

impl Rows {
    /// The index of a path, made with those of its callers if it is new.
    pub(super) fn path(&mut self, text: &str) -> usize {
        self.path_index.get(text).copied().unwrap_or_else(|| self.add_path(text))
    }

    /// For the path in an event, which is empty outside any timed function.
    pub(super) fn path_or_untimed(&mut self, text: &str) -> usize {
        self.path(if text.is_empty() { UNTIMED } else { text })
    }

    /// The root of an outermost function, which gets no row by this.
    pub(super) fn root(&mut self, id: &str) -> usize {
        let next = self.root_index.len();
        match self.root_index.get(id) {
            Some(root) => *root,
            None if next >= MOST_ROOTS => MOST_ROOTS,
            None => *self.root_index.entry(id.to_owned()).or_insert(next),
        }
    }

    pub(super) fn root_id(&self, root: usize) -> &str {
        self.root_index.iter().find(|(_, index)| **index == root).map_or(OTHER, |(id, _)| id)
    }

    /// Makes a change to the row of a path, and to that of its function.
    pub(super) fn update(&mut self, path: usize, change: impl Fn(&mut RowSums)) {
        let path = &mut self.paths[path];
        change(&mut path.sums);
        if let Paths::Several(sums) = &mut self.functions.rows[path.function].paths {
            change(sums);
        }
    }

    pub(super) fn function_id(&self, function: usize) -> &str {
        &self.functions.rows[function].id
    }

    pub(super) fn function(&mut self, id: &str) -> usize {
        self.functions
            .find(id, (), (), |id, ()| FunctionRow { id: id.to_owned(), paths: Paths::None })
    }

    /// For a path that has been met: the indexes of it and its function, and then those of each caller.
    pub(super) fn lineage(&self, text: &str) -> Vec<(usize, usize)> {
        let find = |text: &str| self.path_index.get(text).copied();
        let short = |id| find(&format!("{OTHER}{PATH_SEPARATOR}{id}"));
        let path = find(text).or_else(|| short(function_of(text)).or_else(|| short(OTHER)));
        let paths = std::iter::successors(path, |path| self.paths[*path].parent);
        paths.map(|path| (path, self.paths[path].function)).collect()
    }

    #[cold]
    fn add_path(&mut self, text: &str) -> usize {
        let function = self.function(function_of(text));
        let id = self.functions.rows[function].id.clone();
        if self.paths.len() >= MOST_ROWS || text.matches(PATH_SEPARATOR).count() >= MOST_DEPTH {
            let short = if text == OTHER {
                OTHER.to_owned()
            } else {
                format!("{OTHER}{PATH_SEPARATOR}{id}")
            };
            if short != text {
                return self.path(&short);
            }
        }
        let parent = text.rsplit_once(PATH_SEPARATOR).map(|(callers, _)| self.path(callers));
        let mut path =
            parent.map_or_else(Vec::new, |parent| self.paths[parent].sums.row.path.clone());
        path.push(id.clone());
        let root = parent.map(|parent| self.paths[parent].root).unwrap_or_else(|| self.root(text));
        let paths = &mut self.functions.rows[function].paths;
        match *paths {
            Paths::None => *paths = Paths::One(self.paths.len()),
            Paths::One(first) => *paths = Paths::Several(Box::new(self.paths[first].sums.clone())),
            Paths::Several(_) => {}
        }
        self.path_index.insert(text.to_owned(), self.paths.len());
        self.paths.push(PathRow {
            sums: RowSums::new(Row { path, ..row_for(&id) }),
            function,
            parent,
            root,
        });
        self.paths.len() - 1
    }

    pub(super) fn has_groups(&self) -> bool {
        !self.groups.rows.is_empty()
    }

    fn group(&mut self, value: &str, function: usize) -> usize {
        let id = &self.functions.rows[function].id;
        let make =
            |value: &str, _| RowSums::new(Row { group: Some(value.to_owned()), ..row_for(id) });
        self.groups.find(value, function, function, make)
    }

    pub(super) fn add_to_group(&mut self, call: &CallEvent, function: usize, weight: Weight) {
        let group = self.group(&call.group, function);
        self.groups.rows[group].add_call(call, weight);
    }

    pub(super) fn add_operation(&mut self, op: &OpEvent, path: usize, weight: Weight) {
        let function = self.paths[path].function;
        let owner = &self.paths[path].sums.row;
        self.operations.add(Of::Function, (function, owner), op, weight);
        self.operations.add(Of::Path, (path, owner), op, weight);
        if !op.group.is_empty() {
            let group = self.group(&op.group, function);
            self.operations.add(Of::Group, (group, &self.groups.rows[group].row), op, weight);
        }
    }

    /// The ids on a path, outermost first.
    pub(super) fn ids(&self, path: usize) -> &[String] {
        &self.paths[path].sums.row.path
    }

    /// `unexplained` has waits, by the index of a path.
    pub(super) fn function_rows(
        &self,
        scales: &Scales,
        unexplained: &FxHashMap<usize, u64>,
        open: &Overlay,
    ) -> Vec<Row> {
        let mut waits = vec![0u64; self.functions.rows.len()];
        for (path, wait_ns) in unexplained {
            add(&mut waits[self.paths[*path].function], *wait_ns);
        }
        let row = |(index, function): (usize, &FunctionRow)| {
            let sums = match &function.paths {
                Paths::None => return None,
                Paths::One(path) => &self.paths[*path].sums,
                Paths::Several(sums) => sums,
            };
            let row = Row { path: Vec::new(), ..sums.to_row(scales, &open.of_function(index)) };
            Some(with_unexplained(row, waits[index]))
        };
        sorted(self.functions.rows.iter().enumerate().filter_map(row))
    }

    pub(super) fn group_rows(&self, scales: &Scales) -> Vec<Row> {
        // Operations arrive before their calls.
        let rows = self.groups.rows.iter().map(|sums| sums.to_row(scales, &Running::default()));
        sorted(rows.filter(|row| row.calls > 0))
    }

    pub(super) fn path_rows(
        &self,
        scales: &Scales,
        unexplained: &FxHashMap<usize, u64>,
        open: &Overlay,
    ) -> Vec<Row> {
        let row = |(index, path): (usize, &PathRow)| {
            with_unexplained(
                path.sums.to_row(scales, &open.of_path(index)),
                unexplained.get(&index).copied().unwrap_or(0),
            )
        };
        let mut rows: Vec<_> = self.paths.iter().enumerate().map(row).collect();
        Row::sort_tree(&mut rows, Row::most_gpu_first);
        rows
    }
}

fn with_unexplained(row: Row, wait_ns: u64) -> Row {
    let is_evidence = wait_ns >= LEAST_UNEXPLAINED_NS.max(row.wait_ns / 5);
    Row { unexplained_wait_ns: is_evidence.then_some(wait_ns), ..row }
}

fn sorted(rows: impl Iterator<Item = Row>) -> Vec<Row> {
    let mut rows: Vec<_> = rows.collect();
    rows.sort_by(Row::most_gpu_first);
    rows
}
