//! The trace file. `.ci/perfetto` also gives each of these traces to Perfetto itself.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use cudarc::driver::CudaStream;
use gputime::{gpu_timed, region};
use serde_json::Value;
use tracing_subscriber::prelude::*;

use crate::common::*;
use crate::support::*;

/// A file for the running test, removed afterwards unless a folder is named to keep it in.
struct TraceFile {
    path: PathBuf,
    keep: bool,
}

impl TraceFile {
    fn new() -> Self {
        let test = std::thread::current().name().unwrap().replace("::", "-");
        let kept = std::env::var_os("GPUTIME_TEST_KEEP_TRACES").map(PathBuf::from);
        let keep = kept.is_some();
        let folder = kept.unwrap_or_else(std::env::temp_dir);
        Self { path: folder.join(format!("{test}-{}.json", std::process::id())), keep }
    }

    fn text(&self) -> &str {
        self.path.to_str().unwrap()
    }

    /// The records, having checked that on each track they nest.
    fn read(&self) -> Vec<Value> {
        let text = std::fs::read_to_string(&self.path).unwrap();
        assert!(is_plain(&text));
        let records: Vec<Value> = serde_json::from_str(&text).unwrap();
        let mut tracks = BTreeMap::<_, Vec<_>>::new();
        for slice in records.iter().filter(|record| record["ph"] == "X") {
            tracks.entry(track(slice)).or_default().push(interval(slice));
        }
        for slices in tracks.values() {
            for (start, end) in slices {
                let straddles =
                    |other: &(u64, u64)| *start < other.0 && other.0 < *end && *end < other.1;
                assert!(!slices.iter().any(straddles), "{text}");
            }
        }
        records
    }
}

impl Drop for TraceFile {
    fn drop(&mut self) {
        if !self.keep {
            let _ = std::fs::remove_file(&self.path);
        }
    }
}

fn track(record: &Value) -> (u64, u64) {
    (record["pid"].as_u64().unwrap(), record["tid"].as_u64().unwrap())
}

fn interval(slice: &Value) -> (u64, u64) {
    let ns = |key: &str| (slice[key].as_f64().unwrap() * 1e3).round() as u64;
    (ns("ts"), ns("ts") + ns("dur"))
}

fn select<'a>(records: &'a [Value], phase: &str, category: &str) -> Vec<&'a Value> {
    records.iter().filter(|record| record["ph"] == phase && record["cat"] == category).collect()
}

fn traced(path: &Path, work: impl FnOnce()) -> gputime::Report {
    let (layer, handle) = gputime::builder().trace(path).layer();
    under(tracing_subscriber::registry().with(layer), work);
    handle.snapshot()
}

fn trace_of(work: impl FnOnce()) -> Vec<Value> {
    let file = TraceFile::new();
    traced(&file.path, work);
    file.read()
}

#[test]
fn each_stream_has_a_track_and_each_launch_an_arrow() {
    let gpu = gpu();
    let streams = [(); 2].map(|()| gpu.context.new_stream().unwrap());
    undisturbed(|| {
        let records = trace_of(|| streams.iter().for_each(|stream| spin(&gpu, stream, 5 * MS)));
        let (calls, kernels) = (select(&records, "X", "call"), select(&records, "X", "kernel"));
        assert_eq!((calls.len(), kernels.len()), (2, 2));
        assert_ne!(track(kernels[0]), track(kernels[1]));
        for kernel in kernels {
            let (start, end) = interval(kernel);
            assert_near(end - start, 5 * MS);
            let marks = select(&records, "X", "launch");
            let mark = marks.iter().find(|mark| mark["bind_id"] == kernel["bind_id"]).unwrap();
            let at = interval(mark).0;
            assert!(at < start && mark["flow_out"] == true && kernel["flow_in"] == true);
            let holds_mark = |call: &&Value| (interval(call).0..=interval(call).1).contains(&at);
            assert_eq!(track(calls.iter().copied().find(holds_mark).unwrap()), track(mark));
        }
    });
}

#[test]
fn interleaved_futures_all_appear() {
    #[gpu_timed]
    async fn task(gpu: &Gpu, yields: u32) {
        for _ in 0..yields {
            spin(gpu, &gpu.stream, 100 * US);
            tokio::task::yield_now().await;
        }
    }
    let gpu = gpu();
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let records = trace_of(|| {
        runtime.block_on(async { tokio::join!(task(&gpu, 2), task(&gpu, 4), task(&gpu, 3)) });
    });
    assert_eq!(select(&records, "b", "call").len(), 3);
    assert_eq!(select(&records, "e", "call").len(), 3);
    assert_eq!(select(&records, "X", "call").len(), 9);
    assert_eq!(select(&records, "X", "kernel").len(), 9);
}

