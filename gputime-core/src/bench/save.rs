//! Saves benchmarks as an ordinary report, a row each.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::Path;

use super::Benchmark;
use super::stats::Sorted;
use crate::model::report::{Device, Distribution, Operation, Recorder, Report, Row, VERSION};
use crate::model::schema::{OpKind, Quality};
use crate::model::sight::Sight;

/// Writes several benchmarks to one report, which the `gputime` command reads.
///
/// # Errors
///
/// If two have the same name, or the file cannot be written.
pub fn save<'a>(
    path: impl AsRef<Path>,
    benchmarks: impl IntoIterator<Item = &'a Benchmark>,
) -> io::Result<()> {
    let engine = Sight::OF_PAIRS.name.to_owned();
    let mut report = Report { version: VERSION, engine, sample: 1, ..Report::default() };
    let (mut names, mut devices) = (BTreeSet::new(), BTreeMap::<_, Device>::new());
    for benchmark in benchmarks {
        if !names.insert(&benchmark.name) {
            let problem = format!(
                "two benchmarks are named {:?}: name them with `benchmark::named`",
                benchmark.name
            );
            return Err(io::Error::new(io::ErrorKind::InvalidInput, problem));
        }
        let operation = benchmark.operation();
        let row = benchmark.row(&operation);
        let device = devices.entry(benchmark.ordinal).or_default();
        (device.index, device.name) = (benchmark.ordinal.into(), benchmark.device.clone());
        device.gpu_ns += operation.gpu_ns;
        device.doubt_ns += operation.doubt_ns;
        device.busy_ns += operation.gpu_ns;
        *report.gpu_ns.get_or_insert(0) += operation.gpu_ns;
        report.doubt_ns += operation.doubt_ns;
        report.wall_ns += row.total_ns;
        report.operations.get_or_insert_default().push(operation);
        report.paths.push(Row { path: vec![row.id.clone()], ..row.clone() });
        report.functions.push(row);
    }
    report.functions.sort_by(Row::most_gpu_first);
    report.devices = devices.into_values().collect();
    report.save(path)
}

impl Benchmark {
    /// Writes a report of this benchmark alone. See also [`save`].
    ///
    /// # Errors
    ///
    /// If the file cannot be written.
    pub fn save(&self, path: impl AsRef<Path>) -> io::Result<()> {
        save(path, [self])
    }

    fn operation(&self) -> Operation {
        let gpu_ns = self.samples_ns.iter().sum();
        Operation {
            count: self.samples_ns.len() as u64,
            gpu_ns,
            doubt_ns: if self.quality == Quality::Bound { gpu_ns } else { 0 },
            quality: self.quality,
            calibrated: self.bias_ns > 0,
            duration: exact(&self.samples_ns),
            ..Operation::new(&self.name, &self.name, OpKind::Region)
        }
    }

    /// The first call is left out: in a row it would count in the sums, and spoil the rates.
    fn row(&self, samples: &Operation) -> Row {
        let (calls, gpu_ns) = (samples.count, samples.gpu_ns);
        // Behind a blocker a run has no latency of its own. This is the least that it could be.
        let total_ns = gpu_ns.max(self.host_ns);
        Row {
            id: self.name.clone(),
            name: self.name.clone(),
            calls,
            host_ns: self.host_ns,
            gpu_ns: Some(gpu_ns),
            gpu_self_ns: Some(gpu_ns),
            busy_ns: Some(gpu_ns),
            total_ns,
            latency_ns: total_ns,
            quality: Some(self.quality),
            doubt_ns: samples.doubt_ns,
            kinds_ns: [(samples.kind, gpu_ns)].into(),
            bytes: self.bytes.map(|bytes| bytes.saturating_mul(calls)),
            flops: self.flops.map(|flops| flops.saturating_mul(calls)),
            gpu_per_call: Some(samples.duration.clone()),
            ..Row::default()
        }
    }
}

/// A bucket for each value, because a histogram's are wider than a benchmark's interval.
fn exact(samples: &[u64]) -> Distribution {
    let mut moments = Recorder::default();
    samples.iter().for_each(|ns| moments.record(*ns));
    let sorted = Sorted::new(samples);
    let runs = sorted.0.chunk_by(|a, b| a == b);
    Distribution {
        p50_ns: sorted.median(),
        p95_ns: sorted.percentile(95),
        p99_ns: sorted.percentile(99),
        buckets: runs.map(|run| (run[0], run.len() as u64)).collect(),
        ..moments.distribution().unwrap_or_default()
    }
}
