//! Short names for functions and kernels.

use std::collections::{BTreeMap, BTreeSet};

use super::kernel_name::KernelName;
use super::{Operation, Report, Row, SlowCall};
use crate::base::text::{number_twins, printable};
use crate::model::schema::OpKind;

/// The shortest names that tell a report's functions apart, and its kernels.
pub struct Labels {
    functions: BTreeMap<String, String>,
    kernels: BTreeMap<String, String>,
    /// By function, the callers that the labels of its paths leave out.
    needless: BTreeMap<String, BTreeSet<String>>,
}

impl Labels {
    /// Labels the functions and kernels of `report`.
    pub fn new(report: &Report) -> Self {
        let functions = report.functions.iter().map(|row| (&*row.id, short(&row.id, &row.name)));
        let kernels = report.operations.iter().flatten().filter(|op| op.kind == OpKind::Kernel);
        let kernels = kernels.map(|op| {
            (&*op.name, KernelName::parse(&op.name).map_or(op.name.clone(), |name| name.short()))
        });
        let mut paths = BTreeMap::<&str, BTreeSet<&[String]>>::new();
        for row in &report.paths {
            paths.entry(&row.id).or_default().insert(&row.path);
        }
        Self {
            functions: distinct(functions, longer_function_names),
            kernels: distinct(kernels, longer_kernel_names),
            needless: paths
                .iter()
                .map(|(id, all)| ((*id).to_owned(), needless_callers(all)))
                .collect(),
        }
    }

    /// The label of the function with this id.
    pub fn of(&self, id: &str) -> String {
        self.functions.get(id).cloned().unwrap_or_else(|| printable(id))
    }

    /// The label of a row's function, which says if a call is still open.
    pub fn of_row(&self, row: &Row) -> String {
        self.of(&row.id) + row.running_mark()
    }

    /// The label of a slow call's function, which says if that call paid for start-up.
    pub fn of_call(&self, call: &SlowCall, report: &Report) -> String {
        let first = report.function(&call.function).and_then(|row| row.first);
        let is_first = first.is_some_and(|first| first.total_ns == call.total_ns);
        self.of(&call.function) + if is_first { " (first)" } else { "" }
    }

    /// A function's label, behind as few of its callers as tell this path from its others.
    pub fn of_path(&self, path: &[String]) -> String {
        let needless = path.last().and_then(|id| self.needless.get(id));
        let ids = outline(path, needless.unwrap_or(&BTreeSet::new()));
        Vec::from_iter(ids.into_iter().map(|id| self.of(id))).join(" > ")
    }

    /// The label of an operation's function, or of its path if it has one.
    pub fn of_owner(&self, op: &Operation) -> String {
        if op.path.is_empty() { self.of(&op.function) } else { self.of_path(&op.path) }
    }

    /// A kernel's name, without the namespaces, arguments and parameters that it can do without.
    pub fn of_operation(&self, operation: &Operation) -> String {
        let label = self.kernels.get(&operation.name).filter(|_| operation.kind == OpKind::Kernel);
        label.cloned().unwrap_or_else(|| printable(&operation.name))
    }
}

/// A path without the callers that are `needless`.
fn outline<'a>(path: &'a [String], needless: &BTreeSet<String>) -> Vec<&'a String> {
    let Some((function, callers)) = path.split_last() else {
        return Vec::new();
    };
    callers.iter().filter(|id| !needless.contains(*id)).chain([function]).collect()
}

/// The callers that all of a function's paths have, and those further in that tell none of them apart.
fn needless_callers(paths: &BTreeSet<&[String]>) -> BTreeSet<String> {
    /// The search takes the square of their number.
    const MOST_PATHS: usize = 64;
    let callers = paths.first().into_iter().copied().flatten();
    let shared = callers.filter(|id| paths.iter().all(|path| path.contains(id)));
    let mut needless = BTreeSet::from_iter(shared.cloned());
    let outlines = |needless: &_| BTreeSet::from_iter(paths.iter().map(|it| outline(it, needless)));
    let first = outlines(&needless);
    if first.len() < paths.len() {
        return BTreeSet::new();
    }
    let inner = BTreeSet::from_iter(first.iter().flat_map(|outline| outline.iter().skip(1)));
    // Without the direct caller, the one before it would seem to be that.
    let is_direct = |id: &String| paths.iter().any(|path| path.iter().nth_back(1) == Some(id));
    for id in inner.into_iter().filter(|id| paths.len() <= MOST_PATHS && !is_direct(id)) {
        if needless.insert((*id).clone()) && outlines(&needless).len() < paths.len() {
            needless.remove(*id);
        }
    }
    needless
}

