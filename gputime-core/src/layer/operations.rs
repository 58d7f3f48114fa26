//! The three tables of operations: by function, by path and by group.

use std::cmp::Reverse;

use super::sample::Scales;
use super::sums::OpSums;
use super::tally::Weight;
use crate::base::capped::Capped;
use crate::model::report::{Operation, Row};
use crate::model::schema::{OpEvent, OpKind};

const MOST_ROWS: usize = 4096;

/// By name, then the index of the owner's row and the kind.
type Table = Capped<(usize, OpKind), OpSums, MOST_ROWS>;

/// In the order of [`Operations::rows`].
#[derive(Clone, Copy)]
pub(super) enum Of {
    Function,
    Path,
    Group,
}

#[derive(Default)]
pub(super) struct Operations([Table; 3]);

impl Operations {
    /// `owner` is a row of that sort, and `index` is its place among them.
    pub(super) fn add(
        &mut self,
        of: Of,
        (index, owner): (usize, &Row),
        op: &OpEvent,
        weight: Weight,
    ) {
        let (table, Some(kind)) = (&mut self.0[of as usize], op.kind) else {
            return;
        };
        let make = |name: &str, _| {
            let mut names = Operation::new(&owner.id, name, kind);
            match of {
                Of::Function => {}
                Of::Path => names.path.clone_from(&owner.path),
                Of::Group => names.group.clone_from(&owner.group),
            }
            OpSums::new(names)
        };
        let place = table.find(&op.name, (index, kind), (index, kind), make);
        table.rows[place].add(op, weight);
    }

    pub(super) fn rows(&self, scales: &Scales) -> [Vec<Operation>; 3] {
        self.0.each_ref().map(|table| {
            let mut rows = Vec::from_iter(table.rows.iter().map(|sums| sums.to_operation(scales)));
            rows.sort_by_cached_key(|op| {
                let names =
                    (op.function.clone(), op.path.clone(), op.group.clone(), op.name.clone());
                (Reverse(op.gpu_ns), names, op.kind)
            });
            rows
        })
    }
}
