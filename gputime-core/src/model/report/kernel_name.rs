//! Takes a demangled C++ name apart, to find the little of it that says which kernel it is.

use crate::base::text::unqualified;

/// `void scope::name<arguments>(parameters)`.
pub(super) struct KernelName<'a> {
    /// With its namespaces.
    qualified: &'a str,
    arguments: Vec<&'a str>,
}

impl<'a> KernelName<'a> {
    /// `None` for a plain name, or for source text.
    pub(super) fn parse(name: &'a str) -> Option<Self> {
        let (open, _) = outermost(name).filter(|(_, c)| *c == '(').last()?;
        let head = &name[..open];
        if !name.ends_with(')') || outermost(head).any(|(_, c)| c == '.') {
            return None;
        }
        let space = outermost(head).filter(|(_, c)| *c == ' ').last();
        Some(Self::of_type(&head[space.map_or(0, |(at, _)| at + 1)..]))
            .filter(|name| !name.qualified.is_empty())
    }

    fn of_type(text: &'a str) -> Self {
        let open = outermost(text).filter(|(_, c)| *c == '<').last();
        match open.zip(text.strip_suffix('>')) {
            Some(((at, _), text)) if at < text.len() => {
                Self { qualified: &text[..at], arguments: split(&text[at + 1..], ',') }
            }
            _ => Self { qualified: text, arguments: Vec::new() },
        }
    }

    /// The name alone, unless that is only a word for "kernel".
    pub(super) fn short(&self) -> String {
        let scopes = split(self.qualified, ':');
        let Some((name, scopes)) = scopes.split_last() else {
            return self.qualified.to_owned();
        };
        let word = name.trim_end_matches(|c: char| c.is_ascii_digit());
        if !word.eq_ignore_ascii_case("kernel") && word != "device_kernel" {
            return (*name).to_owned();
        }
        // CUTLASS has one entry point for all kernels, and the real name is its template argument.
        if let Some(wrapped) = self.arguments.first().filter(|_| scopes.contains(&"cutlass")) {
            let wrapped = Self::of_type(wrapped);
            return unqualified(wrapped.qualified);
        }
        match scopes.iter().rfind(|scope| !scope.starts_with('(')) {
            Some(scope) => format!("{scope}::{name}"),
            None => (*name).to_owned(),
        }
    }

    pub(super) fn qualified(&self) -> &'a str {
        self.qualified
    }

    /// The template arguments, with `…` for each run of those that all of `twins` share.
    pub(super) fn arguments_unlike(&self, twins: &[Option<Self>]) -> String {
        let shown = self.arguments.iter().enumerate().map(|(at, argument)| {
            let differs = |twin: &Self| twin.arguments.get(at) != Some(argument);
            if twins.iter().flatten().any(differs) {
                unqualified(argument)
            } else {
                "…".to_owned()
            }
        });
        let mut shown: Vec<_> = shown.collect();
        shown.dedup_by(|next, last| next == "…" && last == "…");
        if shown.iter().all(|argument| argument == "…") {
            return String::new();
        }
        format!("<{}>", shown.join(", "))
    }
}

/// The characters that no brackets enclose, opening brackets among them. Within round brackets,
/// `<` and `>` may be operators.
fn outermost(text: &str) -> impl Iterator<Item = (usize, char)> {
    let (mut round, mut angle) = (0usize, 0usize);
    text.char_indices().filter(move |(_, c)| {
        let is_outermost = round + angle == 0;
        match c {
            '(' | '{' | '[' => round += 1,
            ')' | '}' | ']' => round = round.saturating_sub(1),
            '<' if round == 0 => angle += 1,
            '>' if round == 0 => angle = angle.saturating_sub(1),
            _ => {}
        }
        is_outermost
    })
}

fn split(text: &str, separator: char) -> Vec<&str> {
    let ends = outermost(text).filter(|(_, c)| *c == separator).map(|(at, _)| at);
    let mut start = 0;
    let piece = |end: usize| text[std::mem::replace(&mut start, end + 1)..end].trim();
    ends.chain([text.len()]).map(piece).filter(|piece| !piece.is_empty()).collect()
}
