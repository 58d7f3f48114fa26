//! The sections of a report's page.

use gputime_core::Report;
use gputime_core::internal::{Labels, headline, notes, printable};
use maud::html;

use super::document::{Document, blocks};
use super::flame::Flame;
use super::summary::{prose, summary};
use super::{calls, memory, operations, slowest};
use crate::output::sheet::Block;

/// The rows are those of `shown`, which has passed the `filters`. All else comes from `whole`.
pub fn of_report(shown: &Report, whole: &Report, filters: &[String], appendix: &[Block]) -> String {
    let labels = &Labels::new(whole);
    let tree = calls::tree(&shown.paths, whole, labels);
    let functions = calls::flat("Functions", &shown.functions, whole, labels);
    let groups = calls::flat("Groups", &shown.groups, whole, labels);
    let [by_function, by_path, by_group] = [
        ("By function", shown.operations.as_deref().unwrap_or_default()),
        ("By path", &shown.path_operations),
        ("By group", &shown.group_operations),
    ]
    .map(|(title, all)| operations::list(title, all, whole, labels));

    let mut page = Document::default();
    let flames = page.flames(vec![
        Flame::of_gpu((&tree, &shown.paths), (&by_path, &shown.path_operations), whole),
        Flame::of_host(&tree),
        Flame::of_idle(whole, labels, (&functions, &shown.functions)),
    ]);
    let calls = page.table([tree, functions, groups, slowest::list(&shown.slowest, whole, labels)]);
    let operations = page.table([by_function, by_path, by_group]);
    let holders = page.table([memory::holders(&shown.functions, whole, labels)]);
    let memory = html! { (memory::devices(whole)) (holders.unwrap_or_default()) };
    let notes = notes(whole, labels);
    let listed = html! { ul.notes { @for note in &notes { li { (prose(note)) } } } };
    let sections = [
        ("Flame graph", flames),
        ("Calls", calls),
        ("Kernels and copies", operations),
        ("Memory", (!whole.memory.is_empty()).then_some(memory)),
        ("Processes", (!appendix.is_empty()).then(|| blocks(appendix))),
        ("Notes", (!notes.is_empty()).then_some(listed)),
    ];
    for (heading, content) in sections {
        if let Some(content) = content {
            page.section(heading, content);
        }
    }
    let top = html! {
        (summary(whole, labels))
        @if !filters.is_empty() {
            p.warning {
                "Only rows that match “" (printable(&filters.join("” or “"))) "” are listed. "
                "The verdict, totals and shares are of the whole run."
            }
        }
    };
    page.finish(&headline(whole), top)
}
