//! Learns a receiver's type, and at need its value, without changing how the call uses it.
//!
//! A receiver is evaluated once: its `Index`, its `Deref` and its calls are the user's code.

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned, ToTokens};
use syn::visit_mut::VisitMut;
use syn::{Expr, ExprMethodCall, Lifetime};

use super::place::{form, may_jump, Form};
use super::Rewriter;
use crate::tokens::{local, shown_at};

/// What a hook does with the value of a receiver.
pub(super) struct Use<'a> {
    /// The hook that tells whether the receiver is of the type that we want.
    pub(super) gate: TokenStream,
    /// A statement, given an expression that borrows the receiver.
    pub(super) known: &'a dyn Fn(TokenStream) -> TokenStream,
    /// The statement for a receiver that is out of reach.
    pub(super) unknown: TokenStream,
    /// Puts the hook for the result round the call.
    pub(super) finish: &'a dyn Fn(&ExprMethodCall) -> TokenStream,
}

impl Rewriter<'_> {
    /// Rewrites what is nested in `call`, and returns its receiver as it was written.
    pub(super) fn descend(&mut self, call: &mut ExprMethodCall) -> Expr {
        call.attrs.clear();
        let written = (*call.receiver).clone();
        self.visit_expr_mut(&mut call.receiver);
        call.args.iter_mut().for_each(|arg| self.visit_expr_mut(arg));
        written
    }

    /// Returns the statements to go before `call`, so that `then` runs with the receiver's type.
    ///
    /// ```text
    /// value:  match pass(ty, VALUE) { r => { THEN; r } }.method()
    /// place:  if false { is(ty, &PLACE); never() }  THEN;  PLACE.method()
    /// ```
    ///
    /// The dead branch evaluates nothing, and since it diverges it moves nothing either.
    pub(super) fn with_type(
        &self,
        call: &mut ExprMethodCall,
        written: &Expr,
        then: TokenStream,
    ) -> TokenStream {
        if form(written) == Form::Value {
            return self.pass_receiver(call, None, then);
        }
        let (private, ty, borrowed) = (self.private, local("type"), self.borrowed(written));
        quote! {
            use #private::Borrow as _;
            let #ty = #private::Receiver::new();
            if false {
                #private::Receiver::is(#ty, #borrowed);
                #private::never();
            }
            #then
        }
    }

    /// Returns statements, and then the call, so that the hook sees the receiver's value.
    pub(super) fn with_value(
        &self,
        call: &mut ExprMethodCall,
        written: &Expr,
        Use { gate, known, unknown, finish }: Use,
    ) -> TokenStream {
        let (ty, value) = (local("type"), local("value"));
        let gate = quote!(#ty.#gate());
        let before = match form(written) {
            Form::Value => self.pass_receiver(call, None, known(quote!(&#value))),
            Form::Variable => {
                let known = known(self.borrowed(written));
                self.with_type(call, written, quote!(if #gate.is_open() { #known }))
            }
            Form::Place
                if !may_jump(quote!(#written)) && !may_jump(call.args.to_token_stream()) =>
            {
                let before = self.with_type(call, written, TokenStream::new());
                let either = self.either(call, &gate, &known(quote!(#value)), finish);
                return quote!(#before #either);
            }
            Form::Place if call.method == "launch_builder" && may_jump(quote!(#written)) => {
                self.pass_receiver(call, Some(quote!(&)), known(quote!(&#value)))
            }
            Form::Place => self.with_type(call, written, unknown),
        };
        let call = finish(call);
        quote!(#before #call)
    }

    /// Makes the call twice, of which the receiver's type picks one: cudarc's methods can take a
    /// borrowed receiver, but another type's may need to move the place or change it.
    ///
    /// ```text
    /// 'call: { second(
    ///     'ours: { if !open { break 'ours }  pass();  break 'call match &PLACE { r => { KNOWN; r } }.method() },
    ///     PLACE.method()
    /// ) }
    /// ```
    ///
    /// The branches of an `if` would drop the call's temporaries early. For another type `pass`
    /// returns `!`, which keeps the borrow checker from the first call.
    fn either(
        &self,
        call: &ExprMethodCall,
        gate: &TokenStream,
        known: &TokenStream,
        finish: &dyn Fn(&ExprMethodCall) -> TokenStream,
    ) -> TokenStream {
        let (private, value) = (self.private, local("value"));
        let [whole, ours] = ["'__gputime_call", "'__gputime_ours"]
            .map(|name| Lifetime::new(name, Span::mixed_site()));
        let (mut on_borrow, borrowed) = (call.clone(), self.borrowed(&call.receiver));
        let span = shown_at(call.method.span());
        *on_borrow.receiver = Expr::Verbatim(quote_spanned! {span=>
            (match #borrowed { #value => { #known #value } })
        });
        let (on_borrow, on_place) = (finish(&on_borrow), finish(call));
        quote_spanned! {span=>
            #whole: {
                #private::second(
                    #ours: {
                        if !#gate.is_open() {
                            break #ours;
                        }
                        #gate.pass();
                        #[allow(unreachable_code)]
                        let () = ();
                        break #whole #on_borrow
                    },
                    #on_place,
                )
            }
        }
    }

    fn pass_receiver(
        &self,
        call: &mut ExprMethodCall,
        borrow: Option<TokenStream>,
        then: TokenStream,
    ) -> TokenStream {
        let mut receiver = &*call.receiver;
        // A receiver needs the parentheses that an argument would be warned about.
        while let Expr::Paren(inner) = receiver {
            receiver = &inner.expr;
        }
        let (declare, passed) = self.pass(quote!(#borrow #receiver), then, call.method.span());
        *call.receiver = passed;
        declare
    }

    /// Lets a value pass through our hands. Returns a statement to go first, and the new expression.
    pub(super) fn pass(
        &self,
        expr: TokenStream,
        then: TokenStream,
        at: Span,
    ) -> (TokenStream, Expr) {
        let (private, ty, value) = (self.private, local("type"), local("value"));
        let passed = quote_spanned! {shown_at(at)=>
            (match #private::Receiver::pass(#ty, #expr) {
                #value => { #then #value }
            })
        };
        (quote!(let #ty = #private::Receiver::new();), Expr::Verbatim(passed))
    }

    /// A method call borrows through a `&T` as the user's call does, so a closure captures the
    /// same place. For a `&mut T` that takes an explicit `*`.
    fn borrowed(&self, place: &Expr) -> TokenStream {
        let is_mutable_reference = self.deferred
            && matches!(place, Expr::Path(path)
            if self.mutable_references.iter().any(|name| path.path.is_ident(name)));
        let mut borrowed: ExprMethodCall = syn::parse_quote!(place.__gputime_borrow());
        *borrowed.receiver =
            if is_mutable_reference { syn::parse_quote!((*#place)) } else { place.clone() };
        borrowed.into_token_stream()
    }
}
