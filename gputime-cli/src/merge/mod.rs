//! `gputime merge`: joins the inputs, and finds the process that holds the others back.

mod join;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use gputime_core::Report;
use gputime_core::internal::{Labels, Marks, counted};

use crate::input::{self, Reader};
use crate::message::{Result, warn};
use crate::output::{Block, Cell, Sheet, View};

/// As many as a report holds.
const MOST_FUNCTIONS: usize = 4096;
const PROCESSES_SHOWN: usize = 5;
const FUNCTIONS_SHOWN: usize = 10;

#[derive(clap::Args)]
pub struct Merge {
    /// A report or a log for each process. `-` is standard input
    #[arg(required = true)]
    files: Vec<PathBuf>,
    #[command(flatten)]
    view: View,
    #[command(flatten)]
    reader: Reader,
}

impl Merge {
    pub fn run(self) -> Result<()> {
        let files: Vec<_> = self.files.iter().collect();
        input::check_stdin_once(&files)?;
        self.view.destination.spare(&files)?;
        let mut seen = BTreeSet::new();
        for file in &files {
            if file.canonicalize().is_ok_and(|file| !seen.insert(file)) {
                warn(&format!("{} is given again, and counts again", file.display()));
            }
        }

        let (mut processes, mut outcome) = (Processes::default(), Ok(()));
        let merged = join::join(files.iter().map_while(|file| {
            let report = self.reader.read(file).map_err(|failure| outcome = Err(failure)).ok()?;
            if report.ended() == Some(false) {
                warn(&format!("the run of {} {}", input::name(file), input::CUT_SHORT));
            }
            processes.add(input::name(file), &report);
            Some(report)
        }));
        outcome?;
        processes.warn_of_differences();
        let slowest = processes.slowest(&merged);
        self.view.write(merged, &slowest)
    }
}

/// What merging hides: how the processes differ.
#[derive(Default)]
struct Processes {
    all: Vec<Process>,
    functions: BTreeMap<String, Spread>,
}

struct Process {
    name: String,
    wall_ns: u64,
    gpu_ns: Option<u64>,
    wall_marks: Marks,
    marks: Marks,
    engine: String,
    sample: u64,
    has_budget: bool,
    has_operations: bool,
    has_memory: bool,
}

/// One function's GPU time per call, over the processes.
#[derive(Default)]
struct Spread {
    sum: u128,
    processes: u64,
    slowest_ns: u64,
    slowest_marks: Marks,
    slowest: usize,
    /// Of a ratio to all but the slowest.
    over_others: Marks,
}

impl Processes {
    fn add(&mut self, name: String, report: &Report) {
        for row in &report.functions {
            let fits =
                self.functions.len() < MOST_FUNCTIONS || self.functions.contains_key(&row.id);
            let Some(ns) =
                row.gpu_of_calls().and_then(|ns| ns.checked_div(row.calls)).filter(|_| fits)
            else {
                continue;
            };
            let spread = self.functions.entry(row.id.clone()).or_default();
            let mut other = Marks::of_row(row, report);
            if ns >= spread.slowest_ns {
                (spread.slowest, spread.slowest_ns) = (self.all.len(), ns);
                std::mem::swap(&mut spread.slowest_marks, &mut other);
            }
            spread.over_others = spread.over_others.over(other);
            spread.sum += u128::from(ns);
            spread.processes += 1;
        }
        self.all.push(Process {
            name,
            wall_ns: report.wall_ns,
            gpu_ns: report.gpu_ns,
            wall_marks: Marks::of_wall(report),
            marks: Marks::of_report(report),
            engine: report.engine.clone(),
            sample: report.sample.max(1),
            has_budget: report.overhead.budget_ppm.is_some(),
            has_operations: report.operations.is_some(),
            has_memory: !report.memory.is_empty(),
        });
    }

