//! Device memory, and who held it.

use std::cmp::Reverse;

use gputime_core::internal::{Labels, Marks};
use gputime_core::{Report, Row};
use maud::{Markup, html};

use super::list::{Column, Field, Line, List};

pub(super) fn of_row(row: &Row, report: &Report) -> Vec<(Column, Option<Field>)> {
    let column = Column::of("Memory");
    let bytes = |bytes: Option<u64>| Field::bytes(Some(bytes?), Marks::of_held(row, report));
    vec![
        (
            column("at the peak", "Live when the device was fullest, with callees"),
            bytes(row.peak_bytes),
        ),
        (column("live", "Not freed"), bytes(row.live_bytes)),
        (column("allocated", "In all, freed or not"), bytes(row.allocated_bytes)),
    ]
}

/// Those that held the most of the peak themselves come first.
pub(super) fn holders(functions: &[Row], report: &Report, labels: &Labels) -> List {
    let held = report.own(|row| row.peak_bytes.unwrap_or(0));
    let held = |row: &Row| held.get(&*row.id).copied();
    let mut rows = Vec::from_iter(functions.iter().filter(|row| row.peak_bytes.is_some()));
    rows.sort_by_key(|row| Reverse((held(row), row.allocated_bytes)));
    let peak = report.memory.iter().map(|memory| memory.peak_bytes).reduce(u64::saturating_add);
    let line = |row: &Row| {
        let [marks, of_share] = Marks::of_held_itself(row, report);
        let share = Field::share(held(row), peak, of_share);
        let own = [
            (Column::new("function", ""), Field::name(&labels.of(&row.id))),
            (Column::new("self", "At the peak, without callees"), Field::bytes(held(row), marks)),
            (Column::new("share", "Of the peak"), share),
        ];
        Line::new(&row.id, own.into_iter().chain(of_row(row, report)))
    };
    List::new("Holders", rows.into_iter().map(line))
}

pub(super) fn devices(report: &Report) -> Markup {
    html! {
        ul.devices tabindex=[(report.memory.len() > 4).then_some(0)] {
            @for memory in &report.memory {
                @let marks = Marks::of_memory(memory);
                li {
                    "GPU " (memory.device) " held " b { (marks.bytes(memory.peak_bytes)) }
                    " at the peak"
                    @if memory.pooled_peak_bytes > 0 {
                        " (" (marks.bytes(memory.pooled_peak_bytes)) " from pools)"
                    }
                    ", and holds " b { (marks.bytes(memory.live_bytes)) }
                }
            }
        }
    }
}
