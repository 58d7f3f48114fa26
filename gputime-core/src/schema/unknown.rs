//! Words from a later release, which a reader keeps as it finds them.

use std::fmt;
use std::sync::OnceLock;

/// The types that hold these words are `Copy`, and a small one travels with every operation. So the
/// text is kept here.
static TEXTS: [OnceLock<Box<str>>; 255] = [const { OnceLock::new() }; 255];

/// A word that this release does not know. All after the first 255 read as `(other)`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct UnknownWord(u8);

impl UnknownWord {
    pub(super) fn new(word: &str) -> Self {
        let holds = |at: &u8| **TEXTS[usize::from(*at)].get_or_init(|| word.into()) == *word;
        Self((0..u8::MAX).find(holds).unwrap_or(u8::MAX))
    }

    pub(super) fn as_str(self) -> &'static str {
        TEXTS.get(usize::from(self.0)).and_then(OnceLock::get).map_or("(other)", |text| text)
    }
}

impl fmt::Debug for UnknownWord {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}