#[test]
fn nested_regions_and_guards_dropped_out_of_order_all_appear() {
    fn nest(gpu: &Gpu, depth: u32) {
        let _region = region!("nest", gpu.stream);
        spin(gpu, &gpu.stream, 100 * US);
        if depth > 1 {
            nest(gpu, depth - 1);
        }
    }
    let gpu = gpu();
    let records = trace_of(|| {
        let first = region!("first", gpu.stream);
        let second = region!("second", gpu.stream);
        nest(&gpu, 12);
        drop(first);
        spin(&gpu, &gpu.stream, 100 * US);
        drop(second);
    });
    let count =
        |category| select(&records, "X", category).len() + select(&records, "b", category).len();
    assert_eq!((count("call"), count("kernel")), (27, 13));
    assert_eq!(count("region"), if is_cupti(&report_of(|| {})) { 0 } else { 14 });
    let floating: Vec<_> = select(&records, "b", "call").iter().map(|call| &call["name"]).collect();
    assert_eq!(floating, ["first"]);
}

#[test]
fn threads_that_share_a_stream_lose_no_slice() {
    let (gpu, file) = (gpu(), TraceFile::new());
    let gpu: &Gpu = &gpu;
    traced(&file.path, || {
        let work = || (0..200).for_each(|n| spin(gpu, &gpu.stream, n % 5 * US));
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(with_this_subscriber(work));
            }
        });
    });
    let records = file.read();
    assert_eq!(select(&records, "X", "call").len(), 800);
    assert_eq!(select(&records, "X", "kernel").len() + select(&records, "b", "kernel").len(), 800);
}

#[test]
fn an_awkward_name_stays_text() {
    let gpu = gpu();
    let records = trace_of(|| awkward(&gpu));
    let name = select(&records, "X", "call")[0]["name"].as_str().unwrap();
    assert!(name.starts_with("say \"hi\"") && !name.contains(char::is_control), "{name:?}");
}

#[test]
fn two_layers_share_the_file_that_the_variable_names() {
    let file = (!is_child()).then(TraceFile::new);
    let path = file.as_ref().map_or("", TraceFile::text);
    own_process(&[("GPUTIME_TRACE", path)], || {
        let (gpu, timings) = (gpu(), [Timing::new(), Timing::new()]);
        timings.iter().for_each(|timing| timing.run(|| spin(&gpu, &gpu.stream, MS)));
        assert!(gputime::flush(LONG).complete);
    });
    if let Some(file) = file {
        assert_eq!(select(&file.read(), "X", "call").len(), 2);
    }
}

#[test]
fn a_killed_process_leaves_a_whole_file() {
    if is_child() {
        let (gpu, _report) = (gpu(), gputime::init());
        let _never_ends = region!("main", gpu.stream);
        (0..20).for_each(|_| spin(&gpu, &gpu.stream, MS));
        println!("launched");
        return std::thread::sleep(LONG);
    }
    let (_turn, file) = (take_turn(), TraceFile::new());
    let mut child = Command::new(std::env::current_exe().unwrap())
        .args([std::thread::current().name().unwrap(), "--exact", "--nocapture"])
        .envs([("GPUTIME_TEST_CHILD", "1"), ("GPUTIME_TRACE", file.text())])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    let launched = lines.any(|line| line.unwrap().ends_with("launched"));
    sleep(1000 * MS);
    child.kill().unwrap();
    assert!(launched && !child.wait().unwrap().success());
    let records = file.read();
    assert_eq!(select(&records, "X", "call").len(), 20);
    assert_eq!(select(&records, "X", "kernel").len(), 20);
}

#[test]
fn an_unwritable_file_gets_one_message_and_the_report_goes_on() {
    let output = own_process(&[], || {
        let gpu = gpu();
        let under_a_file = std::env::current_exe().unwrap().join("trace.json");
        for path in [under_a_file, std::env::temp_dir()] {
            let report = traced(&path, || (0..5).for_each(|_| spin(&gpu, &gpu.stream, MS)));
            assert_eq!(row(&report, "spin").calls, 5);
        }
    });
    if let Some(Finished { stderr, .. }) = output {
        assert_eq!(stderr.matches("cannot write the timeline").count(), 2, "{stderr}");
        assert_eq!(stderr.matches("trace.json").count(), 1, "{stderr}");
    }
}

#[test]
#[cfg(unix)]
fn a_file_that_runs_out_of_room_keeps_what_it_has() {
    let output = own_process(&[], || {
        let (gpu, file) = (gpu(), TraceFile::new());
        let limit = libc::rlimit { rlim_cur: 5000, rlim_max: 5000 };
        // SAFETY: both only change how this process's writes fail.
        unsafe {
            libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
            libc::setrlimit(libc::RLIMIT_FSIZE, &limit);
        }
        traced(&file.path, || (0..100).for_each(|_| spin(&gpu, &gpu.stream, US)));
        assert!(file.read().len() > 10);
    });
    if let Some(Finished { stderr, .. }) = output {
        assert_eq!(stderr.matches("cannot write the timeline").count(), 1, "{stderr}");
    }
}

