//! Which rows are shown, and in what order. No list chosen means the whole report.

use std::cmp::Ordering;
use std::collections::BTreeSet;

use clap::ValueEnum;
use gputime_core::{Distribution, Operation, Report, Row};

use crate::message::Result;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum By {
    Function,
    Path,
    Group,
    #[value(alias = "op")]
    Operation,
}

impl By {
    pub fn noun(self) -> &'static str {
        match self {
            Self::Function => "function",
            Self::Path => "path",
            Self::Group => "group",
            Self::Operation => "operation",
        }
    }

    /// Empty for operations, which are not rows.
    pub fn rows(self, report: &Report) -> &[Row] {
        match self {
            Self::Function => &report.functions,
            Self::Path => &report.paths,
            Self::Group => &report.groups,
            Self::Operation => &[],
        }
    }
}

/// What else tells operations apart, besides their function.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum Within {
    Path,
    Group,
}

impl Within {
    /// Puts that list in the place of the report's operations.
    pub(super) fn choose(self, report: &mut Report) -> Result<()> {
        let (list, by) = match self {
            Self::Path => (std::mem::take(&mut report.path_operations), By::Path),
            Self::Group => (std::mem::take(&mut report.group_operations), By::Group),
        };
        prepare(report, Some(by))?;
        if list.is_empty() && report.operations.iter().flatten().next().is_some() {
            let noun = by.noun();
            return Err(format!(
                "the report has no operations by {noun}: an earlier gputime saved it"
            ));
        }
        report.operations = Some(list);
        Ok(())
    }
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum Sort {
    Gpu,
    #[value(name = "self")]
    GpuSelf,
    Total,
    Host,
    HostSelf,
    Wait,
    Calls,
    Launches,
    /// Device memory at the peak
    Memory,
    P50,
    P99,
    Name,
}

impl Sort {
    fn rows(self, left: &Row, right: &Row) -> Ordering {
        let size = |row: &Row| match self {
            Self::Gpu => row.gpu_ns,
            Self::GpuSelf => row.gpu_self_ns,
            Self::Total => Some(row.total_ns),
            Self::Host => Some(row.host_ns),
            Self::HostSelf => row.host_self_ns,
            Self::Launches => row.launches,
            Self::Memory => row.peak_bytes,
            Self::Wait => Some(row.wait_ns),
            Self::Calls => Some(row.calls),
            Self::P50 | Self::P99 => row.latency.as_ref().map(|latency| self.percentile(latency)),
            Self::Name => None,
        };
        size(right).cmp(&size(left)).then_with(|| {
            (&left.group, &left.path, &left.id).cmp(&(&right.group, &right.path, &right.id))
        })
    }

    /// An operation has no host figures, so those orders go by its GPU time.
    fn operations(self, left: &Operation, right: &Operation) -> Ordering {
        let size = |op: &Operation| match self {
            Self::Calls | Self::Launches => op.count,
            Self::P50 | Self::P99 => self.percentile(&op.duration),
            Self::Name => 0,
            _ => op.gpu_ns,
        };
        size(right).cmp(&size(left)).then_with(|| left.name.cmp(&right.name))
    }

    fn percentile(self, distribution: &Distribution) -> u64 {
        if self == Self::P50 { distribution.p50_ns } else { distribution.p99_ns }
    }
}

/// Makes sure that the report has the list, since an empty one would read as "no such work".
pub fn prepare(report: &mut Report, by: Option<By>) -> Result<()> {
    match by {
        Some(By::Operation) if report.operations.is_none() => {
            Err("there are no operations, because no `gputime::op` event was recorded. Run the \
                 program with a filter such as RUST_LOG=info,gputime::op=trace"
                .to_owned())
        }
        Some(By::Group) if report.groups.is_empty() => {
            let field = report.unmatched_group_by.as_ref();
            let why = field.map(|field| format!(", as no timed call had the field `{field}`"));
            Err(format!(
                "there are no groups{}. Run the program with GPUTIME_GROUP_BY set to one of the \
                 names in `fields(..)`",
                why.unwrap_or_default()
            ))
        }
        Some(By::Path) if report.paths.is_empty() => {
            // Paths are optional in the format. Without them, each function stands alone.
            report.paths.clone_from(&report.functions);
            report.paths.iter_mut().for_each(|row| row.path = vec![row.id.clone()]);
            Ok(())
        }
        _ => Ok(()),
    }
}

/// Keeps the rows that match any of `texts`, and says whether there are any.
pub fn filter(report: &mut Report, by: Option<By>, texts: &[String]) -> bool {
    if texts.is_empty() {
        return true;
    }
    let texts: Vec<_> = texts.iter().map(|text| text.to_lowercase()).collect();
    let matches = |name: &String| texts.iter().any(|text| name.to_lowercase().contains(text));
    report.functions.retain(|row| matches(&row.id));
    report.groups.retain(|row| matches(&row.id) || row.group.iter().any(matches));
    // `id=7` is not to find `id=712`.
    let is_field = |(name, value): (&String, &String)| {
        matches(value) || texts.contains(&format!("{name}={value}").to_lowercase())
    };
    report.slowest.retain(|call| matches(&call.function) || call.fields.iter().any(is_field));
    for operations in operation_lists(report) {
        operations.retain(|op| {
            [&op.function, &op.name].into_iter().chain(&op.path).chain(&op.group).any(matches)
        });
    }
    let mut paths = BTreeSet::new();
    for row in report.paths.iter().filter(|row| row.path.iter().any(matches)) {
        // The whole report draws a tree, which needs the callers too.
        let shortest = if by.is_none() { 1 } else { row.path.len() };
        paths.extend((shortest..=row.path.len()).map(|depth| row.path[..depth].to_vec()));
    }
    report.paths.retain(|row| paths.contains(&row.path));
    match by {
        Some(By::Operation) => report.operations.iter().flatten().next().is_some(),
        Some(by) => !by.rows(report).is_empty(),
        None => !report.functions.is_empty() || !report.slowest.is_empty(),
    }
}

pub(super) fn sort(report: &mut Report, by: Option<By>, sort: Sort) {
    let order = |left: &Row, right: &Row| sort.rows(left, right);
    report.functions.sort_by(order);
    report.groups.sort_by(order);
    match by {
        None => Row::sort_tree(&mut report.paths, order),
        Some(_) => report.paths.sort_by(order),
    }
    for operations in operation_lists(report) {
        operations.sort_by(|left, right| sort.operations(left, right));
    }
}

pub(super) fn truncate(report: &mut Report, most: usize) {
    for rows in [&mut report.functions, &mut report.paths, &mut report.groups] {
        rows.truncate(most);
    }
    operation_lists(report).for_each(|operations| operations.truncate(most));
}

fn operation_lists(report: &mut Report) -> impl Iterator<Item = &mut Vec<Operation>> {
    report.operations.iter_mut().chain([&mut report.path_operations, &mut report.group_operations])
}
