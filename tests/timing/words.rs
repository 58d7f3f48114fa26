//! A label names its kernel or function, and no two rows share one.

use std::collections::BTreeSet;

use gputime::Report;
use serde_json::{Value, json};

fn function(id: &str, path: &[&str]) -> Value {
    json!({
        "id": id, "name": id.rsplit("::").next(), "path": path, "calls": 1, "host_ns": 1, "wait_ns": 0,
        "gpu_ns": 1, "total_ns": 1, "quality": "measured", "captured": 0, "lost": 0,
    })
}

fn kernel(name: &str) -> Value {
    let duration = json!({
        "count": 1, "min_ns": 1, "p50_ns": 1, "p95_ns": 1, "p99_ns": 1, "max_ns": 1, "mean_ns": 1,
        "stddev_ns": 0, "buckets": [[1, 1]],
    });
    json!({
        "function": "f", "name": name, "kind": "kernel", "count": 1, "gpu_ns": 1, "doubt_ns": 0,
        "quality": "measured", "calibrated": true, "duration": duration,
    })
}

/// The first column of the table's section with this heading.
fn labels(mut report: Value, heading: &str) -> Vec<String> {
    for (key, value) in [("version", 1), ("lost", 0), ("pending", 0)] {
        report[key] = value.into();
    }
    report["engine"] = "cupti".into();
    let table = Report::from_json(&report.to_string()).unwrap().to_string();
    assert!(table.lines().all(|line| line.chars().count() <= 100), "{table}");
    let lines = table.lines().skip_while(|line| !line.starts_with(heading)).skip(1);
    let rows = lines.take_while(|line| line.contains(" ns"));
    let label = |line: &str| {
        line.trim_start_matches(['├', '└', '│', ' ', '…']).split("  ").next().unwrap().to_owned()
    };
    rows.map(label).collect()
}

fn kernel_labels(names: &[&str]) -> Vec<String> {
    let operations = Vec::from_iter(names.iter().map(|name| kernel(name)));
    labels(json!({ "functions": [], "operations": operations }), "operation")
}

#[track_caller]
fn assert_distinct(labels: &[String], count: usize) {
    assert_eq!((labels.len(), BTreeSet::from_iter(labels).len()), (count, count), "{labels:#?}");
}

#[test]
fn a_label_names_its_kernel() {
    for (name, label) in [
        ("void blur::kernel<float>(float*)", "blur::kernel"),
        (
            "std::enable_if<!(false), void>::type internal::gemvx::kernel<int, P<int> >(P<int>)",
            "gemvx::kernel",
        ),
        (
            "void cutlass::device_kernel<cutlass::gemm::GemmUniversal<cute::tuple<int> > >(P)",
            "GemmUniversal",
        ),
        (
            "void cutlass::Kernel2<cutlass_80_s1688gemm_64x64>(cutlass_80_s1688gemm_64x64::Params)",
            "cutlass_80_s1688gemm_64x64",
        ),
        ("void at::(anonymous namespace)::fill<((3)>(2)), {lambda(int)#1}>(void (*)(int))", "fill"),
        ("(anonymous namespace)::kernel(int)", "kernel"),
        ("void KernelOfMine<float>(float)", "KernelOfMine"),
        ("rmsnorm_bf16", "rmsnorm_bf16"),
        ("self.kernels.get(name)", "self.kernels.get(name)"),
        ("(kernel)", "(kernel)"),
    ] {
        assert_eq!(kernel_labels(&[name]), [label]);
    }
}

#[test]
fn twin_kernels_show_what_tells_them_apart() {
    for (names, labels) in [
        (["void gemm<64>(int)", "void gemm<128>(int)"], ["gemm<64>", "gemm<128>"]),
        (["void k<A, B, n::C, D>()", "void k<A, B, n::E, D>()"], ["k<…, C, …>", "k<…, E, …>"]),
        (["void a::scan<int>(int)", "void b::scan<int>(int)"], ["a::scan", "b::scan"]),
        (["add(float*)", "add(double*)"], ["add(float*)", "add(double*)"]),
    ] {
        assert_eq!(kernel_labels(&names), labels);
    }
}

#[test]
fn kernels_that_differ_only_deep_in_a_long_name_are_cut_round_the_difference() {
    let filler = "cute::Layout<int, int>, ".repeat(20);
    let names = [64, 128].map(|tile| {
        format!("void cutlass::device_kernel<cutlass::Gemm<{filler}Tile<{tile}>, {filler}int> >(P)")
    });
    let labels = kernel_labels(&[&names[0], &names[1]]);
    for (label, tile) in labels.iter().zip(["<64>", "<128>"]) {
        assert!(label.starts_with("Gemm") && label.contains(tile), "{labels:#?}");
    }
    assert_distinct(&labels, 2);
}

#[test]
fn functions_are_told_apart_across_crates_and_when_they_are_cut() {
    let long = "MultiHeadLatentAttentionWithRotaryEmbeddingsAndASlidingWindowOverTheKeyValueCache";
    let ids = [
        "one::model::run".to_owned(),
        "two::model::run".to_owned(),
        format!("app::{long}::forward_prefill"),
        format!("app::{long}::forward_decode"),
    ];
    let paths = ids.iter().enumerate().map(|(depth, id)| function(id, &vec!["x"; 1 + 20 * depth]));
    let functions = Vec::from_iter(ids.iter().map(|id| function(id, &[])));
    let flat = labels(json!({ "functions": functions }), "function");
    assert_eq!(flat[..2], ids[..2]);
    assert!(flat[2].ends_with("_prefill") && flat[3].ends_with("_decode"), "{flat:#?}");
    let deep = json!({ "functions": functions, "paths": Vec::from_iter(paths) });
    assert_distinct(&labels(deep, "function"), 4);
}

#[test]
fn no_names_however_odd_share_a_label() {
    let mut random = fastrand::Rng::with_seed(1);
    let long = "x".repeat(70);
    let pieces =
        ["a", "kernel", "::", "<", ">", "(", ")", ", ", "é", "cutlass", "\n", "\\n", &long];
    for _ in 0..300 {
        let mut name = |_| {
            let middle = (0..random.usize(..6)).map(|_| pieces[random.usize(..pieces.len())]);
            format!("k{}()", String::from_iter(middle))
        };
        let names = BTreeSet::from_iter((0..12).map(&mut name));
        let labels = kernel_labels(&Vec::from_iter(names.iter().map(String::as_str)));
        assert_distinct(&labels, names.len());
    }
}
