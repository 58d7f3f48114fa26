//! What limits the run as a whole.
//!
//! It goes by the busiest device's time, so timing more functions changes nothing.
//! Where the figures can be read in several ways, there is a verdict only if they all lead to it.

use std::fmt;

use super::{Device, Marks, Operation, Report};
use crate::base::sum::total;
use crate::model::schema::OpKind;

/// So much of a gap is put down to launching the operation that ends it. On a real model, with one thread or
/// four, this holds 97% of the idle time. A framework that takes twice as long for each is doing other work.
pub(crate) const LAUNCH_GAP_NS: u64 = 25_000;
/// The least and the most that a pair of events adds to an operation until it is calibrated.
const BIAS_NS: [u64; 2] = [4_000, 7_000];

/// What a run can be limited by.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Limit {
    /// Its kernels.
    Gpu,
    /// Its copies.
    Copies,
    /// The rate at which the host launches.
    Launching,
    /// Whatever else the host does.
    Host,
}

/// The wall time, as the busiest device spent it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shares {
    /// Running kernels, fills and graphs.
    pub kernels_ns: u64,
    /// Only copying, or waiting for the host to stage a copy.
    pub copies_ns: u64,
    /// Waiting for the next launch.
    pub launching_ns: u64,
    /// In longer gaps.
    pub other_ns: u64,
}

/// It displays as the line under the headline.
#[derive(Clone, Debug)]
pub struct Verdict {
    /// `None` if the figures do not decide it.
    pub limit: Option<Limit>,
    /// As in "Limited by launching".
    pub heading: String,
    /// The evidence and the most that a fix could gain, or else why there is no verdict.
    pub reason: String,
    /// The figures as they read, but for the bias of events.
    pub shares: Shares,
    /// Those of `shares`.
    pub marks: Marks,
}

impl Shares {
    fn of(device: &Device, report: &Report) -> Self {
        // Earlier releases kept none of these figures.
        let copies = on_device(device, report, |op| if op.kind.is_copy() { op.gpu_ns } else { 0 });
        let gaps = on_device(device, report, |op| op.count.saturating_mul(LAUNCH_GAP_NS));
        let mut other_ns = report.wall_ns;
        let [kernels_ns, copies_ns, launching_ns] = [
            device.computing_ns.unwrap_or(device.busy_ns.saturating_sub(copies)),
            device.copying_ns.unwrap_or(copies),
            device.launch_gaps_ns.unwrap_or(gaps),
        ]
        .map(|ns| {
            let ns = ns.min(other_ns);
            other_ns -= ns;
            ns
        });
        Self { kernels_ns, copies_ns, launching_ns, other_ns }
    }

    /// With the part of each operation that is `not_work` counted as launching.
    fn without(
        self,
        device: &Device,
        report: &Report,
        not_work: impl Fn(&Operation) -> u64,
    ) -> Self {
        let part = |of_copies: bool| {
            let each = |op: &Operation| not_work(op).min(op.gpu_ns);
            on_device(
                device,
                report,
                |op| if op.kind.is_copy() == of_copies { each(op) } else { 0 },
            )
        };
        let (kernels, copies) = (part(false).min(self.kernels_ns), part(true).min(self.copies_ns));
        Self {
            kernels_ns: self.kernels_ns - kernels,
            copies_ns: self.copies_ns - copies,
            launching_ns: self.launching_ns + kernels + copies,
            ..self
        }
    }

    /// With up to `unseen_ns` of the long gaps filled by kernels.
    fn with(self, unseen_ns: u64) -> Self {
        let filled = unseen_ns.min(self.other_ns);
        Self { kernels_ns: self.kernels_ns + filled, other_ns: self.other_ns - filled, ..self }
    }

    pub(super) fn idle_ns(&self) -> u64 {
        self.launching_ns + self.other_ns
    }

    fn wall_ns(&self) -> u64 {
        self.kernels_ns + self.copies_ns + self.idle_ns()
    }

    /// A device that is busy for most of the time may still only be keeping up. Many short gaps show that.
    fn limit(&self) -> Limit {
        let share = |ns: u64| ns as f64 / self.wall_ns() as f64;
        let is_on_host = share(self.idle_ns()) > 0.5 || share(self.launching_ns) > 0.25;
        match is_on_host {
            true if self.launching_ns > self.other_ns => Limit::Launching,
            true => Limit::Host,
            false if self.copies_ns > self.kernels_ns => Limit::Copies,
            false => Limit::Gpu,
        }
    }
}

/// The device's part of a sum over all operations, shortened by as much as its operations overlap.
fn on_device(device: &Device, report: &Report, figure: impl Fn(&Operation) -> u64) -> u64 {
    let sum = total(report.operations.iter().flatten().map(figure));
    let all = total(report.devices.iter().map(|device| device.gpu_ns));
    (sum as f64 * device.busy_ns as f64 / all.max(1) as f64) as u64
}

