//! What every page has round its content: the policy, the style, the script and the legend.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use gputime_core::internal::{Marks, printable};
use maud::{DOCTYPE, Markup, PreEscaped, html};
use serde::Serialize;
use sha2::{Digest, Sha256};

use super::flame::Flame;
use super::list::List;
use crate::output::sheet::Block;

const STYLE: &str = concat!(
    include_str!("style/page.css"),
    include_str!("style/summary.css"),
    include_str!("style/table.css"),
    include_str!("style/flame.css"),
    include_str!("style/detail.css"),
);

const SCRIPT: &str = concat!(
    "'use strict';\n",
    include_str!("script/elements.js"),
    include_str!("script/detail.js"),
    include_str!("script/rows.js"),
    include_str!("script/cells.js"),
    include_str!("script/table.js"),
    include_str!("script/frames.js"),
    include_str!("script/flame.js"),
    include_str!("script/main.js"),
);

/// A page, as its sections are added.
#[derive(Default, Serialize)]
pub struct Document {
    lists: Vec<List>,
    flames: Vec<Flame>,
    #[serde(skip)]
    sections: Vec<(&'static str, Markup)>,
}

impl Document {
    pub fn section(&mut self, heading: &'static str, content: Markup) {
        self.sections.push((heading, content));
    }

    /// The place where the script draws one of these lists at a time. `None` if all are empty.
    pub fn table(&mut self, lists: impl IntoIterator<Item = List>) -> Option<Markup> {
        let start = self.lists.len();
        self.lists.extend(lists.into_iter().filter(|list| !list.lines.is_empty()));
        let end = self.lists.len();
        (end > start).then(|| html! { div.table data-start=(start) data-end=(end) {} })
    }

    /// The same for flame graphs.
    pub(super) fn flames(&mut self, flames: Vec<Flame>) -> Option<Markup> {
        self.flames = flames;
        self.flames.iter().any(Flame::has_frames).then(|| html! { div.flames {} })
    }

    pub fn finish(mut self, title: &str, summary: Markup) -> String {
        self.section("Marks", legend());
        // A browser hashes the text after it has dropped the carriage returns of a Windows checkout.
        let [style, script] = [STYLE, SCRIPT].map(|text| text.replace('\r', ""));
        let policy = format!(
            "default-src 'none'; style-src '{}'; script-src '{}'; img-src data:; base-uri 'none'; \
             form-action 'none'; require-trusted-types-for 'script'",
            hash(&style),
            hash(&script)
        );
        // Without a `<`, no name can end the element or open a comment in it.
        let data = serde_json::to_string(&self).unwrap_or_default().replace('<', "\\u003c");
        let anchor = |heading: &str| heading.to_lowercase().replace(' ', "-");
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta http-equiv="Content-Security-Policy" content=(policy);
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { (printable(title)) }
                    // Or else the browser asks for one.
                    link rel="icon" href="data:,";
                    style { (PreEscaped(style)) }
                }
                body {
                    header {
                        b { "gputime" }
                        nav aria-label="Sections" {
                            @for (heading, _) in &self.sections {
                                a href={ "#" (anchor(heading)) } { (heading) }
                            }
                        }
                    }
                    main {
                        (summary)
                        noscript { p { "The graphs and lists need JavaScript." } }
                        @for (heading, content) in &self.sections {
                            section id=(anchor(heading)) aria-label=(heading) {
                                h2 { (heading) }
                                (content)
                            }
                        }
                    }
                    script #data type="application/json" { (PreEscaped(data)) }
                    script { (PreEscaped(script)) }
                }
            }
        };
        page.into_string() + "\n"
    }
}

fn hash(text: &str) -> String {
    format!("sha256-{}", BASE64_STANDARD.encode(Sha256::digest(text)))
}

fn legend() -> Markup {
    let none = Marks::default();
    let all = [
        Marks { bound: true, ..none },
        Marks { floor: true, ..none },
        Marks { bound: true, floor: true, ..none },
        Marks { estimate: true, ..none },
        Marks { partial: true, ..none },
        Marks { unknown: true, ..none },
    ];
    html! {
        dl.legend {
            @for (mark, meaning) in all.into_iter().flat_map(Marks::each) {
                div { dt { (mark) } dd { "The figure " (meaning) "." } }
            }
        }
    }
}

/// What the other formats print as text.
pub fn blocks(blocks: &[Block]) -> Markup {
    html! {
        @for block in blocks {
            @match block {
                Block::Heading(text) | Block::Note(text) => p { (printable(text)) },
                Block::Sheet(sheet) => (sheet.html()),
            }
        }
    }
}
