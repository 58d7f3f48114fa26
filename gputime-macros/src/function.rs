//! Times one function.
//!
//! ```text
//! fn step() { BODY }   =>   fn step() { let _call = enter(ENTRY); BODY }
//! ```

use quote::quote;
use syn::{Block, ItemFn, Stmt};

use crate::args::Args;
use crate::lasting::Lasting;
use crate::tokens::{is_named, local};
use crate::{async_fn, entry, future, rewrite};

pub(crate) fn expand(args: &Args, function: &mut ItemFn) {
    if must_follow_instrument(function) {
        function.attrs.push(args.attribute(&args.written));
        return;
    }
    let private = args.private();
    let needs_outside = rewrite::body(&private, &function.sig, &mut function.block);

    let signature = function.sig.clone();
    let entry = |lasting, is_future| entry::entry(args, &signature.ident, &lasting, is_future);
    let through_body = || entry(Lasting::through_body(&signature), signature.asyncness.is_some());
    let through_future =
        || entry(Lasting::through_future(&signature, future::bound(&signature)), true);
    if signature.asyncness.is_some() {
        async_fn::wrap_body(&private, &through_body(), function);
    } else if !future::wrap_lone_async_block(&private, through_future, function) {
        let call = local("call");
        let goes_on = future::hand_over(&private, &call, function);
        let entry = if goes_on { through_future() } else { through_body() };
        let enter = syn::parse_quote!(let #call = #private::enter(#entry););
        prepend(&mut function.block, enter);
    }
    if needs_outside {
        let outside = entry::outside(args);
        let item = Stmt::Item(syn::Item::Verbatim(quote!(#outside)));
        function.block.stmts.insert(0, item);
    }
}

/// Whether an `#[instrument]` is yet to expand, and would no longer find the parameters or the
/// async block that it looks for. We then wait for our turn after it.
fn must_follow_instrument(function: &ItemFn) -> bool {
    let hides_something = if function.sig.asyncness.is_some() {
        async_fn::renames_parameters(function)
    } else {
        future::is_returned_by(function)
    };
    hides_something && function.attrs.iter().any(|attr| is_named(attr, "instrument"))
}

/// Inserts after any leading items, which clippy wants to stay first.
pub(crate) fn prepend(block: &mut Block, statement: Stmt) {
    let items = block.stmts.iter().take_while(|statement| matches!(statement, Stmt::Item(_)));
    block.stmts.insert(items.count(), statement);
}