#[test]
fn slices_carry_their_quality_and_a_sample_shows_what_it_left_out() {
    own_process(&[("GPUTIME_SAMPLE", "8")], || {
        let gpu = gpu();
        let records = trace_of(|| (0..9).for_each(|_| spin(&gpu, &gpu.stream, MS)));
        let number = |record: &&Value, name| record["args"][name].as_u64();
        let calls = select(&records, "X", "call");
        assert_eq!(
            Vec::from_iter(calls.iter().map(|call| number(call, "weight"))),
            [None, Some(8)]
        );
        let skipped = select(&records, "b", "skipped");
        assert_eq!(
            skipped.iter().map(|slice| number(slice, "calls")).sum::<Option<u64>>(),
            Some(7)
        );
        let kernels = select(&records, "X", "kernel");
        assert_eq!(kernels.len(), 2);
        for kernel in kernels {
            let is_bound =
                number(&kernel, "doubt_ns") > number(&kernel, "gpu_ns").map(|ns| ns / 100);
            assert_eq!(kernel["args"]["quality"], if is_bound { "bound" } else { "measured" });
        }
    });
}

#[test]
fn chosen_spans_have_slices_and_a_replay_has_only_its_kernels() {
    own_process(&[SPANS, &[("GPUTIME_SPLIT_GRAPHS", "on")]].concat(), || {
        let gpu = gpu();
        let stream = gpu.context.new_stream().unwrap();
        let records = trace_of(|| {
            layers(&gpu);
            let graph = gputime_testkit::Graph::capture(&stream, || spin(&gpu, &stream, MS));
            region!("replay", stream, || graph.instantiate().launch(&stream));
        });
        let mut calls = Vec::from_iter(select(&records, "X", "call").iter().map(|it| &it["name"]));
        calls.sort_by_key(|name| name.as_str());
        assert_eq!(calls, ["attn", "block", "replay", "spin"]);
        assert_eq!(select(&records, "X", "kernel").len(), 2);
    });
}

#[test]
fn memory_has_a_counter_that_misses_no_peak() {
    own_process(MEMORY, || {
        let gpu = gpu();
        let records = trace_of(|| {
            spin(&gpu, &gpu.stream, US);
            assert!(gputime::flush(LONG).complete);
            drop(hold(&gpu));
        });
        let points = Vec::from_iter(records.iter().filter(|record| record["ph"] == "C"));
        let bytes =
            Vec::from_iter(points.iter().map(|point| point["args"]["bytes"].as_u64().unwrap()));
        assert_eq!((bytes.iter().max(), bytes.last()), (Some(&5000), Some(&0)));
        assert_eq!(points[0]["pid"], select(&records, "X", "kernel")[0]["pid"]);
    });
}

#[test]
fn with_a_threshold_only_the_whole_trees_of_slow_calls_are_kept() {
    #[gpu_timed(fields(id = id, note = AWKWARD), parent = None)]
    fn request(gpu: &Gpu, stream: &CudaStream, id: u64) {
        (0..3).for_each(|_| spin(gpu, stream, if id % 100 == 7 { 100 * MS } else { US }));
        stream.synchronize().unwrap();
    }
    own_process(&[("GPUTIME_SLOW", "0.25 s")], || {
        let gpu = gpu();
        undisturbed(|| {
            let records = trace_of(|| {
                let _loop = region!("loop", gpu.stream);
                (0..200).for_each(|id| request(&gpu, &gpu.stream, id));
            });
            let calls = select(&records, "X", "call");
            let ids = Vec::from_iter(
                calls.iter().filter_map(|call| call["args"]["fields"]["id"].as_str()),
            );
            assert!(ids.contains(&"7") && ids.contains(&"107"), "{ids:?}");
            assert_eq!(calls.len(), 4 * ids.len() + 1);
            assert_eq!(select(&records, "X", "kernel").len(), 3 * ids.len());
            tolerance(ids.len() == 2, format_args!("{ids:?}"));
        });
    });
}

#[test]
fn a_threshold_with_no_unit_or_no_timeline_is_named() {
    if is_child() {
        return drop(gputime::init());
    }
    let name = std::thread::current().name().unwrap().to_owned();
    for (slow, message) in [("50", "with its unit"), ("50MS", "set GPUTIME_TRACE")] {
        assert!(run_child(&name, &[("GPUTIME_SLOW", slow)]).stderr.contains(message));
    }
}