/// Labels by whole name. Twins, whose short names are the same, get the first list from `longer`
/// that tells them apart, or else their whole names.
fn distinct<'a>(
    names: impl Iterator<Item = (&'a str, String)>,
    longer: fn(&str, &[&str]) -> Vec<Vec<String>>,
) -> BTreeMap<String, String> {
    let mut by_short = BTreeMap::<String, Vec<&str>>::new();
    for (whole, short) in names.collect::<BTreeMap<_, _>>() {
        by_short.entry(short).or_default().push(whole);
    }
    let (mut wholes, mut labels) = (Vec::new(), Vec::new());
    for (short, twins) in by_short {
        let whole_names = || twins.iter().map(|whole| (*whole).to_owned()).collect();
        let chosen = match twins.len() {
            1 => vec![short],
            count => (longer(&short, &twins).into_iter())
                .find(|list| BTreeSet::from_iter(list).len() == count)
                .unwrap_or_else(whole_names),
        };
        labels.extend(chosen.iter().map(|label| printable(label)));
        wholes.extend(twins);
    }
    number_twins(&wholes, &mut labels, |_| usize::MAX);
    wholes.into_iter().map(str::to_owned).zip(labels).collect()
}

/// The crate's name seldom tells two functions apart.
fn longer_function_names(short: &str, ids: &[&str]) -> Vec<Vec<String>> {
    let in_crate = |id: &&str| match id.split_once("::") {
        Some((_, rest)) if rest.len() > short.len() => rest.to_owned(),
        _ => (*id).to_owned(),
    };
    vec![ids.iter().map(in_crate).collect()]
}

fn longer_kernel_names(short: &str, wholes: &[&str]) -> Vec<Vec<String>> {
    let twins: Vec<_> = wholes.iter().map(|whole| KernelName::parse(whole)).collect();
    let list = |label: &dyn Fn(&KernelName<'_>) -> String| {
        twins.iter().map(|name| name.as_ref().map_or(short.to_owned(), label)).collect()
    };
    vec![
        list(&|name| name.qualified().to_owned()),
        list(&|name| short.to_owned() + &name.arguments_unlike(&twins)),
        list(&|name| name.qualified().to_owned() + &name.arguments_unlike(&twins)),
    ]
}

/// `Type::name` for a method, and `name` for the rest.
fn short(id: &str, name: &str) -> String {
    let Some(scope) = id.strip_suffix(name).and_then(|scope| scope.strip_suffix("::")) else {
        return name.to_owned();
    };
    let owner = scope.rsplit("::").next().unwrap_or(scope);
    let owner =
        owner.strip_prefix('<').and_then(|owner| owner.split(" as ").next()).unwrap_or(owner);
    match owner.chars().next() {
        Some(first) if first.is_uppercase() => format!("{owner}::{name}"),
        _ if name.starts_with('(') => format!("{owner} {name}"),
        _ => name.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_keeps_its_first_telling_caller_and_its_direct_one() {
        let row = |text: &str| Row {
            id: "f".to_owned(),
            path: text.split(' ').map(str::to_owned).collect(),
            ..Row::default()
        };
        let paths =
            ["main a block attn f", "main a block mlp f", "main b block attn f", "main b f"];
        let report = Report { paths: paths.map(row).into(), ..Report::default() };
        let labels = Labels::new(&report);
        let found = Vec::from_iter(report.paths.iter().map(|row| labels.of_path(&row.path)));
        assert_eq!(found, ["a > attn > f", "a > mlp > f", "b > attn > f", "b > f"]);
    }
}
