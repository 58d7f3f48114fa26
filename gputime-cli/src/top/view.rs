//! The lines of one frame, for a screen or for a pipe.

use std::collections::BTreeSet;
use std::time::Duration;

use gputime_core::internal::{
    Column, Grid, Ink, Labels, Marks, UNTIMED, branches, counted, printable, shares,
};
use gputime_core::{Device, Distribution, Memory, Row};

use super::follow::{Followed, State};
use super::recent::{Order, Recent, Stretch};
use crate::output::filter;

const LEVELS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
/// The fewest seconds of a device's history that are worth showing.
const LEAST_HISTORY: usize = 10;

/// What the user has chosen to see.
pub(super) struct Choice {
    pub(super) order: Order,
    pub(super) filter: String,
    /// The one whose calls are shown, if not all.
    pub(super) process: Option<usize>,
}

pub(super) struct Frame {
    pub(super) heading: String,
    /// A heading, a line for each device of each process, and one for each failure.
    pub(super) processes: Vec<String>,
    /// For each of those lines, whether it tells of trouble.
    pub(super) troubles: Vec<bool>,
    pub(super) caption: String,
    /// A heading, and a line for each path.
    pub(super) tree: Vec<String>,
}

impl Frame {
    pub(super) fn new(all: &[Followed], choice: &Choice, width: usize) -> Self {
        let chosen = choice.process.and_then(|index| all.get(index..=index)).unwrap_or(all);
        // Those that are quiet have done nothing lately.
        let is_recent = chosen.iter().any(|it| it.state() == State::Running);
        let counted = chosen.iter().filter(|it| !is_recent || it.state() == State::Running);
        let stretches = Vec::from_iter(counted.filter_map(|it| Stretch::of(it, is_recent)));
        let (processes, troubles) = processes(all, width);
        let mut recent = Recent::new(&stretches);
        let caption = caption(chosen, &stretches, &recent);
        Self {
            heading: heading(all),
            processes,
            troubles,
            caption,
            tree: tree(&mut recent, choice, width),
        }
    }
}

fn word(state: State) -> &'static str {
    match state {
        State::Running => "running",
        State::Quiet => "quiet",
        State::Ended => "ended",
        State::Missing => "missing",
        State::Failed => "unreadable",
    }
}

fn heading(all: &[Followed]) -> String {
    let states = [State::Running, State::Quiet, State::Ended, State::Missing, State::Failed];
    let counts = states.into_iter().filter_map(|state| {
        let count = all.iter().filter(|it| it.state() == state).count();
        (count > 0).then(|| format!("{count} {}", word(state)))
    });
    format!("gputime top: {}", Vec::from_iter(counts).join(", "))
}

