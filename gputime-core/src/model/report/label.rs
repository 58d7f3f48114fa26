//! Short names for functions and kernels.

use std::collections::{BTreeMap, BTreeSet};

use super::kernel_name::KernelName;
use super::{Operation, Report};
use crate::base::text::{number_twins, printable};
use crate::model::schema::OpKind;

/// The shortest names that tell a report's functions apart, and its kernels.
pub struct Labels {
    functions: BTreeMap<String, String>,
    kernels: BTreeMap<String, String>,
}

impl Labels {
    /// Labels the functions and kernels of `report`.
    pub fn new(report: &Report) -> Self {
        let functions = report.functions.iter().map(|row| (&*row.id, short(&row.id, &row.name)));
        let kernels = report.operations.iter().flatten().filter(|op| op.kind == OpKind::Kernel);
        let kernels = kernels.map(|op| {
            (&*op.name, KernelName::parse(&op.name).map_or(op.name.clone(), |name| name.short()))
        });
        Self {
            functions: distinct(functions, longer_function_names),
            kernels: distinct(kernels, longer_kernel_names),
        }
    }

    /// The label of the function with this id.
    pub fn of(&self, id: &str) -> String {
        self.functions.get(id).cloned().unwrap_or_else(|| printable(id))
    }

    /// A kernel's name, without the namespaces, arguments and parameters that it can do without.
    pub fn of_operation(&self, operation: &Operation) -> String {
        let label = self.kernels.get(&operation.name).filter(|_| operation.kind == OpKind::Kernel);
        label.cloned().unwrap_or_else(|| printable(&operation.name))
    }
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
