//! What is compared: the rows of one list of a report, each with a key that finds it in the other run.

use std::collections::BTreeMap;

use gputime_core::internal::Labels;
use gputime_core::{Operation, Report, Row};

use crate::output::By;

/// A function, a path, a function in a group, or an operation.
pub(super) struct Subject {
    /// Whole names, from the outside in.
    pub(super) key: Vec<String>,
    pub(super) label: String,
    pub(super) row: Row,
}

/// Those of both runs. Operations go by path if both know theirs.
pub(super) fn of_runs(runs: [&Report; 2], by: By) -> [Vec<Subject>; 2] {
    let have_paths = runs.iter().all(|report| !report.path_operations.is_empty());
    runs.map(|report| {
        let labels = Labels::new(report);
        let operations = match by {
            By::Operation if have_paths => &report.path_operations[..],
            By::Operation => report.operations.as_deref().unwrap_or_default(),
            _ => &[],
        };
        let rows = by.rows(report).iter().map(|row| Subject::of_row(row, &labels));
        rows.chain(operations.iter().map(|op| Subject::of_operation(op, &labels))).collect()
    })
}

pub(super) fn by_key(subjects: &[Subject]) -> BTreeMap<&[String], &Subject> {
    subjects.iter().map(|subject| (&*subject.key, subject)).collect()
}

impl Subject {
    fn of_row(row: &Row, labels: &Labels) -> Self {
        let (key, label) = match (&row.group, &row.path[..]) {
            (Some(group), _) => {
                (vec![group.clone(), row.id.clone()], format!("{group}: {}", labels.of(&row.id)))
            }
            (None, []) => (vec![row.id.clone()], labels.of(&row.id)),
            (None, path) => (path.to_vec(), labels.of_path(path)),
        };
        Self { key, label, row: row.clone() }
    }

    /// Each launch or copy is taken for a call.
    fn of_operation(op: &Operation, labels: &Labels) -> Self {
        let mut row = Row::default();
        (row.id, row.calls, row.quality) = (op.function.clone(), op.count, Some(op.quality));
        (row.gpu_ns, row.doubt_ns) = (Some(op.gpu_ns), op.doubt_ns);
        row.gpu_per_call = Some(op.duration.clone());
        let mut key = if op.path.is_empty() { vec![op.function.clone()] } else { op.path.clone() };
        key.push(format!("{} ({})", op.name, op.kind));
        Self { key, label: format!("{} in {}", labels.of_operation(op), labels.of_owner(op)), row }
    }
}
