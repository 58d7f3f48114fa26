//! Short names for functions and kernels.

use std::collections::BTreeMap;

use super::{Operation, Report};
use crate::base::text::{printable, unqualified};
use crate::schema::OpKind;

/// The shortest names that tell a report's functions apart.
pub struct Labels(BTreeMap<String, String>);

impl Labels {
    /// Labels the functions of `report`.
    pub fn new(report: &Report) -> Self {
        let mut uses = BTreeMap::<String, usize>::new();
        for row in &report.functions {
            *uses.entry(short(&row.id, &row.name)).or_default() += 1;
        }
        let labels = report.functions.iter().map(|row| {
            let short = short(&row.id, &row.name);
            // The crate's name seldom tells two functions apart.
            let in_crate = row.id.split_once("::").map_or(row.id.as_str(), |(_, rest)| rest);
            let label = match uses[&short] {
                1 => &short,
                _ if in_crate.len() > short.len() => in_crate,
                _ => &row.id,
            };
            (row.id.clone(), printable(label))
        });
        Self(labels.collect())
    }

    /// The label of the function with this id.
    pub fn of(&self, id: &str) -> String {
        self.0.get(id).cloned().unwrap_or_else(|| printable(id))
    }

    /// A kernel's name without namespaces, template arguments and parameters.
    pub fn of_operation(operation: &Operation) -> String {
        let name = operation.name.as_str();
        if operation.kind != OpKind::Kernel || !name.ends_with(')') || name.contains('.') {
            return printable(name);
        }
        let mut depth = 0usize;
        let outermost = name.chars().filter(|c| {
            let was_outermost = depth == 0;
            depth = (depth + usize::from("<(".contains(*c)))
                .saturating_sub(usize::from(">)".contains(*c)));
            was_outermost && depth == 0
        });
        let bare = outermost.collect::<String>();
        let bare = bare.rsplit([' ', ':']).next().unwrap_or(name);
        // CUTLASS has one entry point for all kernels, and the real name is its template argument.
        let wrapped =
            name.split_once('<').filter(|_| bare.starts_with("Kernel") || bare == "kernel");
        match wrapped.and_then(|(_, rest)| rest.split(['<', '>', ',']).next()) {
            Some(inner) => printable(&unqualified(inner)),
            None => printable(bare),
        }
    }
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
