//! Learns a receiver's type, and at need its value, without changing how the call uses it.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::visit_mut::VisitMut;
use syn::{BinOp, Expr, ExprMethodCall, UnOp};

use super::Rewriter;
use crate::tokens::{local, shown_at};

/// What a hook does once the receiver is known.
pub(super) enum Then {
    /// A statement that needs only the type.
    Run(TokenStream),
    /// Stores the receiver's stream in `origin`, unless that means evaluating it twice.
    NoteStream,
    /// As `NoteStream`, but borrows a receiver that cannot be evaluated twice.
    TakeStream,
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    /// A temporary, which may pass through our hands.
    Value,
    /// A place, which must not be moved, and may be named twice.
    Place,
    /// A place that takes side effects to reach, such as `streams[next()]`.
    Effectful,
}

impl Rewriter<'_> {
    /// Rewrites the receiver of `call`, and returns the statements to go before the call.
    ///
    /// ```text
    /// value:  match pass(ty, VALUE) { r => { THEN; r } }.method()
    /// place:  if false { is(ty, &PLACE); never() }  THEN;  PLACE.method()
    /// ```
    ///
    /// The dead branch evaluates nothing, and since it diverges it moves nothing either.
    pub(super) fn inspect(&mut self, call: &mut ExprMethodCall, then: Then) -> TokenStream {
        let private = self.private;
        let (ty, origin, value) = (local("type"), local("origin"), local("value"));
        let written = call.receiver.clone();
        self.visit_expr_mut(&mut call.receiver);
        let mut receiver = &*call.receiver;
        // A receiver needs the parentheses that an argument would be warned about.
        while let Expr::Paren(inner) = receiver {
            receiver = &inner.expr;
        }
        let declare = quote!(let #ty = #private::Receiver::new(););

        let form = form(&written);
        let borrow = form == Form::Effectful && matches!(then, Then::TakeStream);
        if form == Form::Value || borrow {
            let borrow = borrow.then(|| quote!(&));
            let then = match then {
                Then::Run(statement) => statement,
                _ => quote!(#origin = #ty.origin(&#value);),
            };
            *call.receiver = Expr::Verbatim(quote_spanned! {shown_at(call.method.span())=>
                (match #private::Receiver::pass(#ty, #borrow #receiver) {
                    #value => { #then #value }
                })
            });
            return declare;
        }

        // A method call borrows through a `&T` as the user's call does, so a closure captures
        // the same place. For a `&mut T` that takes an explicit `*`.
        let is_mutable_reference = self.deferred
            && matches!(&*written, Expr::Path(path)
            if self.mutable_references.iter().any(|name| path.path.is_ident(name)));
        let mut borrowed: ExprMethodCall = syn::parse_quote!(place.__gputime_borrow());
        borrowed.receiver =
            if is_mutable_reference { syn::parse_quote!((*#written)) } else { written };
        let then = match then {
            Then::Run(statement) => statement,
            _ if form == Form::Effectful => quote!(#origin = #private::None;),
            _ => quote! {
                #origin = if #ty.is_stream() { #ty.origin(#borrowed) } else { #private::None };
            },
        };
        quote! {
            use #private::Borrow as _;
            #declare
            if false {
                #private::Receiver::is(#ty, #borrowed);
                #private::never();
            }
            #then
        }
    }
}

fn form(receiver: &Expr) -> Form {
    match receiver {
        Expr::Paren(inner) => form(&inner.expr),
        Expr::Group(inner) => form(&inner.expr),
        Expr::Path(_) | Expr::Field(_) | Expr::Index(_) | Expr::Macro(_) => place(receiver),
        Expr::Unary(unary) if matches!(unary.op, UnOp::Deref(_)) => place(receiver),
        _ => Form::Value,
    }
}

fn place(receiver: &Expr) -> Form {
    if is_pure(receiver) {
        Form::Place
    } else {
        Form::Effectful
    }
}

fn is_pure(expr: &Expr) -> bool {
    match expr {
        Expr::Path(_) | Expr::Lit(_) => true,
        Expr::Paren(inner) => is_pure(&inner.expr),
        Expr::Group(inner) => is_pure(&inner.expr),
        Expr::Field(field) => is_pure(&field.base),
        Expr::Cast(cast) => is_pure(&cast.expr),
        Expr::Reference(reference) => is_pure(&reference.expr),
        Expr::Unary(unary) => matches!(unary.op, UnOp::Deref(_)) && is_pure(&unary.expr),
        Expr::Index(index) => is_pure(&index.expr) && is_pure(&index.index),
        Expr::Binary(binary) => {
            use BinOp::{Add, BitAnd, Div, Mul, Rem, Sub};
            matches!(binary.op, Add(_) | Sub(_) | Mul(_) | Div(_) | Rem(_) | BitAnd(_))
                && is_pure(&binary.left)
                && is_pure(&binary.right)
        }
        _ => false,
    }
}
