//! From a report to text, and where that goes.

mod destination;
mod folded;
pub mod page;
mod rows;
mod select;
mod sheet;

use std::num::NonZeroUsize;

use clap::ValueEnum;
use gputime_core::Report;
use gputime_core::internal::{Labels, Table, Verdict, counted, headline, unseen_work};

pub use self::destination::{Destination, print};
pub use self::select::{By, filter, prepare};
use self::select::{Sort, Within};
pub use self::sheet::{Block, Cell, Entry, Sheet, Style};
use crate::input::CUT_SHORT;
use crate::message::{Result, warn};

/// A merged report lists every process's devices, which would bury the table.
const MOST_DEVICES_SHOWN: usize = 16;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Table,
    #[value(alias = "md")]
    Markdown,
    Csv,
    Json,
    /// Folded stacks of GPU nanoseconds, for a flame graph
    Folded,
    /// One page for a browser, which works offline
    #[value(alias = "htm")]
    Html,
}

/// What to show of a report, and how.
#[derive(clap::Args)]
pub struct View {
    /// The default goes by the extension of --output, and is otherwise `table`
    #[arg(short, long)]
    format: Option<Format>,
    /// Show one list, with a row for each of these
    #[arg(short, long)]
    by: Option<By>,
    /// List the operations, with a row for each of these
    #[arg(long)]
    within: Option<Within>,
    /// Put the largest first, or names in order
    #[arg(short, long)]
    sort: Option<Sort>,
    /// Keep the rows whose names contain this text, in any case. May be repeated
    #[arg(long, value_name = "TEXT")]
    filter: Vec<String>,
    /// Keep the first N rows
    #[arg(short = 'n', long, value_name = "N")]
    top: Option<NonZeroUsize>,
    #[command(flatten)]
    pub destination: Destination,
}

impl View {
    /// Writes the report. The `appendix` follows it, or goes to standard error where it would
    /// spoil a format that programs read.
    pub fn write(&self, mut report: Report, appendix: &[Block]) -> Result<()> {
        let named = || Format::from_str(self.destination.extension()?, true).ok();
        let format = self.format.or_else(named).unwrap_or(Format::Table);
        let is_cut = self.by.is_some() || self.within.is_some() || self.top.is_some();
        if format == Format::Html && is_cut {
            return Err("a page has every list in full: leave out --by, --within and --top, and \
                        narrow it with --filter"
                .to_owned());
        }
        if self.within.is_some() && self.by.is_some_and(|by| by != By::Operation) {
            return Err("--within lists operations: leave out --by".to_owned());
        }
        let by = self.by.or(self.within.map(|_| By::Operation)).or(match format {
            Format::Table | Format::Json | Format::Html => None,
            Format::Markdown | Format::Csv => Some(By::Function),
            Format::Folded => Some(By::Path),
        });
        // A filter changes neither what a name means, nor the verdict.
        let whole = report.clone();
        let labels = Labels::new(&whole);
        prepare(&mut report, by)?;
        self.within.map(|within| within.choose(&mut report)).transpose()?;
        if !select::filter(&mut report, by, &self.filter) {
            return Err(format!("no row matches --filter {}", self.filter.join(" or ")));
        }
        if let Some(sort) = self.sort {
            select::sort(&mut report, by, sort);
        }
        // The whole table cuts its own lists, and says how much it leaves out.
        if let Some(top) = self.top.filter(|_| by.is_some() || format != Format::Table) {
            select::truncate(&mut report, top.get());
        }

        let style = match format {
            Format::Markdown => Style::Markdown,
            _ => Style::Text { colour: self.destination.has_colour() },
        };
        let mut text = match (format, by) {
            (Format::Html, _) => {
                let page = page::of_report(&report, &whole, &self.filter, appendix);
                return self.destination.write(&page);
            }
            (Format::Json, _) => json(&report, by),
            (_, None) => self.whole_table(report, &whole),
            (Format::Csv, Some(by)) => rows::sheet(&report, by, None).csv(),
            (Format::Folded, Some(by)) => folded::stacks(&report, by, &labels),
            (_, Some(by)) => style.render(&list(&report, &whole, by, &labels)),
        };
        if !appendix.is_empty() && matches!(format, Format::Table | Format::Markdown) {
            text = text + "\n" + &style.render(appendix);
        } else {
            destination::print_aside(&Style::Text { colour: false }.render(appendix));
        }
        self.destination.write(&text)
    }

    fn whole_table(&self, mut report: Report, whole: &Report) -> String {
        if report.devices.len() > MOST_DEVICES_SHOWN {
            let all = report.devices.len();
            warn(&format!("showing the {MOST_DEVICES_SHOWN} busiest of {all} devices"));
            report.devices.sort_by_key(|device| std::cmp::Reverse(device.busy_ns));
            report.devices.truncate(MOST_DEVICES_SHOWN);
        }
        let mut table = Table::new(&report).part_of(whole);
        if let Some(top) = self.top {
            table = table.with_rows(top.get());
        }
        table.with_colour(self.destination.has_colour()).to_string()
    }
}

fn json(report: &Report, by: Option<By>) -> String {
    let list = match by {
        None => return report.to_json(),
        Some(By::Operation) => serde_json::to_string(&report.operations),
        Some(by) => serde_json::to_string(by.rows(report)),
    };
    // Serialising fails only for a map whose keys are not text, and there is none.
    list.unwrap_or_default() + "\n"
}

/// One list, between the totals and what the reader must know to trust it.
fn list(report: &Report, whole: &Report, by: By, labels: &Labels) -> Vec<Block> {
    let sheet = rows::sheet(report, by, Some(labels));
    let legend = sheet.legend();
    let mut blocks = vec![Block::Heading(headline(report))];
    blocks.extend(Verdict::of(whole).map(|verdict| Block::Note(verdict.to_string())));
    blocks.push(Block::Sheet(sheet));
    blocks.extend(legend);
    blocks.extend(unseen_work(report, labels).map(Block::Note));
    for (loss, count) in &report.losses {
        blocks.push(Block::Note(format!("Lost: {count} ({loss}).")));
    }
    if report.ended() == Some(false) {
        blocks.push(Block::Note(format!("The run {CUT_SHORT}.")));
    }
    if report.pending > 0 {
        let calls = counted(report.pending, "call");
        blocks.push(Block::Note(format!("{calls} pending, and not counted.")));
    }
    blocks
}
