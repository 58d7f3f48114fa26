//! Small helpers for reading and making tokens.

use proc_macro2::{Ident, Span, TokenStream, TokenTree};

/// A local variable that the user's code can neither see nor shadow.
pub(crate) fn local(name: &str) -> Ident {
    Ident::new(&format!("__gputime_{name}"), Span::mixed_site())
}

/// Whether `word` occurs as an identifier or keyword, at any depth.
pub(crate) fn mentions(tokens: TokenStream, word: &str) -> bool {
    tokens.into_iter().any(|token| match token {
        TokenTree::Ident(ident) => ident == word,
        TokenTree::Group(group) => mentions(group.stream(), word),
        _ => false,
    })
}
