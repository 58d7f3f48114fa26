//! The report as text.

mod cells;
mod host;
mod list;
mod sections;
mod tree;

use std::fmt;

pub use self::cells::shares;
pub use self::tree::branches;
use super::{Labels, Marks, Report, Verdict, findings, notes};
use crate::base::grid::Ink;
use crate::base::text::{printable, wrapped};
use crate::base::units::{percent, time_range};

const WIDTH: usize = 100;

/// A report, ready to display within 100 columns.
pub struct Table<'a> {
    report: &'a Report,
    /// What the verdict and the findings are drawn from.
    whole: &'a Report,
    labels: Labels,
    colour: bool,
    most_rows: usize,
}

impl<'a> Table<'a> {
    /// Without colour, and with long lists cut short.
    pub fn new(report: &'a Report) -> Self {
        Self { report, whole: report, labels: Labels::new(report), colour: false, most_rows: 12 }
    }

    /// For a report that has only some of the rows of `whole`.
    pub fn part_of(self, whole: &'a Report) -> Self {
        Self { whole, labels: Labels::new(whole), ..self }
    }

    /// With ANSI styles, or without.
    pub fn with_colour(self, colour: bool) -> Self {
        Self { colour, ..self }
    }

    /// Lists this many functions, groups and operations. The call tree gets four times as many, and
    /// if it has more than this, its small rows are folded.
    pub fn with_rows(self, most_rows: usize) -> Self {
        Self { most_rows, ..self }
    }

    fn paragraph(
        &self,
        f: &mut fmt::Formatter<'_>,
        ink: Ink,
        bullet: &str,
        text: &str,
    ) -> fmt::Result {
        let indent = bullet.chars().count();
        for (position, line) in wrapped(text, WIDTH - indent).iter().enumerate() {
            let bullet = if position == 0 { bullet } else { "" };
            writeln!(f, "{bullet:indent$}{}", ink.paint(self.colour, line))?;
        }
        Ok(())
    }

    fn list(
        &self,
        f: &mut fmt::Formatter<'_>,
        ink: Ink,
        bullet: &str,
        items: &[String],
    ) -> fmt::Result {
        if !items.is_empty() {
            writeln!(f)?;
        }
        items.iter().try_for_each(|item| self.paragraph(f, ink, bullet, item))
    }

    fn headline(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let report = self.report;
        let engine = printable(&report.engine);
        let merged =
            report.processes.map(|count| format!(", {count} processes")).unwrap_or_default();
        self.paragraph(
            f,
            Ink::Heading,
            "",
            &format!("{} ({engine} engine{merged})", headline(report)),
        )?;
        let with = if report.sight().sees_all { "" } else { " with timed work" };
        for device in &report.devices {
            let (name, marks) = (printable(&device.name), Marks::of_device(device, report));
            let mut line = format!("GPU {} ({name}) was busy{with} for ", device.index);
            if Marks::of_wall(report).floor {
                // It is no share of the wall time of the timed calls alone, and may be cut off at it.
                let floor = device.busy_ns >= report.wall_ns;
                line += &Marks { floor, ..marks }.time(device.busy_ns);
            } else {
                let share = marks.percent(device.busy_ns, report.wall_ns);
                line += &format!("{}, {share} of that time", marks.time(device.busy_ns));
            }
            if let Some([low, high]) =
                device.busy_range_ns.map(|ends| ends.map(|ns| percent(ns, report.wall_ns)))
            {
                line += &format!(" ({low} to {high})");
            }
            self.paragraph(f, Ink::Plain, "", &line)?;
        }
        let verdict = Verdict::of(self.whole).map(|verdict| verdict.to_string());
        verdict.map_or(Ok(()), |text| self.paragraph(f, Ink::Highlight, "", &text))
    }
}

/// The wall time and the GPU time of a report.
pub fn headline(report: &Report) -> String {
    let range = report.gpu_range_ns.map(|range| format!(", from {}", time_range(range)));
    let gpu = report.gpu_ns.map_or_else(
        || "no GPU time measured".to_owned(),
        |ns| format!("{} GPU-only{}", Marks::of_report(report).time(ns), range.unwrap_or_default()),
    );
    format!("gputime: {} wall time, {gpu}", Marks::of_wall(report).time(report.wall_ns))
}

impl fmt::Display for Table<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.headline(f)?;
        self.call_tree(f)?;
        self.ranges(f)?;
        self.latencies(f)?;
        self.slowest(f)?;
        self.host_time(f)?;
        self.memory(f)?;
        self.rates(f)?;
        self.groups(f)?;
        self.operations(f)?;
        self.idle(f)?;
        self.list(f, Ink::Note, "• ", &notes(self.report, &self.labels))?;
        self.list(f, Ink::Highlight, "→ ", &findings(self.whole, &self.labels))
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Table::new(self).fmt(f)
    }
}
