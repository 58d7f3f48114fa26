//! `gputime diff`: did it get slower?

mod conditions;
mod median;
mod page;
mod subjects;
mod verdict;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::ValueEnum;
use gputime_core::Report;
use gputime_core::internal::{Marks, counted};

use self::page::Page;
use self::subjects::Subject;
use self::verdict::{Comparison, Metric, Side, Verdict};
use crate::input::{self, Reader};
use crate::message::{Result, warn};
use crate::output::{Block, By, Cell, Destination, Sheet, Style, prepare};

type Compared<'a> = (&'a Subject, Comparison);

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Table,
    #[value(alias = "md")]
    Markdown,
    /// One page for a browser, which works offline
    #[value(alias = "htm")]
    Html,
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
    /// What to compare. By function, a path that got slower is listed too
    #[arg(short, long, default_value = "function")]
    by: By,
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
        if self.by == By::Operation && self.metric != Metric::Gpu {
            return Err(
                "an operation has only GPU time: leave out --metric, or compare --by path".into()
            );
        }
        let (old, new) = (self.read(&self.old)?, self.read(&self.new)?);
        let [before, after] = subjects::of_runs([&old, &new], self.by);
        let mut comparisons = self.compare([(&before, &old), (&after, &new)]);
        let compared = comparisons.iter().filter(|(_, it)| it.verdict != Verdict::NoFigure).count();
        let listed = comparisons.len();
        let paths = (self.by == By::Function).then(|| subjects::of_runs([&old, &new], By::Path));
        if let Some([before, after]) = &paths {
            let hidden = hidden(self.compare([(before, &old), (after, &new)]), &comparisons);
            comparisons.extend(hidden);
        }
        comparisons.sort_by_key(|(_, comparison)| comparison.verdict);
        let count = |verdict| comparisons.iter().filter(|(_, c)| c.verdict == verdict).count();
        let (slower, unclear) = (count(Verdict::Slower), count(Verdict::Unclear));

        let summary = self.summary(compared, comparisons.len() > listed, slower, unclear);
        let cells = comparisons.iter().map(|(it, c)| self.cells(it.label.clone(), c));
        let added = self.only_in("added", (&after, &new), &before);
        let removed = self.only_in("removed", (&before, &old), &after);
        let warnings = conditions::warnings(&old, &new);
        warnings.iter().for_each(|warning| warn(warning));

        let named = || Format::from_str(self.destination.extension()?, true).ok();
        let format = self.format.or_else(named).unwrap_or(Format::Table);
        let text = if format == Format::Html {
            let threshold = self.fail_above / 100.0;
            let page = Page { summary: &summary, warnings: &warnings, threshold };
            page.render(comparisons.iter().zip(cells).collect(), [added, removed])
        } else {
            let sheet = Sheet::new(cells);
            let legend = sheet.legend();
            let mut blocks = vec![Block::Heading(summary), Block::Sheet(sheet)];
            blocks.extend(legend);
            blocks.extend([added, removed].map(Block::Sheet));
            if format == Format::Markdown {
                // The readers of a pull request do not see standard error.
                blocks.extend(warnings.iter().map(|it| Block::Note(format!("Warning: {it}."))));
                Style::Markdown.render(&blocks)
            } else {
                Style::Text { colour: self.destination.has_colour() }.render(&blocks)
            }
        };
        self.destination.write(&text)?;
        let failed = slower > 0 || self.strict && (unclear > 0 || compared == 0);
        Ok(ExitCode::from(u8::from(failed)))
    }

    fn read(&self, path: &Path) -> Result<Report> {
        let mut report = self.reader.read(path)?;
        prepare(&mut report, Some(self.by))
            .map_err(|why| format!("{}: {why}", input::name(path)))?;
        Ok(report)
    }

    /// Those that both runs have.
    fn compare<'a>(&self, runs: [(&'a [Subject], &Report); 2]) -> Vec<Compared<'a>> {
        let [(before, old), (after, new)] = runs;
        let before = subjects::by_key(before);
        let comparisons = after.iter().filter_map(|subject| {
            let runs = [(&before.get(&*subject.key)?.row, old), (&subject.row, new)];
            Some((subject, Comparison::new(runs, self.metric, self.fail_above / 100.0)))
        });
        comparisons.collect()
    }

    fn summary(&self, compared: usize, has_paths: bool, slower: usize, unclear: usize) -> String {
        let figure = if self.metric == Metric::Gpu { "GPU time" } else { "latency" };
        let noun = self.by.noun();
        let (subjects, limit) = (counted(compared as u64, noun), self.fail_above);
        let verdict = match slower {
            _ if compared == 0 => {
                return format!("Nothing was compared: no {noun} has {figure} in both runs");
            }
            0 if unclear > 0 => "No regression shown".to_owned(),
            0 => "No regression".to_owned(),
            _ => counted(slower as u64, "regression"),
        };
        let paths = if has_paths { " and their paths" } else { "" };
        let unclear = if unclear > 0 { format!("; {unclear} unclear") } else { String::new() };
        format!("{verdict} above {limit}% in {figure} per call, of {subjects}{paths}{unclear}")
    }

    fn cells(&self, label: String, comparison: &Comparison) -> Vec<(&'static str, Cell)> {
        let Comparison { old, new, verdict, caveats, .. } = comparison;
        let time = |side: &Side| Cell::Time(side.typical.map(|typical| typical.ns), side.marks);
        let samples = |side: &Side| side.typical.map_or(0, |typical| typical.samples);
        let percent = |change: f64| format!("{:+.1}%", 100.0 * change);
        let range = comparison.change_range();
        let range = range.map(|range| format!("{} to {}", percent(range.low), percent(range.high)));
        let figure = |text| Cell::figure(text, Marks::default());
        let mut words = verdict.word().to_owned();
        if !caveats.is_empty() {
            words += &format!(" ({})", caveats.join("; "));
        }
        vec![
            (self.by.noun(), Cell::Name(label)),
            ("old", time(old)),
            ("new", time(new)),
            ("change", Cell::figure(comparison.change().map(percent), new.marks.over(old.marks))),
            ("with noise", figure(range)),
            ("samples", figure(Some(format!("{}, {}", samples(old), samples(new))))),
            ("verdict", if *verdict == Verdict::Slower { Cell::Alarm } else { Cell::Words }(words)),
        ]
    }

    /// Whole ids, since a function that moved to another module is in both lists.
    fn only_in(
        &self,
        heading: &'static str,
        run: (&[Subject], &Report),
        others: &[Subject],
    ) -> Sheet {
        let ((subjects, report), others) = (run, subjects::by_key(others));
        let alone = subjects.iter().filter(|subject| !others.contains_key(&*subject.key));
        Sheet::new(alone.map(|Subject { key, label, row }| {
            let Side { typical, marks, .. } = Side::alone(row, report, self.metric);
            // A kernel's whole name can fill a page.
            let name = if self.by == By::Operation { label.clone() } else { key.join(" > ") };
            vec![
                (heading, Cell::Name(name)),
                ("calls", Cell::Count(Some(row.calls), marks.on_host())),
                ("per call", Cell::Time(typical.map(|typical| typical.ns), marks)),
            ]
        }))
    }
}

/// The paths that got slower, though their function's median does not show it.
fn hidden<'a>(mut paths: Vec<Compared<'a>>, functions: &[Compared<'_>]) -> Vec<Compared<'a>> {
    let is_slower = |(_, comparison): &Compared<'_>| comparison.verdict == Verdict::Slower;
    let shown = functions.iter().filter(|it| is_slower(it)).map(|(function, _)| &function.row.id);
    let shown = BTreeSet::from_iter(shown);
    paths.retain(|path| is_slower(path) && !shown.contains(&path.0.row.id));
    paths
}
