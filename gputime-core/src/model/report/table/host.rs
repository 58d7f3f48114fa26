//! The grids of what functions take besides GPU time: the host's time, and memory.

use std::cmp::Reverse;
use std::fmt;

use super::Table;
use super::cells::{shares, time, time_if_any};
use super::list::{Listed, unless_blank};
use crate::base::grid::Ink;
use crate::base::sum::total;
use crate::model::report::{HostParts, Marks, Row};

impl Table<'_> {
    pub(super) fn host_time(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let has_any = |row: &&Row| row.host_self_ns.is_some() && row.host_ns > 0;
        let mut all = Vec::from_iter(self.report.functions.iter().filter(has_any));
        all.sort_by_key(|row| Reverse(row.host_self_ns));
        let list = Listed::new(self.most_rows, all);
        let on_host = |row: &Row| self.marks(row).on_host();
        let part = |heading, marks: &dyn Fn(&Row) -> Marks, pick: fn(HostParts) -> u64| {
            list.figures(heading, |row| match row.host_parts.map(pick) {
                Some(ns @ 1..) => marks(row).percent(ns, row.host_ns),
                _ => "-".to_owned(),
            })
        };
        let figures = [
            list.figures("host", |row| time_if_any(row.host_ns, on_host(row))),
            list.figures("self", |row| time(row.host_self_ns, on_host(row))),
            list.figures("launches/call", |row| {
                let marks = Marks::of_launches(row, self.report);
                row.launches_per_call().map_or("-".to_owned(), |count| format!("{marks}{count}"))
            }),
            part("launching", &on_host, |parts| parts.launching_ns),
            part("allocating", &|row| Marks::of_allocating(row, self.report), |parts| {
                parts.allocating_ns
            }),
            part("copying", &on_host, |parts| parts.copying_ns),
            part("waiting", &on_host, |parts| parts.waiting_ns),
            part("own", &|row| Marks::of_own_time(row, self.report), |parts| parts.own_ns),
        ];
        let names = list.names("host time in", |row| self.label(row));
        self.section(f, &list, [names].into_iter().chain(unless_blank(figures)))
    }

    /// Those that held the most of the peak themselves come first.
    pub(super) fn memory(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let report = self.report;
        let held = report.own(|row| row.peak_bytes.unwrap_or(0));
        let held = |row: &Row| held.get(&*row.id).copied().unwrap_or(0);
        let mut all =
            Vec::from_iter(report.functions.iter().filter(|row| row.peak_bytes.is_some()));
        all.sort_by_key(|row| Reverse((held(row), row.allocated_bytes)));
        let list = Listed::new(self.most_rows, all);
        let marks = |row: &Row| Marks::of_held(row, report);
        let bytes = |heading, pick: &dyn Fn(&Row) -> Option<u64>| {
            list.figures(heading, |row| marks(row).bytes(pick(row).unwrap_or(0)))
        };
        let peak = total(report.memory.iter().map(|memory| memory.peak_bytes));
        let own = |row: &Row| Marks::of_held_itself(row, report);
        let share = |row: &&Row| (Some(held(row)), own(row)[1]);
        let columns = [
            list.names("memory of", |row| self.label(row)),
            bytes("allocated", &|row| row.allocated_bytes),
            bytes("live", &|row| row.live_bytes),
            bytes("at the peak", &|row| row.peak_bytes),
            list.figures("self", |row| own(row)[0].bytes(held(row))),
            shares(list.rows.iter().map(share), Some(peak)),
        ];
        self.section(f, &list, columns)?;
        for memory in report.memory.iter().take(self.most_rows) {
            let pools = match memory.pooled_peak_bytes {
                0 => String::new(),
                bytes => format!(" ({} from pools)", Marks::of_memory(memory).bytes(bytes)),
            };
            let [peak, live] =
                [memory.peak_bytes, memory.live_bytes].map(|it| Marks::of_memory(memory).bytes(it));
            let line =
                format!("GPU {} held {peak} at the peak{pools}, and holds {live}", memory.device);
            self.paragraph(f, Ink::Plain, "", &line)?;
        }
        Ok(())
    }
}
