//! A comparison as a page, with a bar for each change.

use gputime_core::internal::printable;
use maud::html;

use super::Compared;
use super::verdict::{Comparison, Verdict};
use crate::output::page::{Column, Document, Field, Histogram, Line, List, Scale, Shift, blocks};
use crate::output::{Block, Entry, Sheet};

pub(super) struct Page<'a> {
    pub(super) summary: &'a str,
    pub(super) warnings: &'a [String],
    /// As a fraction.
    pub(super) threshold: f64,
}

impl Page<'_> {
    /// Each comparison comes with the cells that the table has for it.
    pub(super) fn render(
        &self,
        mut rows: Vec<(&Compared<'_>, Vec<Entry>)>,
        [added, removed]: [Sheet; 2],
    ) -> String {
        let size = |it: &Comparison| it.change().map_or(0.0, f64::abs);
        rows.sort_by(|((_, a), _), ((_, b), _)| {
            a.verdict.cmp(&b.verdict).then(size(b).total_cmp(&size(a)))
        });
        let largest = rows.iter().map(|((_, it), _)| size(it)).fold(2.0 * self.threshold, f64::max);
        // Nothing falls by more than all of it, and one great rise should not flatten the rest.
        let reach =
            [0.02, 0.05, 0.1, 0.2, 0.5].into_iter().find(|end| *end >= largest).unwrap_or(1.0);

        let mut page = Document::default();
        let lines = rows.iter().map(|(compared, cells)| self.line(compared, cells, reach));
        if let Some(table) = page.table([List::new("Changes", lines)]) {
            let caption = "A bar is the change in the median, and its whisker the range that noise \
                           allows. The dashed lines are the threshold.";
            page.section("Changes", html! { p.caption { (caption) } (table) });
        }
        for (heading, sheet) in [("Added", added), ("Removed", removed)] {
            if !sheet.is_empty() {
                page.section(heading, blocks(&[Block::Sheet(sheet)]));
            }
        }
        let groups =
            Vec::from_iter(rows.chunk_by(|((_, a), _), ((_, b), _)| a.verdict == b.verdict));
        let top = html! {
            h1 { (self.summary) }
            ul.key {
                @for group in groups {
                    @let ((_, comparison), _) = &group[0];
                    li class=(tone(comparison.verdict)) { b { (group.len()) } " " (comparison.verdict.word()) }
                }
            }
            @for warning in self.warnings { p.warning { "Warning: " (printable(warning)) "." } }
        };
        page.finish(&format!("gputime: {}", self.summary), top)
    }

    fn line(&self, (subject, comparison): &Compared<'_>, cells: &[Entry], reach: f64) -> Line {
        let (change, noise) = (comparison.change(), comparison.change_range());
        let samples = comparison.new.typical.map(|typical| typical.samples as f64);
        let entries = cells.iter().map(|(name, cell)| {
            let field = Field::of_cell(cell).map(|field| match *name {
                "change" => field.sorted_by(change),
                "with noise" => field.sorted_by(noise.map(|noise| noise.high)),
                "samples" => field.sorted_by(samples),
                "verdict" => field.styled("verdict"),
                _ => field,
            });
            (Column::new(name, ""), field)
        });
        let mut entries = Vec::from_iter(entries);
        let shift = change.map(|change| Shift {
            to: change / reach,
            noise: noise.map(|noise| [noise.low / reach, noise.high / reach]),
            threshold: self.threshold / reach,
            ends: [-100.0, 100.0].map(|end| format!("{:+.0}%", end * reach)),
        });
        entries.insert(
            1,
            (Column::new("moved", "Sorts by the size of the change"), shift.map(Field::shift)),
        );

        let mut line = Line::new(&subject.key.join(" > "), entries);
        line.tone = Some(tone(comparison.verdict));
        if let (Some(old), Some(new)) = (&comparison.old.distribution, &comparison.new.distribution)
        {
            let scale = Scale::holding([old, new]);
            line.histograms = vec![
                Histogram::new("Old", old, comparison.old.marks, scale),
                Histogram::new("New", new, comparison.new.marks, scale),
            ];
        }
        line
    }
}

fn tone(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Slower | Verdict::Unclear | Verdict::Faster => verdict.word(),
        Verdict::Within | Verdict::NoFigure => "same",
    }
}
