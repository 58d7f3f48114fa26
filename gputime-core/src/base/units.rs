//! Numbers for people: four significant figures and a unit.

use std::fmt;

/// A duration in nanoseconds.
#[derive(Clone, Copy)]
pub struct Time(pub u64);

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0 < 1000 {
            return f.pad(&format!("{} ns", self.0));
        }
        f.pad(&scaled(self.0 as f64 / 1e3, &["µs", "ms", "s"]))
    }
}

/// An amount of memory.
#[derive(Clone, Copy)]
pub struct Bytes(pub u64);

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0 < 1024 {
            return f.pad(&format!("{} B", self.0));
        }
        f.pad(&in_steps(self.0 as f64 / 1024.0, 1024.0, &["KiB", "MiB", "GiB", "TiB"]))
    }
}

/// The least and the most that a duration can be.
pub fn time_range([low, high]: [u64; 2]) -> String {
    format!("{} to {}", Time(low), Time(high))
}

/// Bytes over nanoseconds, as bytes a second.
pub fn bandwidth(bytes: u64, ns: u64) -> String {
    scaled(per_second(bytes, ns), &["B/s", "kB/s", "MB/s", "GB/s", "TB/s"])
}

/// Floating-point operations over nanoseconds, as operations a second.
pub fn flop_rate(flops: u64, ns: u64) -> String {
    let units = ["FLOP/s", "kFLOP/s", "MFLOP/s", "GFLOP/s", "TFLOP/s", "PFLOP/s"];
    scaled(per_second(flops, ns), &units)
}

fn per_second(amount: u64, ns: u64) -> f64 {
    amount as f64 * 1e9 / ns.max(1) as f64
}

/// `part` as a percentage of `whole`, with a decimal only where it matters.
pub fn percent(part: u64, whole: u64) -> String {
    let share = 100.0 * part as f64 / whole.max(1) as f64;
    match share {
        _ if part == 0 => "0%".to_owned(),
        ..0.05 => "<0.1%".to_owned(),
        ..9.95 => format!("{share:.1}%"),
        _ => format!("{share:.0}%"),
    }
}

/// "1 call", "2 calls".
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

fn scaled(value: f64, units: &[&str]) -> String {
    in_steps(value, 1e3, units)
}

fn in_steps(mut value: f64, step: f64, units: &[&str]) -> String {
    let mut unit = 0;
    while value >= step - 0.05 && unit + 1 < units.len() {
        value /= step;
        unit += 1;
    }
    let decimals = [999.95, 99.995, 9.9995].iter().filter(|limit| value < **limit).count();
    format!("{value:.decimals$} {}", units[unit])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_have_four_figures_even_when_they_round_up() {
        let cases = [
            (999, "999 ns"),
            (1_000, "1.000 µs"),
            (99_996, "100.0 µs"),
            (999_960, "1.000 ms"),
            (12_345_678, "12.35 ms"),
            (7_200_000_000_000, "7200 s"),
        ];
        for (ns, text) in cases {
            assert_eq!(Time(ns).to_string(), text);
        }
    }

    #[test]
    fn memory_is_in_powers_of_two() {
        let found = [1023, 1024, 1000 << 10, 3 << 29].map(|bytes| Bytes(bytes).to_string());
        assert_eq!(found, ["1023 B", "1.000 KiB", "1000 KiB", "1.500 GiB"]);
    }

    #[test]
    fn a_small_share_is_not_shown_as_nothing() {
        assert_eq!(percent(1, 1_000_000), "<0.1%");
        assert_eq!(percent(0, 0), "0%");
        assert_eq!(bandwidth(25_000, 1_000), "25.00 GB/s");
    }
}
