//! What `doctor` says of each kind of driver.

#![cfg(target_os = "linux")]

use std::process::Command;

use crate::common::{Folder, assert_has, finish, line};

/// With the folder's `libcuda.so` ahead of any that the machine has.
fn doctor(folder: &Folder) -> String {
    finish(folder.command("doctor").env("LD_LIBRARY_PATH", folder.0.path())).ok()
}

/// A driver whose every call fails with `code`.
fn failing_driver(code: u32) -> Folder {
    let function =
        |name| format!("#[no_mangle] extern \"C\" fn {name}(_: usize) -> u32 {{ {code} }}");
    library(&["cuInit", "cuDriverGetVersion"].map(function).concat())
}

/// A folder with `source` built as `libcuda.so`.
fn library(source: &str) -> Folder {
    let folder = Folder::new().with("cuda.rs", source);
    let source = folder.0.path().join("cuda.rs");
    let mut rustc = Command::new("rustc");
    finish(rustc.arg("--crate-type=cdylib").arg(source).arg("--out-dir").arg(folder.0.path())).ok();
    folder
}

#[test]
fn it_answers_with_or_without_a_driver() {
    let text = doctor(&Folder::new());
    let driver = line(&text, "driver");
    assert!(["CUDA", "not found", "stub"].iter().any(|word| driver.contains(word)), "{text}");
}

#[test]
fn it_lists_the_devices() {
    let simulator = std::fs::read(gputime_testkit::sim::library_path()).unwrap();
    let text = doctor(&Folder::new().with("libcuda.so", simulator));
    assert_has(line(&text, "driver"), &["CUDA 1", "/libcuda.so"]);
    assert_has(line(&text, "GPU 0"), &["Simulated GPU", "compute capability 9.0"]);
}

#[test]
fn it_knows_a_stub_and_a_driver_that_does_not_start() {
    assert_has(&doctor(&failing_driver(34)), &["stub", "LD_LIBRARY_PATH"]);
    assert_has(&doctor(&failing_driver(803)), &["did not start", "803"]);
}

/// What it says of the CUPTI at `path`, with the simulator as the driver.
fn cupti(folder: Folder, path: &str) -> String {
    let simulator = std::fs::read(gputime_testkit::sim::library_path()).unwrap();
    let folder = folder.with("libcuda.so.1", simulator);
    let mut doctor = folder.command("doctor");
    doctor.env("LD_PRELOAD", folder.0.path().join("libcuda.so.1")).env("GPUTIME_CUPTI", path);
    line(&finish(&mut doctor).ok(), "CUPTI").to_owned()
}

#[test]
fn it_says_where_cupti_is_or_why_there_is_none() {
    assert_has(&cupti(Folder::new(), "./libcuda.so.1"), &["API version 130001", "./libcuda.so.1"]);
    assert_has(&cupti(Folder::new(), "./absent.so"), &["no CUPTI library", "absent.so"]);
}

#[test]
fn a_cupti_that_lacks_a_function_is_refused_before_it_is_subscribed_to() {
    let source = "#[no_mangle] extern \"C\" fn cuptiGetVersion(v: &mut u32) -> u32 { *v = 26; 0 }
                  #[no_mangle] extern \"C\" fn cuptiSubscribe() { std::process::abort() }";
    assert_has(&cupti(library(source), "./libcuda.so"), &["has no cuptiUnsubscribe"]);
}
