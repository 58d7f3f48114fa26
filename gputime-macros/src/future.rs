//! A function that is not `async`, but returns a future in which its call goes on.

use proc_macro2::{Ident, TokenStream};
use quote::{quote, ToTokens};
use syn::visit_mut::{self, VisitMut};
use syn::{
    Block, Expr, GenericArgument, Item, ItemFn, Lifetime, Macro, PathArguments, PathSegment,
    ReturnType, Signature, Stmt, Type, TypeParamBound,
};

use crate::tokens::{mentions, ungrouped};

/// Whether the signature shows that the function returns a future.
pub(crate) fn is_returned_by(function: &ItemFn) -> bool {
    matches!(Returned::by(function), Some(Returned::Opaque | Returned::Boxed))
}

/// The lifetime that the returned future cannot outlive, if its type spells out just one. An alias
/// need not use the lifetime that it is given.
pub(crate) fn bound(signature: &Signature) -> Option<&Lifetime> {
    let ReturnType::Type(_, declared) = &signature.output else {
        return None;
    };
    let bounds = match (ungrouped(declared), pinned_in_box(declared)) {
        (Type::ImplTrait(opaque), _) => &opaque.bounds,
        (_, Some(Type::TraitObject(object))) => &object.bounds,
        _ => return None,
    };
    let mut lifetimes = bounds.iter().filter_map(|bound| match bound {
        TypeParamBound::Lifetime(lifetime) => Some(lifetime),
        _ => None,
    });
    lifetimes.next().filter(|_| lifetimes.next().is_none())
}

/// Handles a body that only builds a future, such as async-trait's `Box::pin(async move { .. })`.
/// The call then starts at the first poll. Returns whether the body had that form.
pub(crate) fn wrap_lone_async_block(
    private: &TokenStream,
    entry: impl FnOnce() -> TokenStream,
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
            let entry = entry();
            *future = Expr::Verbatim(quote!(#private::Timed::new(#entry, #future)));
            true
        }
        _ => false,
    }
}

/// Where the function returns a future, lets the open `call` go on in it. Returns whether it may.
pub(crate) fn hand_over(private: &TokenStream, call: &Ident, function: &mut ItemFn) -> bool {
    let Some(returned) = Returned::by(function) else {
        return false;
    };
    let mut exits = Exits { private, call, returned, hidden: false, wrapped: false };
    let mut block = function.block.clone();
    exits.visit_block_mut(&mut block);
    exits.wrap_tail(&mut block);
    // Every exit of an `impl Future` must have the same type.
    let goes_on = exits.wrapped && !(exits.hidden && returned == Returned::Opaque);
    if goes_on {
        function.block = block;
    }
    goes_on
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
        if let Type::ImplTrait(opaque) = ungrouped(declared) {
            return is_only_future(&opaque.bounds).then_some(Self::Opaque);
        }
        let is_alias = last_segment(declared)
            .is_some_and(|last| last.ident == "BoxFuture" || last.ident == "LocalBoxFuture");
        let pointee = pinned_in_box(declared);
        let is_spelled_out =
            matches!(pointee, Some(Type::TraitObject(object)) if is_only_future(&object.bounds));
        Some(if is_alias || is_spelled_out { Self::Boxed } else { Self::Unknown })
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

fn is_only_future<'a>(bounds: impl IntoIterator<Item = &'a TypeParamBound>) -> bool {
    let names = bounds.into_iter().filter_map(|bound| match bound {
        TypeParamBound::Trait(bound) => Some(bound.path.segments.last()?.ident.to_string()),
        _ => None,
    });
    names.filter(|name| !["Send", "Sync", "Unpin"].contains(&name.as_str())).eq(["Future"])
}

fn last_segment(ty: &Type) -> Option<&PathSegment> {
    match ungrouped(ty) {
        Type::Path(named) => named.path.segments.last(),
        _ => None,
    }
}

