//! Times one function.
//!
//! ```text
//! fn step() { BODY }   =>   fn step() { let _call = enter(ENTRY); BODY }
//! ```

use quote::quote;
use syn::{Block, Error, ItemFn, Stmt};

use crate::args::Args;
use crate::tokens::local;
use crate::{entry, future, rewrite};

pub(crate) fn expand(args: &Args, function: &mut ItemFn) -> syn::Result<()> {
    if let Some(constness) = function.sig.constness {
        return Err(Error::new(
            constness.span,
            "a `const fn` cannot read a clock: remove `const`, or `#[gpu_timed]`",
        ));
    }
    let private = args.private();
    let entry = entry::entry(args, &function.sig.ident);
    let needs_outside = rewrite::body(&private, &function.sig, &mut function.block);

    if function.sig.asyncness.is_some() {
        future::wrap_body(&private, &entry, function);
    } else if !future::wrap_lone_async_block(&private, &entry, function) {
        let call = local("call");
        future::hand_over(&private, &call, function);
        let enter = syn::parse_quote!(let #call = #private::enter(#entry););
        prepend(&mut function.block, enter);
    }
    if needs_outside {
        let outside = entry::outside(args);
        let item = Stmt::Item(syn::Item::Verbatim(quote!(#outside)));
        function.block.stmts.insert(0, item);
    }
    Ok(())
}

/// Inserts after any leading items, which clippy wants to stay first.
fn prepend(block: &mut Block, statement: Stmt) {
    let items = block.stmts.iter().take_while(|statement| matches!(statement, Stmt::Item(_)));
    block.stmts.insert(items.count(), statement);
}
