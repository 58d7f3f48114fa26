//! Call paths. Each is made once and never freed, so their number is capped.

use std::cell::RefCell;
use std::sync::Mutex;

use rustc_hash::{FxBuildHasher, FxHashMap};
use tracing::Metadata;

use super::Site;
use crate::base::lock;
use crate::schema::PATH_SEPARATOR;

const MOST_PATHS: usize = 2048;
const MOST_DEPTH: usize = 64;
/// Stands for the callers of a function whose own path is past a limit.
const OTHER: &str = "(other)";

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
pub(super) type Step = (&'static Path, Option<bool>);

static PATHS: Mutex<FxHashMap<(String, usize), &'static Path>> =
    Mutex::new(FxHashMap::with_hasher(FxBuildHasher));

thread_local! {
    static STEPS: RefCell<FxHashMap<(usize, usize), Step>> = RefCell::default();
}

fn address<T>(reference: &T) -> usize {
    std::ptr::from_ref(reference).addr()
}

impl Path {
    /// The path of a call to `site` from `parent`.
    #[inline]
    pub(crate) fn step(
        parent: Option<&'static Self>,
        site: &'static Site,
        span: &'static Metadata<'static>,
    ) -> Step {
        let caller = parent.map_or(0, address);
        match site.first_step.get() {
            Some((first_caller, step)) if *first_caller == caller => *step,
            _ => Self::look_up(parent, site, span),
        }
    }

    fn look_up(
        parent: Option<&'static Self>,
        site: &'static Site,
        span: &'static Metadata<'static>,
    ) -> Step {
        let key = (parent.map_or(0, address), address(site));
        let make = || Self::make(parent, site, span);
        let step = STEPS
            .try_with(|steps| *steps.borrow_mut().entry(key).or_insert_with(make))
            .unwrap_or_else(|_| make());
        site.first_step.get_or_init(|| (key.0, step));
        step
    }

    #[cold]
    fn make(
        parent: Option<&'static Self>,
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

        let mut paths = lock(&PATHS);
        let full = paths.len() >= MOST_PATHS && !paths.contains_key(&(text.clone(), address(site)));
        let past_limit = full || functions.len() > MOST_DEPTH || functions[0] == OTHER;
        if past_limit {
            (functions, text) = (vec![OTHER], format!("{OTHER}{PATH_SEPARATOR}{id}"));
        }
        let path = paths
            .entry((text.clone(), address(site)))
            .or_insert_with(|| Box::leak(Box::new(Self { site, span, text, functions })));
        (path, (!past_limit).then_some(recursive))
    }
}
