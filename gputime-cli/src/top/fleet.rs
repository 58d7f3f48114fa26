//! All the files that are followed. A pattern finds those of ranks that start later.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::follow::Followed;

pub(super) struct Fleet {
    /// A pattern stands here itself until it has matched.
    pub(super) all: Vec<Followed>,
    patterns: Vec<String>,
    searched: Option<Instant>,
}

impl Fleet {
    pub(super) fn new(paths: Vec<PathBuf>) -> Self {
        let absent = paths.iter().filter(|path| !path.exists()).filter_map(|path| path.to_str());
        let patterns = absent.filter(|text| text.contains(['*', '?'])).map(str::to_owned).collect();
        Self { all: paths.into_iter().map(Followed::new).collect(), patterns, searched: None }
    }

    pub(super) fn look(&mut self) {
        if self.searched.is_none_or(|at| at.elapsed() > Duration::from_secs(1)) {
            self.searched = Some(Instant::now());
            self.search();
        }
        self.all.iter_mut().for_each(Followed::look);
    }

    fn search(&mut self) {
        // A save's draft is a hidden file.
        let options =
            glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
        for pattern in &self.patterns {
            for path in glob::glob_with(pattern, options).into_iter().flatten().flatten() {
                if self.all.iter().all(|known| known.path != path) {
                    self.all.retain(|known| known.path != Path::new(pattern));
                    self.all.push(Followed::new(path));
                }
            }
        }
    }
}