/// The `T` of `Pin<Box<T>>`.
fn pinned_in_box(ty: &Type) -> Option<&Type> {
    argument_of("Box", argument_of("Pin", ty)?)
}

/// The `T` of `name<T>`.
fn argument_of<'a>(name: &str, ty: &'a Type) -> Option<&'a Type> {
    let last = last_segment(ty).filter(|last| last.ident == name)?;
    let PathArguments::AngleBracketed(list) = &last.arguments else {
        return None;
    };
    match list.args.first()? {
        GenericArgument::Type(argument) => Some(ungrouped(argument)),
        _ => None,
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
    /// Some exit hands the call over.
    wrapped: bool,
}

impl Exits<'_> {
    fn wrap(&mut self, returned: &mut Expr) {
        // Each branch boxes a future of its own type, whereas an `impl Future` is wrapped whole.
        let by_branch = self.returned != Returned::Opaque;
        match returned {
            _ if diverges(returned) => {}
            Expr::Block(inner) if by_branch => self.wrap_tail(&mut inner.block),
            Expr::Match(choice) if by_branch => {
                choice.arms.iter_mut().for_each(|arm| self.wrap(&mut arm.body));
            }
            Expr::If(branch) if by_branch => {
                self.wrap_tail(&mut branch.then_branch);
                branch.else_branch.iter_mut().for_each(|(_, otherwise)| self.wrap(otherwise));
            }
            _ => {
                let Self { private, call, .. } = self;
                if let Some(future) = self.returned.future_in(returned) {
                    *future = Expr::Verbatim(quote!(#private::resume(#future, #call)));
                    self.wrapped = true;
                }
            }
        }
    }

    fn wrap_tail(&mut self, block: &mut Block) {
        let Some(last) = block.stmts.last_mut() else {
            return;
        };
        if matches!(last, Stmt::Macro(braced) if braced.semi_token.is_none()) {
            *last = Stmt::Expr(syn::parse_quote!(#last), None);
        }
        if let Stmt::Expr(tail, None) = last {
            self.wrap(tail);
        }
    }
}

impl VisitMut for Exits<'_> {
    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        match expr {
            Expr::Closure(_) | Expr::Async(_) => {}
            Expr::Return(exit) => {
                if let Some(value) = &mut exit.expr {
                    self.visit_expr_mut(value);
                    self.wrap(value);
                }
            }
            Expr::Verbatim(tokens) => self.hidden |= mentions(tokens.clone(), "return"),
            _ => visit_mut::visit_expr_mut(self, expr),
        }
    }

    fn visit_macro_mut(&mut self, invocation: &mut Macro) {
        self.hidden |= mentions(invocation.tokens.clone(), "return");
    }

    fn visit_item_mut(&mut self, _: &mut Item) {}
}

/// Whether it is plain that `expr` has no value. Wrapping it would add unreachable code.
fn diverges(expr: &Expr) -> bool {
    match expr {
        Expr::Return(_) => true,
        Expr::Loop(repeat) => !mentions(repeat.body.to_token_stream(), "break"),
        Expr::Macro(invocation) => panics(&invocation.mac),
        Expr::Block(inner) => inner.label.is_none() && block_diverges(&inner.block),
        Expr::Match(choice) => choice.arms.iter().all(|arm| diverges(&arm.body)),
        Expr::If(branch) => {
            block_diverges(&branch.then_branch)
                && branch.else_branch.as_ref().is_some_and(|(_, otherwise)| diverges(otherwise))
        }
        _ => false,
    }
}

fn block_diverges(block: &Block) -> bool {
    match block.stmts.last() {
        Some(Stmt::Expr(last, _)) => diverges(last),
        Some(Stmt::Macro(last)) => panics(&last.mac),
        _ => false,
    }
}

fn panics(invocation: &Macro) -> bool {
    let names = ["panic", "todo", "unimplemented", "unreachable"];
    names.iter().any(|name| invocation.path.is_ident(name))
}
