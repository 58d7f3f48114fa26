//! Which engine the program has asked for.

use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::cuda::cupti;

/// How GPU work is measured.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Engine {
    /// CUDA events round the launches and copies that the attribute can see.
    #[default]
    Events,
    /// CUPTI's records of every launch and copy. Without CUPTI it says why and uses events.
    Cupti,
    /// As `Cupti`, but falls back without a message.
    Auto,
}

impl Engine {
    /// What [`Self::parse`] takes.
    pub(crate) const WORDS: &str = "events, cupti or auto";

    pub(crate) fn parse(word: &str) -> Option<Self> {
        match word {
            "events" => Some(Self::Events),
            "cupti" => Some(Self::Cupti),
            "auto" => Some(Self::Auto),
            _ => None,
        }
    }
}

/// Each is fixed once it is set, or once its default has been used.
#[derive(Default)]
pub(crate) struct Choice {
    pub(crate) engine: OnceLock<Engine>,
    pub(crate) cupti_path: OnceLock<PathBuf>,
    pub(crate) split_graphs: OnceLock<bool>,
    pub(crate) memory: OnceLock<bool>,
    /// The first setting that needs an engine which sees all work.
    pub(super) needs_records: OnceLock<&'static str>,
    /// The share of the time that timing may take.
    pub(crate) budget: OnceLock<f64>,
    /// `engine` holds the default, and the program named none.
    pub(super) is_default: AtomicBool,
}

impl Choice {
    /// Whether the program has said anything that decides the engine.
    pub(crate) fn is_made(&self) -> bool {
        self.engine.get().is_some() || self.prefers_records()
    }

    fn prefers_records(&self) -> bool {
        self.needs_records.get().is_some() || self.memory.get() == Some(&true)
    }

    /// The engine for all the time, or with a budget, for each of its windows.
    pub(super) fn settle(&self) -> Engine {
        *self.engine.get_or_init(|| {
            self.is_default.store(true, Relaxed);
            let prefers_records = self.prefers_records() || self.budget.get().is_some();
            if prefers_records { Engine::Cupti } else { Engine::Events }
        })
    }

    pub(crate) fn names_events(&self) -> bool {
        self.for_window() == Engine::Events
    }

    pub(super) fn for_window(&self) -> Engine {
        self.engine
            .get()
            .copied()
            .filter(|_| !self.is_default.load(Relaxed))
            .unwrap_or(Engine::Cupti)
    }

    pub(super) fn splits_graphs(&self) -> bool {
        *self.split_graphs.get_or_init(|| false)
    }

    pub(crate) fn find_cupti(&self) -> Result<(String, u32), String> {
        cupti::find(self.cupti_path.get().map(PathBuf::as_path))
    }
}
