//! Finds our attribute inside `cfg_attr`, which the compiler has not yet expanded on inner items.

use proc_macro2::{TokenStream, TokenTree};
use quote::{quote, ToTokens};
use syn::Meta;

/// Shows `edit` each use of our attribute in `meta`, and returns the condition of each.
pub(crate) fn edit_ours(meta: &mut Meta, edit: &mut dyn FnMut(&mut Meta)) -> Vec<TokenStream> {
    if meta.path().segments.last().is_some_and(|last| last.ident == "gpu_timed") {
        edit(meta);
        return vec![quote!(all())];
    }
    let list = match meta {
        Meta::List(list) if list.path.is_ident("cfg_attr") => list,
        _ => return Vec::new(),
    };
    let mut parts = split_at_commas(list.tokens.clone());
    let Some((condition, attributes)) = parts.split_first_mut() else {
        return Vec::new();
    };
    let mut conditions = Vec::new();
    for attribute in attributes {
        if let Ok(mut inner) = syn::parse2(attribute.clone()) {
            let within = edit_ours(&mut inner, edit);
            conditions.extend(within.iter().map(|within| quote!(all(#condition, #within))));
            *attribute = inner.into_token_stream();
        }
    }
    if !conditions.is_empty() {
        list.tokens = quote!(#(#parts),*);
    }
    conditions
}

fn split_at_commas(tokens: TokenStream) -> Vec<TokenStream> {
    let tokens: Vec<_> = tokens.into_iter().collect();
    let is_comma =
        |token: &TokenTree| matches!(token, TokenTree::Punct(mark) if mark.as_char() == ',');
    tokens.split(is_comma).map(|part| part.iter().cloned().collect()).collect()
}
