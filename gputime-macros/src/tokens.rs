//! Small helpers for reading and making tokens.

use proc_macro2::{Ident, Span, TokenStream, TokenTree};
use syn::{Attribute, Type};

/// A local variable that the user's code can neither see nor shadow.
pub(crate) fn local(name: &str) -> Ident {
    Ident::new(&format!("__gputime_{name}"), Span::mixed_site())
}

/// A span for our own tokens that makes the compiler's messages point at the user's.
pub(crate) fn shown_at(users: Span) -> Span {
    Span::call_site().located_at(users)
}

/// The same path, shown at `place`.
pub(crate) fn relocated(path: TokenStream, place: Span) -> TokenStream {
    let relocate = |mut token: TokenTree| {
        token.set_span(token.span().located_at(place));
        token
    };
    path.into_iter().map(relocate).collect()
}

/// Whether the attribute's path ends in `name`.
pub(crate) fn is_named(attribute: &Attribute, name: &str) -> bool {
    attribute.path().segments.last().is_some_and(|last| last.ident == name)
}

/// Whether `word` occurs as an identifier or keyword, at any depth.
pub(crate) fn mentions(tokens: TokenStream, word: &str) -> bool {
    tokens.into_iter().any(|token| match token {
        TokenTree::Ident(ident) => ident == word,
        TokenTree::Group(group) => mentions(group.stream(), word),
        _ => false,
    })
}

/// The type inside the invisible brackets that `macro_rules!` puts round one.
pub(crate) fn ungrouped(ty: &Type) -> &Type {
    match ty {
        Type::Group(group) => ungrouped(&group.elem),
        other => other,
    }
}
