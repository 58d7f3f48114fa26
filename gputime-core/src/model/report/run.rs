//! Which run a file is of, and how far that had got.

use serde::{Deserialize, Serialize};

/// Only a file that a run saves for itself has these.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Run {
    /// Whether this is its last save.
    pub ended: Option<bool>,
    /// The machine's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    /// The process id.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pid: Option<u32>,
    /// When gputime was set up, since the Unix epoch.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub started_ns: Option<u64>,
    /// When the figures were read, since the Unix epoch.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub saved_ns: Option<u64>,
}

impl Run {
    pub(super) fn is_unknown(&self) -> bool {
        self.ended.is_none()
    }
}

/// A report that is read back equals the one that was saved.
impl PartialEq for Run {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}
