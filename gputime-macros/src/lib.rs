//! The `#[gpu_timed]` attribute. Use it through the `gputime` crate, which documents it.

mod args;
mod async_fn;
mod bindings;
mod conditional;
mod container;
mod entry;
mod function;
mod future;
mod lasting;
mod rewrite;
mod tokens;
mod untimed;

use proc_macro2::TokenStream;
use quote::ToTokens;
use syn::{Error, Item, ItemFn};

use crate::args::Args;

#[allow(missing_docs, reason = "rustdoc joins this to the re-export's text")]
#[proc_macro_attribute]
pub fn gpu_timed(
    args: proc_macro::TokenStream,
    item: proc_macro::TokenStream,
) -> proc_macro::TokenStream {
    expand_or_report(args.into(), item.into(), function::expand).into()
}

/// What `gputime` calls `gpu_timed` under its feature `off`.
#[doc(hidden)]
#[proc_macro_attribute]
pub fn untimed(
    args: proc_macro::TokenStream,
    item: proc_macro::TokenStream,
) -> proc_macro::TokenStream {
    expand_or_report(args.into(), item.into(), untimed::expand).into()
}

/// What is done to each function.
type Treatment = fn(&Args, &mut ItemFn);

fn expand_or_report(args: TokenStream, item: TokenStream, treat: Treatment) -> TokenStream {
    expand(args, item.clone(), treat).unwrap_or_else(|error| {
        // Emitting the item as well keeps its users compiling, so there is one error, not ten.
        error.into_compile_error().into_iter().chain(item).collect()
    })
}

fn expand(args: TokenStream, tokens: TokenStream, treat: Treatment) -> syn::Result<TokenStream> {
    let args = Args::parse(args)?;
    if args.skip {
        return Ok(tokens);
    }
    // The compiler reports a syntax error better than we could.
    let Ok(mut item) = syn::parse2::<Item>(tokens.clone()) else {
        return Ok(tokens);
    };
    match &mut item {
        Item::Fn(function) => {
            if let Some(constness) = function.sig.constness {
                let problem = "a `const fn` cannot read a clock: remove `const`, or `#[gpu_timed]`";
                return Err(Error::new(constness.span, problem));
            }
            treat(&args, function);
        }
        Item::Impl(_) | Item::Trait(_) | Item::Mod(_) => container::expand(&args, &mut item)?,
        _ => {
            return Err(Error::new(
                proc_macro2::Span::call_site(),
                "put `#[gpu_timed]` on a function with a body, an `impl` block, a trait or an \
                 inline module",
            ));
        }
    }
    Ok(item.into_token_stream())
}
