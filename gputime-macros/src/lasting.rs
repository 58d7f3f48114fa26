//! Shows that what `stream =` borrows lasts as long as the call, without borrowing it for as long.
//!
//! The body may move or drop whatever it owns, so the compiler cannot be asked to hold the borrow.
//! But a `Copy` value that is read out of the parameters could be held without the body noticing,
//! and so could any `Copy` value that is computed from such values alone. Whatever they borrow is
//! therefore alive. Only the compiler knows types, so the proof is an expression of type `bool`.

use proc_macro2::{Ident, TokenStream};
use quote::quote;
use syn::{
    Expr, FnArg, GenericParam, Lifetime, Pat, ReceiverKind, Signature, Type, UnOp, WherePredicate,
};

use crate::tokens::{local, ungrouped};

/// The parameters whose borrows outlive a call.
pub(crate) struct Lasting(Vec<Ident>);

/// What [`Lasting::prove`] makes of an expression.
pub(crate) struct Proof {
    /// Statements to go before the other two.
    pub(crate) setup: TokenStream,
    /// The expression to evaluate, which means the same.
    pub(crate) expr: Expr,
    /// Whether it lasts. This must come after `expr`.
    pub(crate) holds: TokenStream,
}

impl Lasting {
    /// For a call that ends with the function's body, be it `async` or not.
    pub(crate) fn through_body(signature: &Signature) -> Self {
        Self(signature.inputs.iter().filter_map(name).collect())
    }

    /// For a call that goes on in a returned future, whose type has the lifetime `bound`, if any.
    pub(crate) fn through_future(signature: &Signature, bound: Option<&Lifetime>) -> Self {
        let outlives = |input: &&FnArg| match (bound, borrowed_for(input)) {
            (Some(bound), Some(_)) if bound.ident == "_" => match signature.receiver() {
                Some(_) => matches!(input, FnArg::Receiver(_)),
                None => true,
            },
            (Some(bound), Some(Some(own))) => own == bound || declares(signature, own, bound),
            _ => false,
        };
        Self(signature.inputs.iter().filter(outlives).filter_map(name).collect())
    }

    pub(crate) fn prove(&self, private: &TokenStream, written: &Expr) -> Proof {
        let mut prover =
            Prover { private, parameters: &self.0, setup: TokenStream::new(), types: 0 };
        let mut expr = written.clone();
        match prover.lasts(&mut expr) {
            Some(holds) => Proof { setup: prover.setup, expr, holds },
            None => Proof { setup: quote!(), expr: written.clone(), holds: quote!(false) },
        }
    }
}

/// What a pattern binds may borrow the parameter itself, so only plain names count.
fn name(input: &FnArg) -> Option<Ident> {
    match input {
        FnArg::Receiver(receiver) => Some(Ident::new("self", receiver.self_token.span)),
        FnArg::Typed(typed) => match &*typed.pat {
            Pat::Ident(binding) if binding.by_ref.is_none() => Some(binding.ident.clone()),
            _ => None,
        },
    }
}

/// If the parameter is a reference, the lifetime that it names, if any.
fn borrowed_for(input: &FnArg) -> Option<Option<&Lifetime>> {
    match input {
        FnArg::Receiver(receiver) => match &receiver.kind {
            ReceiverKind::Reference(_, lifetime, _) => Some(lifetime.as_ref()),
            _ => None,
        },
        FnArg::Typed(typed) => match ungrouped(&typed.ty) {
            Type::Reference(reference) => Some(reference.lifetime.as_ref()),
            _ => None,
        },
    }
}

/// Whether the signature says `longer: shorter`.
fn declares(signature: &Signature, longer: &Lifetime, shorter: &Lifetime) -> bool {
    let generics = &signature.generics;
    let inline = generics.params.iter().filter_map(|parameter| match parameter {
        GenericParam::Lifetime(declared) => Some((&declared.lifetime, &declared.bounds)),
        _ => None,
    });
    let predicates = generics.where_clause.iter().flat_map(|clause| &clause.predicates);
    let in_clause = predicates.filter_map(|predicate| match predicate {
        WherePredicate::Lifetime(declared) => Some((&declared.lifetime, &declared.bounds)),
        _ => None,
    });
    let mut all = inline.chain(in_clause);
    all.any(|(lifetime, bounds)| lifetime == longer && bounds.iter().any(|bound| bound == shorter))
}