fn caption(chosen: &[Followed], stretches: &[Stretch<'_>], recent: &Recent) -> String {
    let whose = match chosen {
        [one] => printable(&one.path.display().to_string()),
        _ => counted(stretches.len() as u64, "run"),
    };
    let longest = stretches.iter().map(|it| it.span_ns).max().unwrap_or(0) as f64 / 1e9;
    let when = if stretches.iter().any(|it| it.before.is_some()) { "last" } else { "whole" };
    let rows = recent.report.paths.iter().map(|row| Marks::of_row(row, &recent.report));
    let marks = BTreeSet::from_iter(rows.flat_map(Marks::each));
    let legend = String::from_iter(marks.iter().map(|(mark, sense)| format!(" · {mark} {sense}")));
    format!("The {when} {longest:.1} s of {whose}{legend}")
}

fn column(heading: &str, is_name: bool, cells: impl Iterator<Item = String>) -> Option<Column> {
    Column::new(heading, is_name, cells.map(|text| (text, Ink::Plain))).unless_blank()
}

fn lines(columns: impl IntoIterator<Item = Option<Column>>, width: usize) -> Vec<String> {
    let grid = Grid { columns: columns.into_iter().flatten().collect(), colour: false };
    grid.within(width).to_string().lines().map(str::to_owned).collect()
}

fn processes(all: &[Followed], width: usize) -> (Vec<String>, Vec<bool>) {
    let mut rows = Vec::<(&Followed, Option<&Device>)>::new();
    for process in all {
        let devices = process.latest().map_or(&[][..], |report| &report.devices);
        rows.extend(devices.iter().map(|device| (process, Some(device))));
        rows.extend(devices.is_empty().then_some((process, None)));
    }
    let each = |cell: fn(&Followed, Option<&Device>) -> Option<String>| {
        rows.iter().map(move |(process, device)| cell(process, *device).unwrap_or_default())
    };
    let columns = [
        column("file", true, each(|it, _| Some(printable(&it.path.display().to_string())))),
        column("state", true, each(|it, _| Some(state(it)))),
        column("busy", false, each(busy)),
        column("memory", false, each(memory)),
        column(
            "GPU",
            true,
            each(|_, device| device.map(|it| printable(&format!("{} {}", it.index, it.name)))),
        ),
        column("pid", false, each(|it, _| Some(it.latest()?.run.pid?.to_string()))),
        column("host", true, each(|it, _| it.latest()?.run.host.as_deref().map(printable))),
    ];
    let mut lines = lines(columns, width - (width / 4).min(3 * LEAST_HISTORY));
    let used = lines.iter().map(|line| console::measure_text_width(line)).max().unwrap_or(0);
    let seconds = width.saturating_sub(used + 2);
    let histories =
        Vec::from_iter(rows.iter().map(|(process, device)| history(process, *device, seconds)));
    if seconds >= LEAST_HISTORY && histories.iter().any(|history| !history.is_empty()) {
        let heading = format!("{:>seconds$}", format!("last {seconds} s"));
        for (line, history) in lines.iter_mut().zip([heading].iter().chain(&histories)) {
            let padded = console::pad_str(line, used, console::Alignment::Left, None);
            *line = format!("{padded}  {history}").trim_end().to_owned();
        }
    }
    let is_trouble = |it: &Followed| !matches!(it.state(), State::Running | State::Ended);
    let mut troubles = [vec![false], rows.iter().map(|(it, _)| is_trouble(it)).collect()].concat();
    let failed = all.iter().filter(|it| it.state() == State::Failed);
    lines.extend(failed.filter_map(|it| it.failure.as_deref().map(printable)));
    troubles.resize(lines.len(), true);
    (lines, troubles)
}

fn state(process: &Followed) -> String {
    match (process.state(), process.age().as_secs()) {
        (State::Quiet, seconds @ ..120) => format!("quiet {seconds} s"),
        (State::Quiet, seconds @ ..7200) => format!("quiet {} min", seconds / 60),
        (State::Quiet, seconds) => format!("quiet {} h", seconds / 3600),
        (state, _) => word(state).to_owned(),
    }
}

/// Lately for a process that is running, and in all for one that has ended.
fn busy(process: &Followed, device: Option<&Device>) -> Option<String> {
    let state = Some(process.state()).filter(|it| matches!(it, State::Running | State::Ended))?;
    let (device, stretch) = (device?, Stretch::of(process, state == State::Running)?);
    let before =
        stretch.before.and_then(|it| it.devices.iter().find(|it| it.index == device.index));
    let busy_ns = device.busy_ns.saturating_sub(before.map_or(0, |it| it.busy_ns));
    Some(
        Marks::of_device(device, stretch.now)
            .percent(busy_ns.min(stretch.span_ns), stretch.span_ns),
    )
}

fn memory(process: &Followed, device: Option<&Device>) -> Option<String> {
    let is_its = |memory: &&Memory| device.is_none_or(|device| device.index == memory.device);
    let memory = process.latest()?.memory.iter().find(is_its)?;
    Some(Marks::of_memory(memory).bytes(memory.live_bytes))
}

/// A cell for each second, with the latest on the right.
fn history(process: &Followed, device: Option<&Device>, seconds: usize) -> String {
    let cell = |ago: usize| {
        let share = process.busy(device?.index, Duration::from_secs(ago as u64))?;
        Some(LEVELS[((share * 8.0) as usize).min(7)])
    };
    String::from_iter((0..seconds).rev().map(|ago| cell(ago).unwrap_or(' '))).trim_end().to_owned()
}

fn tree(recent: &mut Recent, choice: &Choice, width: usize) -> Vec<String> {
    let labels = Labels::new(&recent.report);
    filter(&mut recent.report, None, std::slice::from_ref(&choice.filter));
    recent.sort(choice.order);
    let report = &recent.report;
    let is_shown = |row: &&Row| row.id != UNTIMED || row.gpu_ns.or(row.live_bytes).is_some();
    let rows = Vec::from_iter(report.paths.iter().filter(is_shown));
    if rows.is_empty() {
        let why =
            if choice.filter.is_empty() { "Nothing has been timed." } else { "No row matches." };
        return vec![why.to_owned()];
    }
    let marks = |row: &Row| Marks::of_row(row, report);
    let figures = |heading, cell: &dyn Fn(&Row) -> Option<String>| {
        column(heading, false, rows.iter().map(|row| cell(row).unwrap_or_else(|| "-".to_owned())))
    };
    let time = |row: &Row, ns: Option<u64>| {
        Some(Marks::of_part(ns, row, report).time(ns.filter(|ns| *ns > 0)?))
    };
    let latency = |row: &Row, pick: fn(&Distribution) -> u64| {
        Some(marks(row).on_latency().time(pick(row.latency.as_ref()?)))
    };
    let calls = |row: &Row| {
        let Some(rate) = Some(recent.calls_a_second(row)).filter(|rate| *rate > 0.0) else {
            return row.running.then(|| "running".to_owned());
        };
        let decimals = [99.95, 0.995, 0.0995].iter().filter(|limit| rate < **limit).count();
        Some(format!("{}{rate:.decimals$}", marks(row).on_host()))
    };
    let names =
        branches(&rows).into_iter().zip(&rows).map(|(branch, row)| branch + &labels.of(&row.id));
    let parts = rows.iter().map(|row| (row.gpu_ns, marks(row).on_share(row.doubt_ns, report)));
    let columns = [
        column("function", true, names),
        shares(parts, report.gpu_ns).unless_blank(),
        figures("gpu/s", &|row| time(row, row.gpu_ns)),
        figures("calls/s", &calls),
        figures("p50", &|row| latency(row, |all| all.p50_ns)),
        figures("p99", &|row| latency(row, |all| all.p99_ns)),
        figures("memory", &|row| Some(Marks::of_held(row, report).bytes(row.live_bytes?))),
        figures("self/s", &|row| time(row, row.gpu_self_ns)),
    ];
    lines(columns, width)
}
