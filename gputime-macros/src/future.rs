//! Functions whose work goes on in a future.

use proc_macro2::{Ident, TokenStream};
use quote::{quote, ToTokens};
use syn::visit_mut::{self, VisitMut};
use syn::{
    parse_quote, Block, Expr, FnArg, Item, ItemFn, Pat, ReturnType, Stmt, Type, TypeParamBound,
};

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
        let attrs = &typed.attrs;
        match &mut *typed.pat {
            Pat::Ident(binding) if binding.by_ref.is_none() && binding.subpat.is_none() => {
                let (mutability, name) = (binding.mutability.take(), &binding.ident);
                rebind.extend(quote! {
                    #(#attrs)*
                    #[allow(clippy::used_underscore_binding, clippy::no_effect_underscore_binding)]
                    let #mutability #name = #name;
                });
            }
            pattern => {
                let whole = local(&format!("arg{position}"));
                // The attribute's expressions may name what the pattern binds.
                if Bindings::of(pattern).any_in(entry) {
                    let borrowing = Bindings::borrowing(pattern);
                    before_entry.extend(quote! {
                    #(#attrs)* #[allow(unused_variables)] let #borrowing = #whole;
                    });
                }
                rebind.extend(quote! {
                    #(#attrs)* let mut #whole = #whole;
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

/// Handles a body that only builds a future, such as async-trait's `Box::pin(async move { .. })`.
/// The call then starts at the first poll. Returns whether the body had that form.
pub(crate) fn wrap_lone_async_block(
    private: &TokenStream,
    entry: &TokenStream,
    function: &mut ItemFn,
) -> bool {
    let Some(returned) = Returned::by(function) else {
        return false;
    };
    let [Stmt::Expr(tail, None)] = function.block.stmts.as_mut_slice() else {
        return false;
    };
    match returned.future_in(tail) {
        Some(future @ Expr::Async(_)) => {
            *future = Expr::Verbatim(quote!(#private::Timed::new(#entry, #future)));
            true
        }
        _ => false,
    }
}

/// Where the function returns a future, lets the open `call` go on in it.
pub(crate) fn hand_over(private: &TokenStream, call: &Ident, function: &mut ItemFn) {
    let Some(returned) = Returned::by(function) else {
        return;
    };
    let mut exits = Exits { private, call, returned, hidden: false };
    let mut block = function.block.clone();
    exits.visit_block_mut(&mut block);
    exits.wrap_tail(&mut block);
    // Every exit of an `impl Future` must have the same type.
    if !(exits.hidden && returned == Returned::Opaque) {
        function.block = block;
    }
}

/// The kinds of return type in which one future can stand for another.
#[derive(Clone, Copy, PartialEq)]
enum Returned {
    /// `impl Future`, with no bound that our wrapper lacks.
    Opaque,
    /// A `Pin<Box<dyn Future>>`, by that name or an alias.
    Boxed,
    /// Any other type, which may be an alias of the boxed form.
    Unknown,
}

impl Returned {
    fn by(function: &ItemFn) -> Option<Self> {
        let ReturnType::Type(_, declared) = &function.sig.output else {
            return None;
        };
        let mut declared = &**declared;
        while let Type::Group(group) = declared {
            declared = &group.elem;
        }
        if let Type::ImplTrait(opaque) = declared {
            let names = opaque.bounds.iter().filter_map(|bound| match bound {
                TypeParamBound::Trait(bound) => Some(bound.path.segments.last()?.ident.to_string()),
                _ => None,
            });
            let names = names.filter(|name| !["Send", "Sync", "Unpin"].contains(&name.as_str()));
            return names.eq(["Future"]).then_some(Self::Opaque);
        }
        let says = |word| mentions(declared.to_token_stream(), word);
        let boxed = says("BoxFuture") || says("LocalBoxFuture") || says("dyn") && says("Future");
        Some(if boxed { Self::Boxed } else { Self::Unknown })
    }

    /// The part of a returned expression that is the future.
    fn future_in(self, returned: &mut Expr) -> Option<&mut Expr> {
        if self == Self::Opaque {
            return Some(returned);
        }
        let inner = match returned {
            Expr::Call(call) if call.args.len() == 1 && is_box_pin(&call.func) => &mut call.args[0],
            Expr::MethodCall(call) if call.method == "boxed" || call.method == "boxed_local" => {
                &mut *call.receiver
            }
            _ => return None,
        };
        (self == Self::Boxed || matches!(inner, Expr::Async(_))).then_some(inner)
    }
}

fn is_box_pin(function: &Expr) -> bool {
    let Expr::Path(function) = function else {
        return false;
    };
    let names = function.path.segments.iter().rev().map(|part| &part.ident);
    names.take(2).eq(["pin", "Box"].iter())
}

struct Exits<'a> {
    private: &'a TokenStream,
    call: &'a Ident,
    returned: Returned,
    /// A macro invocation holds a `return`.
    hidden: bool,
}

impl Exits<'_> {
    fn wrap(&self, returned: &mut Expr) {
        let Self { private, call, .. } = self;
        if let Some(future) = self.returned.future_in(returned) {
            *future = Expr::Verbatim(quote!(#private::Timed::resume(#call, #future)));
        }
    }

    fn wrap_tail(&self, block: &mut Block) {
        match block.stmts.last_mut() {
            Some(Stmt::Expr(Expr::Return(_) | Expr::Loop(_), None)) => {}
            Some(Stmt::Expr(tail, None)) => self.wrap(tail),
            _ => {}
        }
    }
}

impl VisitMut for Exits<'_> {
    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        match expr {
            Expr::Closure(_) | Expr::Async(_) => {}
            Expr::Return(exit) => exit.expr.iter_mut().for_each(|value| self.wrap(value)),
            Expr::Verbatim(tokens) => self.hidden |= mentions(tokens.clone(), "return"),
            _ => visit_mut::visit_expr_mut(self, expr),
        }
    }

    fn visit_macro_mut(&mut self, invocation: &mut syn::Macro) {
        self.hidden |= mentions(invocation.tokens.clone(), "return");
    }

    fn visit_item_mut(&mut self, _: &mut Item) {}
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