struct Prover<'a> {
    private: &'a TokenStream,
    parameters: &'a [Ident],
    setup: TokenStream,
    types: usize,
}

impl Prover<'_> {
    /// The condition under which `expr` lasts, or `None` for a form that we cannot reason about.
    fn lasts(&mut self, expr: &mut Expr) -> Option<TokenStream> {
        let whole = self.is_parameter_place(expr).then(|| self.place_is_copy(expr));
        let or_whole = |base: TokenStream| match &whole {
            Some(whole) => quote!((#base || #whole)),
            None => base,
        };
        match expr {
            Expr::Lit(_) => Some(quote!(true)),
            Expr::Path(_) => whole,
            Expr::Paren(inner) => self.lasts(&mut inner.expr),
            Expr::Group(inner) => self.lasts(&mut inner.expr),
            Expr::Reference(borrow) if borrow.mutability.is_none() => self.lasts(&mut borrow.expr),
            Expr::Array(list) => self.all(&mut list.elems),
            Expr::Field(field) => self.lasts(&mut field.base).map(or_whole),
            Expr::Unary(unary) if matches!(unary.op, UnOp::Deref(_)) => {
                self.lasts(&mut unary.expr).map(or_whole)
            }
            Expr::Index(element) => {
                let list = or_whole(self.lasts(&mut element.expr)?);
                let index = self.lasts(&mut element.index)?;
                Some(quote!((#list && #index)))
            }
            Expr::Call(call) if matches!(*call.func, Expr::Path(_)) => {
                let inputs = self.all(&mut call.args)?;
                Some(self.result_is_copy(inputs, expr))
            }
            Expr::MethodCall(call) => {
                let inputs =
                    self.all(std::iter::once(&mut *call.receiver).chain(&mut call.args))?;
                Some(self.result_is_copy(inputs, expr))
            }
            _ => None,
        }
    }

    fn all<'e>(&mut self, exprs: impl IntoIterator<Item = &'e mut Expr>) -> Option<TokenStream> {
        let each: Vec<_> = exprs.into_iter().map(|expr| self.lasts(expr)).collect::<Option<_>>()?;
        Some(quote!((#(#each &&)* true)))
    }

    fn is_parameter_place(&self, expr: &Expr) -> bool {
        match expr {
            Expr::Path(path) => self.parameters.iter().any(|name| path.path.is_ident(name)),
            Expr::Paren(inner) => self.is_parameter_place(&inner.expr),
            Expr::Group(inner) => self.is_parameter_place(&inner.expr),
            Expr::Field(field) => self.is_parameter_place(&field.base),
            Expr::Index(element) => {
                self.is_parameter_place(&element.expr)
                    && (matches!(*element.index, Expr::Lit(_))
                        || self.is_parameter_place(&element.index))
            }
            Expr::Unary(unary) => {
                matches!(unary.op, UnOp::Deref(_)) && self.is_parameter_place(&unary.expr)
            }
            _ => false,
        }
    }

    /// The dead branch evaluates nothing, and since it diverges it moves nothing either.
    fn place_is_copy(&mut self, place: &Expr) -> TokenStream {
        let (private, ty) = (self.private, self.new_type());
        self.setup.extend(quote! {
            if false {
                #private::Receiver::is(#ty, &#place);
                #private::never();
            }
        });
        quote!(#ty.is_copy())
    }

    /// A result that is not `Copy` may be a guard, without which the stream could go.
    fn result_is_copy(&mut self, inputs: TokenStream, call: &mut Expr) -> TokenStream {
        let (private, ty) = (self.private, self.new_type());
        *call = Expr::Verbatim(quote!(#private::Receiver::pass(#ty, #call)));
        quote!((#inputs && #ty.is_copy()))
    }

    fn new_type(&mut self) -> Ident {
        self.types += 1;
        let (private, ty) = (self.private, local(&format!("type{}", self.types)));
        self.setup.extend(quote!(let #ty = #private::Receiver::new();));
        ty
    }
}
