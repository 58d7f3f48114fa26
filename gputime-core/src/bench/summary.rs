//! A benchmark in words.

use std::fmt;

use super::{Benchmark, Cache, Stop, stats};
use crate::base::text::{printable, wrapped};
use crate::base::units::{Time, bandwidth, counted, flop_rate, time_range};
use crate::engine::FLOOR;
use crate::model::schema::Quality;

const PLOT_COLUMNS: usize = 45;
const TEXT_COLUMNS: usize = 96;

impl fmt::Display for Benchmark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mark = if self.quality == Quality::Bound { "≤ " } else { "" };
        let cache = if self.cache == Cache::Flushed { "flushed" } else { "warm" };
        let (name, device) = (printable(&self.name), printable(&self.device));
        write!(f, "{name}: {mark}{} a run on {device}, L2 {cache}", Time(self.median_ns))?;
        for (label, text) in self.figures() {
            write!(f, "\n  {label:<12}{text}")?;
        }
        for warning in self.warnings() {
            write!(f, "\n  ! {}", wrapped(&warning, TEXT_COLUMNS).join("\n    "))?;
        }
        self.breakdown.iter().try_for_each(|report| write!(f, "\n\n{report}"))
    }
}

fn range((low, high): (u64, u64)) -> String {
    time_range([low, high])
}

impl Benchmark {
    fn figures(&self) -> Vec<(&'static str, String)> {
        let (median, (low, high)) = (self.median_ns, self.interval_ns);
        let reach = low.abs_diff(median).max(high.abs_diff(median)) as f64 / median.max(1) as f64;
        let samples = counted(self.samples_ns.len() as u64, "sample");
        let target = format!("±{}%", (100.0 * self.target) as f32);
        let stop = match self.stop {
            Stop::Precise if reach > self.target => {
                "enough: the GPU's clock is no finer".to_owned()
            }
            Stop::Precise => format!("enough for the target of {target}"),
            Stop::OutOfTime => format!("time ran out before the target of {target} was confirmed"),
        };
        let sorted = stats::Sorted::new(&self.samples_ns);
        let extremes = range((sorted.percentile(0), sorted.percentile(100)));
        let outliers = counted(self.outliers as u64, "outlier");
        let (bars, bottom, top) = stats::plot(&self.samples_ns, PLOT_COLUMNS);
        let steady = match self.drift {
            Some(_) => "",
            None if self.samples_ns.len() < stats::FEWEST_FOR_DRIFT => ", too few to show drift",
            None => ", no drift found",
        };
        let warm_up = counted(self.warm_up_runs as u64, "run");

        let mut figures = vec![
            ("median", format!("{} at 95% (±{:.2}%)", range(self.interval_ns), 100.0 * reach)),
            ("stopped", format!("{samples}, {stop}")),
            (
                "spread",
                format!("half in {}, all in {extremes}, {outliers}", range(self.quartiles_ns)),
            ),
            ("in order", format!("{bars} {}{steady}", range((bottom, top)))),
            (
                "first call",
                format!("{} with the host, then {warm_up} to warm up", Time(self.first.total_ns)),
            ),
        ];
        let at_least = if self.quality == Quality::Bound { "≥ " } else { "" };
        let bytes = self.bytes.map(|bytes| ("bandwidth", bandwidth(bytes, median)));
        let flops = self.flops.map(|flops| ("compute", flop_rate(flops, median)));
        let rates = bytes.into_iter().chain(flops);
        figures.extend(rates.map(|(label, rate)| (label, format!("{at_least}{rate}"))));
        figures
    }

    fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        if self.quality == Quality::Bound {
            warnings.push(
                "An upper bound, with host time in it: the closure waits for the GPU or is slow to \
                 enqueue. Take syncs and copies of pageable memory out of it."
                    .to_owned(),
            );
        }
        if self.median_ns <= FLOOR.unsigned_abs() {
            warnings.push(
                "No more than an empty kernel takes. Does the closure use this stream?".to_owned(),
            );
        }
        if let Some(drift) = self.drift {
            let percent = 100.0 * drift;
            warnings
                .push(format!("Times drifted by {percent:+.1}%, so the interval is too narrow."));
        }
        if !self.settled {
            warnings.push("The warm-up ended before times settled. Raise `max_time`.".to_owned());
        }
        if self.discarded > self.samples_ns.len() / 10 {
            let runs = counted(self.discarded as u64, "run");
            warnings.push(format!("{runs} left out, because the host was late."));
        }
        if let Some(seen) = &self.conditions {
            if !seen.throttled_by.is_empty() {
                let causes = seen.throttled_by.join(" and ");
                warnings.push(format!("The GPU's clocks were throttled by {causes}."));
            }
            if let Some(others @ 1..) = seen.other_processes {
                warnings.push(format!("Other processes on this GPU: {others}."));
            }
        }
        warnings
    }
}
