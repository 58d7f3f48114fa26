//! Words from a later release, which a reader keeps as it finds them.

use std::sync::OnceLock;

/// The texts of one type's spare variants. They have no fields, so that the type can be cast.
pub(super) struct UnknownWords([OnceLock<Box<str>>; 15]);

impl UnknownWords {
    pub(super) const fn new() -> Self {
        Self([const { OnceLock::new() }; 15])
    }

    /// All words after the first 15 share the last variant, which reads `(other)`.
    pub(super) fn index(&self, word: &str) -> usize {
        let holds = |text: &OnceLock<Box<str>>| **text.get_or_init(|| word.into()) == *word;
        self.0.iter().position(holds).unwrap_or(self.0.len())
    }

    pub(super) fn text(&self, index: usize) -> &str {
        self.0.get(index).and_then(OnceLock::get).map_or("(other)", |text| text)
    }
}
