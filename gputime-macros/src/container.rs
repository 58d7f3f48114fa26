//! On an `impl` block, a trait or a module: hands the attribute on to each function inside.

use proc_macro2::{Ident, TokenStream};
use quote::ToTokens;
use syn::{parse_quote, Attribute, Error, ImplItem, Item, Meta, Signature, TraitItem};

use crate::args::{join, Args};
use crate::conditional::edit_ours;
use crate::tokens::mentions;

pub(crate) fn expand(args: &Args, item: &mut Item) -> syn::Result<()> {
    if let Some((key, _)) = args.written.iter().find(|(key, _)| key == "name") {
        return Err(Error::new(
            key.span(),
            "`name` would give every function here one name: move it to a function",
        ));
    }
    match item {
        Item::Impl(block) => {
            for item in &mut block.items {
                if let ImplItem::Fn(function) = item {
                    mark_function(args, &mut function.attrs, &function.sig);
                }
            }
        }
        Item::Trait(definition) => {
            for item in &mut definition.items {
                match item {
                    TraitItem::Fn(function) if function.default.is_some() => {
                        mark_function(args, &mut function.attrs, &function.sig);
                    }
                    _ => {}
                }
            }
        }
        Item::Mod(module) => {
            let Some((_, items)) = &mut module.content else {
                return Err(Error::new(
                    module.ident.span(),
                    "a macro cannot see into a module's file: put `#[gpu_timed]` on the items there",
                ));
            };
            items.iter_mut().for_each(|item| mark_item(args, item));
        }
        _ => {}
    }
    Ok(())
}

fn mark_item(args: &Args, item: &mut Item) {
    match item {
        Item::Fn(function) => mark_function(args, &mut function.attrs, &function.sig),
        Item::Impl(block) => mark(args, &mut block.attrs, true),
        Item::Trait(definition) => mark(args, &mut definition.attrs, true),
        Item::Mod(module) if module.content.is_some() => mark(args, &mut module.attrs, true),
        _ => {}
    }
}

fn mark_function(args: &Args, attrs: &mut Vec<Attribute>, signature: &Signature) {
    if signature.constness.is_none() {
        mark(args, attrs, signature.receiver().is_some());
    }
}

/// Fills in what the item's own attribute leaves unsaid, and adds one wherever it has none.
fn mark(args: &Args, attrs: &mut Vec<Attribute>, may_use_self: bool) {
    let inherited: Vec<_> = (args.written.iter())
        .filter(|(_, tokens)| may_use_self || !mentions(tokens.clone(), "self"))
        .collect();
    let has_own: Vec<_> = (attrs.iter_mut())
        .flat_map(|attr| edit_ours(&mut attr.meta, &mut |own| inherit(own, &inherited)))
        .collect();
    let mut added = args.attribute(inherited);
    if !has_own.is_empty() {
        let meta = &added.meta;
        added.meta = parse_quote!(cfg_attr(not(any(#(#has_own),*)), #meta));
    }
    attrs.push(added);
}

fn inherit(own: &mut Meta, inherited: &[&(Ident, TokenStream)]) {
    let own_tokens = match &*own {
        Meta::List(list) => list.tokens.clone(),
        _ => TokenStream::new(),
    };
    // A mistake is left for the item's own expansion to report.
    let Ok(own_args) = Args::parse(own_tokens) else {
        return;
    };
    if !own_args.skip {
        let is_said = |key: &Ident| own_args.written.iter().any(|(said, _)| said == key);
        let unsaid = inherited.iter().copied().filter(|(key, _)| !is_said(key));
        let list = join(own_args.written.iter().chain(unsaid));
        let path = own.path().to_token_stream();
        *own = parse_quote!(#path(#list));
    }
}
