//! The order of a report's rows.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use super::Row;

impl Row {
    #[doc(hidden)]
    pub fn most_gpu_first(&self, other: &Self) -> Ordering {
        let size = |row: &Self| (row.gpu_ns, row.total_ns);
        size(other)
            .cmp(&size(self))
            .then_with(|| (&self.id, &self.group).cmp(&(&other.id, &other.group)))
    }

    /// Puts path rows in depth-first order, with siblings in the given order.
    #[doc(hidden)]
    pub fn sort_tree(rows: &mut [Self], siblings: impl FnMut(&Self, &Self) -> Ordering) {
        rows.sort_by(siblings);
        let ranks: BTreeMap<Vec<String>, usize> =
            rows.iter().map(|row| row.path.clone()).zip(0..).collect();
        rows.sort_by_cached_key(|row| {
            (1..=row.path.len())
                .map(|depth| ranks.get(&row.path[..depth]).copied())
                .collect::<Vec<_>>()
        });
    }
}
