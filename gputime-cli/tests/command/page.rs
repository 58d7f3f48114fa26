//! The options that give a page. `.ci/page` drives the page itself.

use serde_json::{Value, json};

use crate::common::*;

fn data(page: &str) -> Value {
    let (_, rest) = page.split_once(r#"type="application/json">"#).unwrap();
    serde_json::from_str(rest.split_once("</script>").unwrap().0).unwrap()
}

/// The first cell of each line of a list.
fn names(page: &str, title: &str) -> Vec<String> {
    let data = data(page);
    let list = data["lists"].as_array().unwrap().iter().find(|list| list["title"] == title);
    let lines = list.unwrap()["lines"].as_array().unwrap();
    lines.iter().map(|line| line["fields"][0]["text"].as_str().unwrap().to_owned()).collect()
}

fn runs() -> Folder {
    let run = |ns, device| log("step", [ns; 20], json!({ "device_name": device }));
    Folder::new().with("old", run(10_000, "A")).with("new", run(20_000, "B"))
}

#[test]
fn the_extension_chooses_a_page_unless_a_format_is_named() {
    let folder = runs();
    for command in ["report old", "merge old new", "diff old old"] {
        let page = folder.run(&format!("{command} -f html")).ok();
        assert!(page.starts_with("<!DOCTYPE html>"), "{page}");
        let saved = |options: &str, file: &str| {
            assert_eq!(folder.run(&format!("{command} {options} -o {file}")).ok(), "");
            std::fs::read_to_string(folder.0.path().join(file)).unwrap()
        };
        for file in ["a.html", "b.htm", "c.HTML"] {
            assert_eq!(saved("", file), page);
        }
        assert!(!saved("-f table", "d.html").contains("<html"));
    }
}

#[test]
fn options_that_cut_a_list_are_refused() {
    for option in ["--by path", "--within path", "--top 3"] {
        report(REPORT_V1, &format!("-f html {option}")).refused(&["a page has every list"]);
    }
    report(REPORT_V1, "-f html --filter absent").refused(&["no row matches"]);
}

#[test]
fn filter_and_sort_choose_the_rows_and_leave_the_verdict() {
    let page = |options: &str| report(REPORT_V1, &format!("-f html {options}")).ok();
    let (whole, part) = (page("--sort name"), page("--filter spin"));
    assert_eq!(names(&whole, "Functions"), ["on_host", "spin", "step"]);
    assert_eq!(names(&part, "Functions"), ["spin"]);
    assert_eq!(names(&part, "Tree")[0], "step");
    assert_has(&part, &["Only rows that match “spin”"]);
    let summary =
        |page: &str| page[page.find("<main>").unwrap()..page.find("</dl>").unwrap()].to_owned();
    assert_eq!(summary(&part), summary(&whole));
}

#[test]
fn a_merge_has_its_slowest_processes_on_the_page() {
    let ran = runs().run("merge old new -f html");
    assert_eq!(ran.err, "");
    assert_has(&ran.ok(), &["Merged 2 inputs", r#"<td class="name">new</td>"#]);
}

#[test]
fn a_diff_keeps_its_status_and_its_warnings() {
    for (by, name) in [("function", "step"), ("path", "step"), ("operation", "kernel in step")] {
        let ran = runs().run(&format!("diff old new -f html --by {by}"));
        assert_eq!(ran.code, Some(1));
        assert_eq!(names(&ran.out, "Changes"), [name]);
        assert_has(&ran.out, &["<h1>1 regression", "Warning: the device differs", "+100.0%"]);
        assert_has(&ran.err, &["the device differs"]);
    }
    assert_has(&runs().run("diff new old -f html").ok(), &["<h1>No regression"]);
}

#[test]
fn a_name_cannot_end_the_data() {
    let name = "</script><!--<x>\u{202e}";
    let page = report(bare_report([bare_row(name, 1, Some(5))]), "-f html").ok();
    assert_eq!(names(&page, "Functions"), [r"</script><!--<x>\u{202e}"]);
    assert!(!page.contains("<!--") && !page.contains("<x>"));
}

#[test]
fn what_is_unknown_has_no_column_or_section() {
    let page = report(bare_report([bare_row("on_host", 1, None)]), "-f html").ok();
    let data = data(&page);
    let columns = data["lists"][0]["columns"].as_array().unwrap().iter();
    let columns = Vec::from_iter(columns.map(|column| column["name"].as_str().unwrap()));
    assert_eq!(columns, ["function", "calls", "total", "host"]);
    for section in ["flame-graph", "kernels-and-copies", "memory"] {
        assert!(!page.contains(&format!(r#"id="{section}""#)), "{section}");
    }
    assert_has(&report(bare_report([]), "-f html").ok(), &["No timed call reached the layer"]);
}
