//! A path with placeholders, fixed at the moment that it is given.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::{env, fmt};

use crate::base::warn;
use crate::sys;

/// Only the process id is filled in late, since the program may yet fork.
#[derive(Clone)]
pub(crate) struct Place {
    folder: PathBuf,
    /// The process id goes between them.
    pieces: Vec<OsString>,
}

impl Place {
    pub(crate) fn new(template: &Path) -> Self {
        let variable = |name: &str| {
            let value = env::var_os(name).filter(|value| !value.is_empty());
            if value.is_none() {
                warn(format_args!(
                    "{template:?} names the variable {name:?}, which is not set: using the process id"
                ));
            }
            value
        };
        let pieces = match template.to_str() {
            Some(text) => pieces(text, &sys::host_name(), variable),
            None => vec![template.into()],
        };
        Self { folder: env::current_dir().unwrap_or_default(), pieces }
    }

    pub(crate) fn path(&self) -> PathBuf {
        self.folder.join(self.pieces.join(OsStr::new(&std::process::id().to_string())))
    }
}

impl fmt::Debug for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.path().fmt(f)
    }
}

/// A `%` that begins no placeholder stands for itself.
fn pieces(
    mut text: &str,
    host: &str,
    variable: impl Fn(&str) -> Option<OsString>,
) -> Vec<OsString> {
    let (mut pieces, mut piece) = (Vec::new(), OsString::new());
    while let Some((before, after)) = text.split_once('%') {
        piece.push(before);
        let named = after.strip_prefix("q{").and_then(|rest| rest.split_once('}'));
        let value;
        (value, text) = match (named, after.split_at_checked(1)) {
            (Some((name, rest)), _) => (variable(name), rest),
            (_, Some(("p", rest))) => (None, rest),
            (_, Some(("h", rest))) => (Some(host.into()), rest),
            (_, Some(("%", rest))) => (Some("%".into()), rest),
            _ => (Some("%".into()), after),
        };
        match value {
            Some(value) => piece.push(value),
            None => pieces.push(std::mem::take(&mut piece)),
        }
    }
    piece.push(text);
    pieces.push(piece);
    pieces
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn placeholders_are_filled_once_and_other_signs_stay() {
        for (template, path) in [
            ("run.json", "run.json"),
            ("%h/%q{RANK}-%p.%p", "node/%p3-42.42"),
            ("%q{UNSET}.json", "42.json"),
            ("100%.%%p%é%q%q{RANK%", "100%.%p%é%q%q{RANK%"),
        ] {
            let pieces = pieces(template, "node", |name| (name == "RANK").then(|| "%p3".into()));
            assert_eq!(pieces.join(OsStr::new("42")), path);
        }
    }
}
