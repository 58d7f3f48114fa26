//! An `async fn`, whose call is active only while it is polled.

use proc_macro2::TokenStream;
use quote::quote;
use syn::visit_mut::{self, VisitMut};
use syn::{parse_quote, Expr, FnArg, ItemFn, Pat, ReturnType, Stmt, Type};

use crate::bindings::Bindings;
use crate::tokens::{local, mentions};

/// ```text
/// async fn f(a: A, (b, _): B) -> R { BODY }
///     =>
/// async fn f(a: A, arg1: B) -> R {
///     Timed::new(ENTRY, async move { let a = a; let mut arg1 = arg1; let (b, _) = arg1; BODY }).await
/// }
/// ```
///
/// Binding every parameter again, as the compiler does for an `async fn`, keeps their drop order.
pub(crate) fn wrap_body(private: &TokenStream, entry: &TokenStream, function: &mut ItemFn) {
    let (entry_var, output) = (local("entry"), local("output"));
    let mut before_entry = TokenStream::new();
    let mut rebind = TokenStream::new();
    for (position, input) in function.sig.inputs.iter_mut().enumerate() {
        let typed = match input {
            FnArg::Receiver(receiver) => {
                let this = receiver.self_token;
                rebind.extend(quote!(let _ = &#this;));
                continue;
            }
            FnArg::Typed(typed) => typed,
        };
        // Lint levels go with the user's bindings, or an `#[expect]` would be unfulfilled here.
        let attrs = typed.attrs.clone();
        typed.attrs.retain(|attr| attr.path().is_ident("cfg"));
        let (conditions, plain) = (&typed.attrs, is_plain_name(&typed.pat));
        match &mut *typed.pat {
            Pat::Ident(binding) if plain => {
                let (mutability, name) = (binding.mutability.take(), &binding.ident);
                rebind.extend(quote! {
                    #(#attrs)*
                    #[allow(clippy::used_underscore_binding, clippy::no_effect_underscore_binding)]
                    let #mutability #name = #name;
                });
                // The attribute's use of it is outside the block.
                if mentions(entry.clone(), &name.to_string()) {
                    rebind.extend(quote!(#(#conditions)* let _ = &#name;));
                }
            }
            pattern => {
                let whole = local(&format!("arg{position}"));
                // The attribute's expressions may name what the pattern binds.
                if Bindings::of(pattern).any_in(entry) {
                    let borrowing = Bindings::borrowing(pattern);
                    before_entry.extend(quote! {
                        #(#conditions)* #[allow(unused_variables)] let #borrowing = #whole;
                    });
                }
                rebind.extend(quote! {
                    #(#conditions)* let mut #whole = #whole;
                    #(#attrs)* let #pattern = #whole;
                });
                *pattern = parse_quote!(#whole);
            }
        }
    }

    // An async block has no declared type, so `?` and coercions in the body need a hint.
    let mut declared = match &function.sig.output {
        ReturnType::Default => parse_quote!(()),
        ReturnType::Type(_, declared) => (**declared).clone(),
    };
    EraseUnnameable.visit_type_mut(&mut declared);
    let body = &function.block;
    let wrapped = quote! {
        let #entry_var = { #before_entry #entry };
        #private::Timed::new(#entry_var, async move {
            #rebind
            if let #private::Some(#output) = #private::None::<#declared> {
                return #output;
            }
            let #output: #declared = #body;
            #[allow(unreachable_code)]
            #output
        })
        .await
    };
    function.block.stmts = vec![Stmt::Expr(Expr::Verbatim(wrapped), None)];
}

/// Whether [`wrap_body`] must give a parameter a name of its own.
pub(crate) fn renames_parameters(function: &ItemFn) -> bool {
    let mut inputs = function.sig.inputs.iter();
    inputs.any(|input| matches!(input, FnArg::Typed(typed) if !is_plain_name(&typed.pat)))
}

fn is_plain_name(pattern: &Pat) -> bool {
    matches!(pattern, Pat::Ident(name) if name.by_ref.is_none() && name.subpat.is_none())
}

/// Replaces `impl Trait` and `!`, which a `let` cannot name, by `_`.
struct EraseUnnameable;

impl VisitMut for EraseUnnameable {
    fn visit_type_mut(&mut self, declared: &mut Type) {
        match declared {
            Type::ImplTrait(_) | Type::Never(_) => *declared = parse_quote!(_),
            _ => visit_mut::visit_type_mut(self, declared),
        }
    }
}
