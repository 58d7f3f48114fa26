//! `gputime diff`: did it get slower?

mod conditions;
mod median;
mod verdict;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::ValueEnum;
use gputime_core::internal::{Labels, Marks, counted};
use gputime_core::{Report, Row};

use self::verdict::{Comparison, Metric, Side, Verdict};
use crate::input::{self, Reader};
use crate::message::{Result, warn};
use crate::output::{Block, Cell, Destination, Sheet, Style};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Table,
    #[value(alias = "md")]
    Markdown,
}

#[derive(clap::Args)]
pub struct Diff {
    /// The report or log to compare against
    old: PathBuf,
    /// The report or log to judge
    new: PathBuf,
    /// A regression is a rise in the median of more than this, and more than the noise
    #[arg(long, value_name = "PERCENT", default_value = "5%", value_parser = percentage)]
    fail_above: f64,
    /// The figure to compare
    #[arg(short, long, default_value = "gpu")]
    metric: Metric,
    /// Also exit with 1 if a verdict is unclear, or if nothing was compared
    #[arg(long)]
    strict: bool,
    /// The default goes by the extension of --output, and is otherwise `table`
    #[arg(short, long)]
    format: Option<Format>,
    #[command(flatten)]
    destination: Destination,
    #[command(flatten)]
    reader: Reader,
}

/// The sign is needed, because `0.05` could mean 5% as well as 0.05%.
fn percentage(text: &str) -> Result<f64> {
    let number = text.strip_suffix('%').and_then(|number| number.trim().parse::<f64>().ok());
    number
        .filter(|number| number.is_finite() && *number >= 0.0)
        .ok_or_else(|| "write a percentage with its sign, such as 5% or 0.5%".to_owned())
}

impl Diff {
    pub fn run(self) -> Result<ExitCode> {
        input::check_stdin_once(&[&self.old, &self.new])?;
        self.destination.spare(&[&self.old, &self.new])?;
        let (old, new) = (self.reader.read(&self.old)?, self.reader.read(&self.new)?);
        let comparisons = self.compare(&old, &new);
        let count = |verdict| comparisons.iter().filter(|(_, c)| c.verdict == verdict).count();
        let (slower, unclear) = (count(Verdict::Slower), count(Verdict::Unclear));
        let compared = comparisons.len() - count(Verdict::NoFigure);

        let labels = Labels::new(&new);
        let sheet = Sheet::new(comparisons.iter().map(|(id, c)| self.cells(labels.of(id), c)));
        let legend = sheet.legend();
        let mut page = vec![Block::Heading(self.summary(compared, slower, unclear))];
        page.push(Block::Sheet(sheet));
        page.extend(legend);
        page.push(Block::Sheet(self.only_in("added", &new, &old)));
        page.push(Block::Sheet(self.only_in("removed", &old, &new)));

        let named = || Format::from_str(self.destination.extension()?, true).ok();
        let is_markdown = self.format.or_else(named) == Some(Format::Markdown);
        for warning in conditions::warnings(&old, &new) {
            warn(&warning);
            // The readers of a pull request do not see standard error.
            page.extend(is_markdown.then(|| Block::Note(format!("Warning: {warning}."))));
        }
        let colour = self.destination.has_colour();
        let style = if is_markdown { Style::Markdown } else { Style::Text { colour } };
        self.destination.write(&style.render(&page))?;
        let failed = slower > 0 || self.strict && (unclear > 0 || compared == 0);
        Ok(ExitCode::from(u8::from(failed)))
    }

    /// The functions that both runs have, the worst news first.
    fn compare<'a>(&self, old: &Report, new: &'a Report) -> Vec<(&'a str, Comparison)> {
        let before = by_id(old);
        let comparisons = new.functions.iter().filter_map(|row| {
            let runs = [(*before.get(&*row.id)?, old), (row, new)];
            Some((&*row.id, Comparison::new(runs, self.metric, self.fail_above / 100.0)))
        });
        let mut comparisons: Vec<_> = comparisons.collect();
        comparisons.sort_by_key(|(_, comparison)| comparison.verdict);
        comparisons
    }

    fn summary(&self, compared: usize, slower: usize, unclear: usize) -> String {
        let figure = if self.metric == Metric::Gpu { "GPU time" } else { "latency" };
        let (functions, limit) = (counted(compared as u64, "function"), self.fail_above);
        let verdict = match slower {
            _ if compared == 0 => {
                return format!("Nothing was compared: no function has {figure} in both runs");
            }
            0 if unclear > 0 => "No regression shown".to_owned(),
            0 => "No regression".to_owned(),
            _ => counted(slower as u64, "regression"),
        };
        let unclear = if unclear > 0 { format!("; {unclear} unclear") } else { String::new() };
        format!("{verdict} above {limit}% in {figure} per call, of {functions}{unclear}")
    }

    fn cells(&self, label: String, comparison: &Comparison) -> Vec<(&'static str, Cell)> {
        let Comparison { old, new, verdict, caveats, .. } = comparison;
        let time = |side: &Side| Cell::Time(side.typical.map(|typical| typical.ns), side.marks);
        let samples = |side: &Side| side.typical.map_or(0, |typical| typical.samples);
        let percent = |change: f64| format!("{:+.1}%", 100.0 * change);
        let range = comparison.change_range();
        let range = range.map(|range| format!("{} to {}", percent(range.low), percent(range.high)));
        let figure = |text| Cell::figure(text, Marks::default());
        let mut words = match verdict {
            Verdict::Slower => "slower",
            Verdict::Unclear => "unclear",
            Verdict::Faster => "faster",
            Verdict::Within => "ok",
            Verdict::NoFigure => "no figure",
        }
        .to_owned();
        if !caveats.is_empty() {
            words += &format!(" ({})", caveats.join("; "));
        }
        vec![
            ("function", Cell::Name(label)),
            ("old", time(old)),
            ("new", time(new)),
            ("change", Cell::figure(comparison.change().map(percent), new.marks.over(old.marks))),
            ("with noise", figure(range)),
            ("samples", figure(Some(format!("{}, {}", samples(old), samples(new))))),
            ("verdict", if *verdict == Verdict::Slower { Cell::Alarm } else { Cell::Words }(words)),
        ]
    }

    /// Whole ids, since a function that moved to another module is in both lists.
    fn only_in(&self, heading: &'static str, report: &Report, other: &Report) -> Sheet {
        let others = by_id(other);
        let rows = report.functions.iter().filter(|row| !others.contains_key(&*row.id));
        Sheet::new(rows.map(|row| {
            let Side { typical, marks, .. } = Side::alone(row, report, self.metric);
            vec![
                (heading, Cell::Name(row.id.clone())),
                ("calls", Cell::Count(Some(row.calls), marks.on_host())),
                ("per call", Cell::Time(typical.map(|typical| typical.ns), marks)),
            ]
        }))
    }
}

fn by_id(report: &Report) -> BTreeMap<&str, &Row> {
    report.functions.iter().map(|row| (&*row.id, row)).collect()
}
