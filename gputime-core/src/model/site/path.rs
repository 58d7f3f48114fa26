//! Call paths. Each is made once and never freed, so their number is capped.

use std::cell::RefCell;
use std::sync::Mutex;

use rustc_hash::FxHashMap;
use tracing::Metadata;

use super::Site;
use crate::base::capped::OTHER;
use crate::base::lock;
use crate::model::schema::PATH_SEPARATOR;

/// Past either limit, a function's callers read [`OTHER`].
const MOST_PATHS: usize = 2048;
const MOST_DEPTH: usize = 64;

/// A function, and the distinct functions that enclose it.
///
/// Recursion adds no depth: `a`, `b`, `a`, `b` is the path `a;b`, and `a`, `b`, `a` is `a;b;a`.
pub(crate) struct Path {
    pub(crate) site: &'static Site,
    pub(crate) span: &'static Metadata<'static>,
    pub(crate) text: String,
    /// Outermost first, its own function included.
    functions: Vec<&'static str>,
}

/// A path, and whether a call that takes it is inside another of the same function. That is not
/// known past a limit.
type Step = (&'static Path, Option<bool>);

/// Every path, by its text and the address of its site.
#[derive(Default)]
pub(crate) struct Paths(Mutex<FxHashMap<(String, usize), &'static Path>>);

/// The steps that one thread has taken, by the addresses of the caller's path and of the site.
pub(crate) type Steps = RefCell<FxHashMap<(usize, usize), Step>>;

fn address<T>(reference: &T) -> usize {
    std::ptr::from_ref(reference).addr()
}

impl Path {
    pub(crate) fn includes(&self, site: &Site) -> bool {
        self.functions.contains(&site.id())
    }
}

impl Paths {
    /// The path of a call to `site` from `parent`. It takes no lock for a step in `taken`.
    pub(crate) fn step(
        &self,
        taken: &Steps,
        parent: Option<&'static Path>,
        site: &'static Site,
        span: &'static Metadata<'static>,
    ) -> Step {
        let key = (parent.map_or(0, address), address(site));
        *taken.borrow_mut().entry(key).or_insert_with(|| self.make(parent, site, span))
    }

    #[cold]
    fn make(
        &self,
        parent: Option<&'static Path>,
        site: &'static Site,
        span: &'static Metadata<'static>,
    ) -> Step {
        let id = site.id();
        let mut functions = parent.map(|parent| parent.functions.clone()).unwrap_or_default();
        let recursive = functions.contains(&id);
        if !recursive {
            functions.push(id);
        }
        let mut text = functions.join(&PATH_SEPARATOR.to_string());
        if functions.last() != Some(&id) {
            text = format!("{text}{PATH_SEPARATOR}{id}");
        }

        let mut paths = lock(&self.0);
        let full = paths.len() >= MOST_PATHS && !paths.contains_key(&(text.clone(), address(site)));
        let past_limit = full || functions.len() > MOST_DEPTH || functions[0] == OTHER;
        if past_limit {
            (functions, text) = (vec![OTHER], format!("{OTHER}{PATH_SEPARATOR}{id}"));
        }
        let path = paths
            .entry((text.clone(), address(site)))
            .or_insert_with(|| Box::leak(Box::new(Path { site, span, text, functions })));
        (path, (!past_limit).then_some(recursive))
    }
}
