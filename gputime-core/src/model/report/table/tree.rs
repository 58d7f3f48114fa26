//! The call tree.

use std::borrow::Cow;
use std::fmt;

use super::list::Listed;
use super::{Table, cells};
use crate::base::grid::Ink;
use crate::base::sum::{add, add_some};
use crate::model::report::{Report, Row, UNTIMED};
use crate::model::schema::Quality;

const LEGEND: &str =
    "gpu: GPU-only · self: without callees · total: host-inclusive · wait: host blocked on the GPU";
const BUSY: &str = "busy: like gpu, but work that overlaps on several streams counts once";

impl Table<'_> {
    pub(super) fn call_tree(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let all =
            if self.report.paths.is_empty() { &self.report.functions } else { &self.report.paths };
        let mut all = match all.len() > self.most_rows {
            true => folded(all, self.report),
            false => all.iter().map(Cow::Borrowed).collect(),
        };
        // It has only memory.
        all.retain(|row| row.id != UNTIMED || row.gpu_ns.is_some() || row.lost > 0);
        let list = Listed::new(self.most_rows.saturating_mul(4), all.iter().map(|row| &**row));
        let mut branches = branches(&list.rows).into_iter();
        let names =
            list.names("function", |row| branches.next().unwrap_or_default() + &self.label(row));
        let overlaps = |row: &&Row| {
            row.busy_ns.zip(row.gpu_ns).is_some_and(|(busy, gpu)| busy < gpu - gpu / 100)
        };
        let show_busy = list.rows.iter().any(overlaps);
        let busy = show_busy
            .then(|| list.figures("busy", |row| cells::gpu(row, row.busy_ns, self.report)));
        self.section(f, &list, [names].into_iter().chain(self.totals(&list)).chain(busy))?;
        let mut legends = [(!list.rows.is_empty(), LEGEND), (show_busy, BUSY)]
            .into_iter()
            .filter(|(applies, _)| *applies);
        legends.try_for_each(|(_, legend)| self.paragraph(f, Ink::Aside, "", legend))
    }
}

/// Whether it has under 1% of the GPU time and of the wall time, and nothing lost that might be more.
fn is_small(row: &Row, report: &Report) -> bool {
    row.lost == 0
        && row.calls > 0
        && !row.running
        && row.gpu_ns.is_none_or(|ns| ns < report.gpu_ns.unwrap_or(0) / 100)
        && row.host_ns < report.wall_ns / 100
}

/// Rows in depth-first order, with one row after each function's other callees for all that are small.
fn folded<'a>(rows: &'a [Row], report: &Report) -> Vec<Cow<'a, Row>> {
    let (mut shown, mut small) = (Vec::new(), Vec::new());
    let depth = rows.first().map_or(0, |row| row.path.len());
    for family in rows.chunk_by(|_, next| next.path.len() > depth) {
        if family.iter().all(|row| is_small(row, report)) {
            small.push(family);
        } else {
            shown.push(Cow::Borrowed(&family[0]));
            shown.extend(folded(&family[1..], report));
        }
    }
    shown.extend(match small[..] {
        [] => None,
        [[row]] => Some(Cow::Borrowed(row)),
        _ => Some(Cow::Owned(together(&small))),
    });
    shown
}

/// One row for some siblings, each given with its callees. Their unions cannot be added up.
fn together(families: &[&[Row]]) -> Row {
    let count: usize = families.iter().map(|family| family.len()).sum();
    let mut sum = Row { id: format!("… {count} under 1%"), ..Row::default() };
    for row in families.iter().map(|family| &family[0]) {
        sum.path.clone_from(&row.path);
        sum.quality = sum.quality.max(row.quality);
        add_some(&mut sum.gpu_ns, row.gpu_ns);
        add(&mut sum.doubt_ns, row.doubt_ns);
        add(&mut sum.calls, row.calls);
        add(&mut sum.host_ns, row.host_ns);
        add(&mut sum.wait_ns, row.wait_ns);
    }
    // The sum's own doubt says whether it is a bound.
    sum.quality.take_if(|quality| *quality == Quality::Bound);
    sum
}

/// The lines that join each row of a tree, given in depth-first order, to its parent.
pub fn branches(rows: &[&Row]) -> Vec<String> {
    // Walking upwards: whether a later sibling has been met at each depth.
    let mut continues: Vec<bool> = Vec::new();
    let branch = |row: &&Row| {
        let depth = row.path.len().saturating_sub(1);
        continues.resize(depth + 1, false);
        let piece = |level: usize| match (level == depth, continues[level]) {
            (true, true) => "├ ",
            (true, false) => "└ ",
            (false, true) => "│ ",
            (false, false) => "  ",
        };
        let branch = (1..=depth).map(piece).collect();
        continues[depth] = true;
        branch
    };
    let mut branches: Vec<String> = rows.iter().rev().map(branch).collect();
    branches.reverse();
    branches
}