    fn warn_of_differences(&self) {
        let check = |differ: fn(&Process, &Process) -> bool, how: &str| {
            if let Some([one, other]) = self.all.windows(2).find(|two| differ(&two[0], &two[1])) {
                warn(&format!("{} and {} {how}", one.name, other.name));
            }
        };
        check(|a, b| a.engine != b.engine, "used different engines, which see different work");
        check(
            // A budget's rates are never quite the same.
            |a, b| {
                a.sample.max(b.sample)
                    > a.sample.min(b.sample).saturating_mul(if a.has_budget && b.has_budget {
                        2
                    } else {
                        1
                    })
            },
            "sampled at different rates, so the percentiles lean to the one that timed more calls",
        );
        check(
            |a, b| a.has_operations != b.has_operations,
            "do not both have operation events, so the result has no operations and no `busy`",
        );
        check(
            |a, b| a.has_memory != b.has_memory && a.gpu_ns.and(b.gpu_ns).is_some(),
            "do not both have memory figures, so the result has none",
        );
    }

    fn slowest(&self, merged: &Report) -> Vec<Block> {
        let inputs = counted(self.all.len() as u64, "input");
        let sheets = [self.slowest_processes(), self.slowest_by_function(merged)];
        let mut blocks = vec![Block::Heading(format!(
            "Merged {inputs}: rows are sums, and wall time is the longest. The slowest:"
        ))];
        blocks.extend(sheets.map(Block::Sheet));
        blocks
    }

    /// Ranks that wait for each other have one wall time, so GPU time must also pick some.
    fn slowest_processes(&self) -> Sheet {
        let ranked = |figure: fn(&Process) -> Option<u64>| {
            let mut order: Vec<_> = (0..self.all.len()).collect();
            order.retain(|index| figure(&self.all[*index]).is_some());
            order.sort_by_key(|index| Reverse(figure(&self.all[*index])));
            let median = order.get(order.len() / 2).map(|index| &self.all[*index]);
            order.truncate(PROCESSES_SHOWN);
            (order, median)
        };
        let (mut shown, median_wall) = ranked(|process| Some(process.wall_ns));
        let (mut by_gpu, median_gpu) = ranked(|process| process.gpu_ns);
        by_gpu.retain(|index| !shown.contains(index));
        shown.extend(by_gpu);
        Sheet::new(shown.into_iter().map(|index| &self.all[index]).map(|process| {
            vec![
                ("process", Cell::Name(process.name.clone())),
                ("wall", Cell::Time(Some(process.wall_ns), process.wall_marks)),
                (
                    "vs median",
                    versus(process, median_wall, |one| (Some(one.wall_ns), one.wall_marks)),
                ),
                ("gpu", Cell::Time(process.gpu_ns, process.marks)),
                ("vs median", versus(process, median_gpu, |one| (one.gpu_ns, one.marks))),
            ]
        }))
    }

    fn slowest_by_function(&self, merged: &Report) -> Sheet {
        let labels = Labels::new(merged);
        let rows = merged.functions.iter().filter_map(|row| {
            let spread = self.functions.get(&row.id).filter(|spread| spread.processes > 1)?;
            let others = spread.sum - u128::from(spread.slowest_ns);
            let others = u64::try_from(others / u128::from(spread.processes - 1)).ok();
            let marks = spread.slowest_marks.over(Marks::default().over(spread.over_others));
            Some(vec![
                ("function", Cell::Name(labels.of(&row.id))),
                ("slowest in", Cell::Name(self.all[spread.slowest].name.clone())),
                ("gpu per call", Cell::Time(Some(spread.slowest_ns), spread.slowest_marks)),
                ("vs the others", excess(Some(spread.slowest_ns), others, marks)),
            ])
        });
        Sheet::new(rows.take(FUNCTIONS_SHOWN))
    }
}

fn versus(
    process: &Process,
    median: Option<&Process>,
    figure: fn(&Process) -> (Option<u64>, Marks),
) -> Cell {
    let ((ns, marks), (usual_ns, usual_marks)) =
        (figure(process), median.map(figure).unwrap_or_default());
    excess(ns, usual_ns, marks.over(usual_marks))
}

fn excess(ns: Option<u64>, usual_ns: Option<u64>, marks: Marks) -> Cell {
    let percent =
        |(ns, usual): (u64, u64)| format!("{:+.1}%", 100.0 * (ns as f64 / usual as f64 - 1.0));
    Cell::figure(ns.zip(usual_ns.filter(|usual| *usual > 0)).map(percent), marks)
}
