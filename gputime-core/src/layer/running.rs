//! Lays the work of open calls over the rows.

use rustc_hash::FxHashMap;

use super::open::{OpenCall, Work};
use crate::base::sum::add_some;

/// The open calls of one row.
#[derive(Clone, Copy, Default)]
pub(super) struct Running {
    pub(super) now: Option<Work>,
    /// As they stood when this interval began. Earlier intervals have counted that.
    pub(super) before: Option<Work>,
}

impl Running {
    /// A sum over the calls that have ended, with what the open ones have added.
    pub(super) fn on(&self, ended: Option<u64>, part: impl Fn(Work) -> Option<u64>) -> Option<u64> {
        let mut sum = ended;
        add_some(&mut sum, self.now.and_then(&part));
        Some(sum?.saturating_sub(self.before.and_then(part).unwrap_or(0)))
    }

    /// For a figure that is zero without a term.
    pub(super) fn on_sum(&self, ended: u64, part: impl Fn(Work) -> u64) -> u64 {
        self.on(Some(ended), |work| Some(part(work))).unwrap_or(0)
    }

    /// For the least and the most that an estimate can be.
    pub(super) fn on_range(
        &self,
        [low, high]: [u64; 2],
        part: fn(Work) -> Option<u64>,
    ) -> [u64; 2] {
        let most = |work| part(work).unwrap_or(0);
        [self.on_sum(low, |work| most(work).saturating_sub(work.doubt)), self.on_sum(high, most)]
    }

    fn add(&mut self, is_now: bool, work: &Work, is_owner: bool, includes: bool) {
        let sum = if is_now { &mut self.now } else { &mut self.before }.get_or_insert_default();
        add_some(&mut sum.own, work.own.filter(|_| is_owner));
        if includes {
            sum.include(work);
        }
    }
}

#[derive(Default)]
pub(super) struct Overlay {
    pub(super) whole: Running,
    paths: FxHashMap<usize, Running>,
    functions: FxHashMap<usize, Running>,
}

impl Overlay {
    /// `lineage` has the indexes of its path and its function, and then those of each caller.
    pub(super) fn add(&mut self, call: &OpenCall, is_now: bool, lineage: &[(usize, usize)]) {
        self.whole.add(is_now, &call.work, true, true);
        for (depth, (path, function)) in lineage.iter().enumerate() {
            let is_recursive = lineage[depth + 1..].iter().any(|(_, caller)| caller == function);
            for (rows, index) in [(&mut self.paths, path), (&mut self.functions, function)] {
                rows.entry(*index).or_default().add(is_now, &call.work, depth == 0, !is_recursive);
            }
        }
    }

    pub(super) fn of_path(&self, index: usize) -> Running {
        self.paths.get(&index).copied().unwrap_or_default()
    }

    pub(super) fn of_function(&self, index: usize) -> Running {
        self.functions.get(&index).copied().unwrap_or_default()
    }
}