impl Verdict {
    /// `None` if no GPU work is known of.
    pub fn of(report: &Report) -> Option<Self> {
        let device = report.devices.iter().max_by_key(|device| device.busy_ns)?;
        (report.wall_ns > 0 && report.operations.is_some()).then_some(())?;
        let bias = |op: &Operation, each: u64| match report.is_by_events() && !op.calibrated {
            true => op.count.saturating_mul(each),
            false => 0,
        };
        let as_read = Shares::of(device, report);
        let shares = as_read.without(device, report, |op| bias(op, BIAS_NS[0]));

        let working_ns =
            total(report.outermost().map(|row| row.host_ns.saturating_sub(row.wait_ns)));
        // A region runs dry only while the host is at work in it. Other doubt that outlasts a launch is
        // a wait for other work, and the device was busy with that. That of a pageable copy is its staging.
        let gaps = |op: &Operation| match op.kind {
            _ if op.pageable_ns.is_some() => 0,
            OpKind::Region => op.doubt_ns.min(working_ns),
            _ => op.doubt_ns.min(op.count.saturating_mul(LAUNCH_GAP_NS)),
        };
        let emptiest =
            as_read.without(device, report, |op| gaps(op).saturating_add(bias(op, BIAS_NS[1])));
        let unexplained = total(report.outermost().filter_map(|row| row.unexplained_wait_ns));
        let elsewhere = report.any_busy_ns.unwrap_or(0).saturating_sub(device.busy_ns);
        let limit = shares.limit();
        let differs = |other: Shares| other.limit() != limit;
        let obstacle = if report.has_gaps() || Marks::of_wall(report).floor {
            Some("nothing is known of a part of the run.")
        } else if device.wall_ns.is_some_and(|ns| ns < report.wall_ns - report.wall_ns / 5) {
            Some("the processes ran for different times. Each has a verdict of its own.")
        } else if differs(shares.with(elsewhere)) {
            Some("the GPUs take turns, so each is idle while another works.")
        } else if report.lost > 0 && differs(shares.with(u64::MAX)) {
            Some("the work that was lost may have filled the gaps.")
        } else if differs(shares.with(unexplained)) {
            Some("unseen work filled the gaps. GPUTIME_ENGINE=cupti sees it.")
        } else if differs(emptiest) {
            Some(match report.is_by_events() {
                true => "events cannot tell this work from its gaps. GPUTIME_ENGINE=cupti can.",
                false => "too much of the GPU time is in doubt.",
            })
        } else {
            None
        };
        let mut marks = Marks::of_device(device, report);
        // Work that is still to be reported looks like a gap.
        marks.floor |= report.pending > 0;
        if shares.launching_ns - as_read.launching_ns > report.wall_ns / 100 {
            (marks.bound, marks.floor) = (true, true);
        }
        if let Some(reason) = obstacle {
            let (heading, reason) = ("No verdict".to_owned(), reason.to_owned());
            return Some(Self { limit: None, heading, reason, shares, marks });
        }
        let is_sure = !marks.estimate
            && match limit {
                Limit::Gpu | Limit::Copies => true,
                Limit::Launching => device.launch_gaps_ns.is_some(),
                // Or else work that is not in the report may fill the gaps, or be what they wait for.
                Limit::Host => {
                    let is_alone = report.devices.len() == 1 || report.any_busy_ns.is_some();
                    report.sight().sees_all && report.pending == 0 && is_alone
                }
            };
        let (cause, reason) = explain(limit, [shares, emptiest], marks, report);
        let heading =
            format!("{} by {cause}", if is_sure { "Limited" } else { "Probably limited" });
        Some(Self { limit: Some(limit), heading, reason, shares, marks })
    }
}

/// `emptiest` is the reading with the longest gaps, which leaves the most to gain from closing them.
fn explain(
    limit: Limit,
    [shares, emptiest]: [Shares; 2],
    busy: Marks,
    report: &Report,
) -> (&'static str, String) {
    let wall_ns = shares.wall_ns();
    // Gaps are longer by whatever is in doubt.
    let idle = Marks { bound: busy.floor, floor: busy.bound, ..busy };
    let gpu = if report.devices.len() > 1 { "the busiest GPU" } else { "the GPU" };
    let most = busy.on_latency();
    let gain = |ns: u64| format!("{} ({})", most.time(ns), most.percent(ns, wall_ns));
    let feeding = format!("Keeping it fed would save at most {}.", gain(emptiest.idle_ns()));
    match limit {
        Limit::Gpu => {
            let share = busy.percent(shares.kernels_ns, wall_ns);
            let rest = gain(wall_ns - emptiest.kernels_ns);
            let text = format!("Only faster kernels can save more than {rest}.");
            ("the GPU", format!("kernels ran for {share} of the time. {text}"))
        }
        Limit::Copies => {
            let share = busy.percent(shares.copies_ns, wall_ns);
            let text = format!("Hiding them would save at most {}.", gain(shares.copies_ns));
            ("copies", format!("they alone occupied {gpu} for {share} of the time. {text}"))
        }
        Limit::Launching => {
            let share = idle.percent(shares.launching_ns, wall_ns);
            (
                "launching",
                format!("{gpu} awaited the next launch for {share} of the time. {feeding}"),
            )
        }
        Limit::Host => {
            let share = idle.percent(shares.other_ns, wall_ns);
            let work = if report.sight().sees_all { "work" } else { "timed work" };
            let text = format!("{gpu} had no {work} for {share} of the time, in long gaps.");
            ("other host work", format!("{text} {feeding}"))
        }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.heading, self.reason)
    }
}
