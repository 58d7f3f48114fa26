//! Finds the rows that an event belongs in. Every table is capped, and ends in an "other" row.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::sums::{OpSums, RowSums};
use crate::report::{OTHER, Operation, Row};
use crate::schema::{OpEvent, OpKind, PATH_SEPARATOR, function_of};

const MOST_ROWS: usize = 4096;
const MOST_DEPTH: usize = 128;

pub(super) struct PathRow {
    pub(super) sums: RowSums,
    pub(super) function: usize,
    pub(super) parent: Option<usize>,
}

#[derive(Default)]
pub(super) struct Rows {
    pub(super) functions: Vec<RowSums>,
    pub(super) paths: Vec<PathRow>,
    groups: Vec<RowSums>,
    operations: Vec<OpSums>,
    function_index: FxHashMap<String, usize>,
    path_index: FxHashMap<String, usize>,
    /// By value, then function.
    group_index: FxHashMap<String, FxHashMap<usize, usize>>,
    /// By name, then function and kind.
    operation_index: FxHashMap<String, FxHashMap<(usize, OpKind), usize>>,
}

fn row_for(id: &str) -> Row {
    let name = id.rsplit("::").next().unwrap_or(id);
    Row { id: id.to_owned(), name: name.to_owned(), ..Row::default() }
}

impl Rows {
    fn function(&mut self, id: &str) -> usize {
        if let Some(index) = self.function_index.get(id) {
            return *index;
        } else if self.functions.len() >= MOST_ROWS && id != OTHER {
            return self.function(OTHER);
        }
        self.function_index.insert(id.to_owned(), self.functions.len());
        self.functions.push(RowSums::new(row_for(id)));
        self.functions.len() - 1
    }

    /// The index of a path, made with those of its callers if it is new.
    pub(super) fn path(&mut self, text: &str) -> usize {
        if let Some(index) = self.path_index.get(text) {
            return *index;
        }
        let function = self.function(function_of(text));
        let id = self.functions[function].row.id.clone();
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
        self.path_index.insert(text.to_owned(), self.paths.len());
        self.paths.push(PathRow {
            sums: RowSums::new(Row { path, ..row_for(&id) }),
            function,
            parent,
        });
        self.paths.len() - 1
    }

    pub(super) fn group(&mut self, value: &str, function: usize) -> &mut RowSums {
        let index = match self.group_index.get(value).and_then(|rows| rows.get(&function)) {
            Some(index) => *index,
            None if self.groups.len() >= MOST_ROWS && value != OTHER => {
                return self.group(OTHER, function);
            }
            None => {
                self.group_index
                    .entry(value.to_owned())
                    .or_default()
                    .insert(function, self.groups.len());
                let row = Row {
                    group: Some(value.to_owned()),
                    ..row_for(&self.functions[function].row.id)
                };
                self.groups.push(RowSums::new(row));
                self.groups.len() - 1
            }
        };
        &mut self.groups[index]
    }

    pub(super) fn operation(
        &mut self,
        name: &str,
        function: usize,
        kind: OpKind,
        op: &OpEvent,
    ) -> &mut OpSums {
        let index = match self
            .operation_index
            .get(name)
            .and_then(|rows| rows.get(&(function, kind)))
        {
            Some(index) => *index,
            None if self.operations.len() >= MOST_ROWS && name != OTHER => {
                return self.operation(OTHER, function, kind, op);
            }
            None => {
                let by_name = self.operation_index.entry(name.to_owned()).or_default();
                by_name.insert((function, kind), self.operations.len());
                self.operations.push(OpSums::new(&self.functions[function].row.id, name, kind, op));
                self.operations.len() - 1
            }
        };
        &mut self.operations[index]
    }

    pub(super) fn function_rows(&self, wall_ns: u64) -> Vec<Row> {
        sorted(self.functions.iter().map(|sums| sums.to_row(wall_ns)))
    }

    pub(super) fn group_rows(&self, wall_ns: u64) -> Vec<Row> {
        sorted(self.groups.iter().map(|sums| sums.to_row(wall_ns)))
    }

    pub(super) fn path_rows(&self, wall_ns: u64) -> Vec<Row> {
        let mut rows: Vec<_> = self.paths.iter().map(|path| path.sums.to_row(wall_ns)).collect();
        Row::sort_tree(&mut rows, Row::most_gpu_first);
        rows
    }

    pub(super) fn operation_rows(&self) -> Vec<Operation> {
        let mut rows: Vec<_> = self.operations.iter().map(OpSums::to_operation).collect();
        rows.sort_by_cached_key(|op| {
            (Reverse(op.gpu_ns), op.function.clone(), op.name.clone(), op.kind)
        });
        rows
    }
}

fn sorted(rows: impl Iterator<Item = Row>) -> Vec<Row> {
    let mut rows: Vec<_> = rows.collect();
    rows.sort_by(Row::most_gpu_first);
    rows
}
