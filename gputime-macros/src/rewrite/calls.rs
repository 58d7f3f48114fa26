//! The hooks for each of cudarc's methods.

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned, ToTokens};
use syn::spanned::Spanned;
use syn::token::Paren;
use syn::visit_mut::VisitMut;
use syn::{Attribute, Expr, ExprCall, ExprMethodCall, GenericArgument, Type};

use super::builder::Escapes;
use super::place::{form, Form};
use super::receiver::Use;
use super::Rewriter;
use crate::tokens::{local, relocated, shown_at};

/// How a copy uses a buffer; the name of the hook that takes it.
const READS: &str = "reads";
const WRITES: &str = "writes";

impl Rewriter<'_> {
    /// The hooked form of `call`, if its name and shape are those of a cudarc method.
    pub(super) fn hook(&mut self, call: &mut ExprMethodCall) -> Option<Expr> {
        if takes_closure(call) {
            return None;
        }
        let attrs = call.attrs.clone();
        let hooked = match (call.method.to_string().as_str(), call.args.len()) {
            ("synchronize" | "check_host_access", 0) | ("elapsed_ms", 1) => self.wait(call),
            ("try_clone", 0) if !holds_closure(&mut call.receiver) => self.try_clone(call),
            ("try_clone", 0) => self.unfollowed(call, "copies_unseen"),
            ("launch", 0 | 1) | ("launch_cooperative", 1) => self.unfollowed(call, "launches"),
            ("alloc_zeros", 1) => self.alloc_zeros(call),
            ("memset_zeros", 1) => self.copy(call, "Memset", &[WRITES]),
            ("clone_htod" | "memcpy_stod", 1) => self.copy(call, "H2d", &[READS]),
            ("clone_dtoh" | "memcpy_dtov", 1) => self.copy(call, "D2h", &[READS]),
            ("clone_dtod", 1) => self.copy(call, "D2d", &[READS]),
            ("memcpy_htod", 2) => self.copy(call, "H2d", &[READS, WRITES]),
            ("memcpy_dtoh", 2) => self.copy(call, "D2h", &[READS, WRITES]),
            ("memcpy_dtod", 2) => self.copy(call, "D2d", &[READS, WRITES]),
            _ => return None,
        };
        Some(enclosed(&attrs, &hooked, call.method.span()))
    }

    /// Hooks what [`handled_access`](super::waits::handled_access) found.
    pub(super) fn hook_access(&mut self, access: &mut Expr) {
        match access {
            Expr::MethodCall(call) if !takes_closure(call) => {
                let attrs = call.attrs.clone();
                *access = enclosed(&attrs, &self.wait(call), call.method.span());
            }
            _ => {}
        }
    }

    /// The hooked form of `Vec::try_from(slice)`, which is a copy to the host.
    pub(super) fn hook_conversion(&mut self, call: &mut ExprCall) -> Option<Expr> {
        let Expr::Path(function) = &*call.func else {
            return None;
        };
        let names = function.path.segments.iter().rev().map(|part| &part.ident);
        if !names.take(2).eq(["try_from", "Vec"].iter()) || call.args.len() != 1 {
            return None;
        }
        // A closure's parameter may have no type yet, and a hook would settle it as a slice.
        if self.deferred {
            return None;
        }
        let (private, at) = (self.private, function.span());
        let (ty, transfer, value) = (local("type"), local("transfer"), local("value"));
        let site = self.site(&format!("Vec::try_from({})", text(&call.paren_token, &call.args)));
        let attrs = std::mem::take(&mut call.attrs);
        let slice = &mut call.args[0];
        self.visit_expr_mut(slice);
        let begin = quote!(#ty.copies_all(&#value, &#transfer););
        let declare;
        (declare, *slice) = self.pass(slice.to_token_stream(), begin, at);
        let hooked = quote! {
            let #transfer = #private::Transfer::new(#site, #private::OpKind::D2h, 1);
            #declare
            #private::finish(#call, #ty.copied_all(&#transfer))
        };
        Some(enclosed(&attrs, &hooked, at))
    }

    /// ```text
    /// STREAM.launch_builder(F)  =>  finish(STREAM.launch_builder(ty.kernel(F, ..)), ty.builder(..))
    /// ```
    ///
    /// For cudarc the result is a stand-in for `LaunchArgs` that knows its stream and times itself.
    pub(super) fn hook_builder(&mut self, call: &mut ExprMethodCall, escapes: Escapes) -> Expr {
        let private = self.private;
        let (ty, origin, kernel) = (local("type"), local("origin"), local("kernel"));
        let arguments = text(&call.paren_token, &call.args);
        let site = self.site(arguments.trim_start_matches('&'));
        let written = self.descend(call);
        let function = &call.args[0];
        call.args[0] = Expr::Verbatim(quote!(#ty.kernel(#function, &mut #kernel)));
        let escapes = escapes == Escapes::Yes;
        let finish = |call: &ExprMethodCall| quote!(#private::finish(#call, #ty.builder(#origin, #kernel, #site, #escapes)));
        let call_with_origin = self.with_origin(call, &written, &finish);
        let hooked = quote!(let mut #kernel = #private::None; #call_with_origin);
        enclosed(&[], &hooked, call.method.span())
    }

    /// Work that, if it is cudarc's, we can count but not time.
    fn unfollowed(&mut self, call: &mut ExprMethodCall, hook: &str) -> TokenStream {
        let (ty, hook) = (local("type"), quote::format_ident!("{hook}"));
        let site = self.site(&call_text(call));
        let written = self.descend(call);
        let before = self.with_type(call, &written, quote!(#ty.#hook(#site);));
        quote!(#before #call)
    }

    fn alloc_zeros(&mut self, call: &mut ExprMethodCall) -> TokenStream {
        let private = self.private;
        let (ty, origin, transfer) = (local("type"), local("origin"), local("transfer"));
        let site = self.site(&call_text(call));
        let written = self.descend(call);
        let length = &call.args[0];
        call.args[0] = Expr::Verbatim(quote!(#ty.zeroes(#length, #origin, &#transfer)));
        let call = self.with_origin(call, &written, &|call| self.with_outcome(call, "outcome"));
        quote! {
            let #transfer = #private::Transfer::new(#site, #private::OpKind::Memset, 1);
            #call
        }
    }

    fn try_clone(&mut self, call: &mut ExprMethodCall) -> TokenStream {
        let (private, ty, transfer) = (self.private, local("type"), local("transfer"));
        let site = self.site(&call_text(call));
        let written = self.descend(call);
        let using = Use {
            gate: quote!(if_slice),
            known: &|slice| quote!(#ty.copies_all(#slice, &#transfer);),
            unknown: quote!(#ty.copies_unseen(#site);),
            finish: &|call| self.with_outcome(call, "copied_all"),
        };
        let call = self.with_value(call, &written, using);
        quote! {
            let #transfer = #private::Transfer::new(#site, #private::OpKind::D2d, 1);
            #call
        }
    }

    /// ```text
    /// STREAM.memcpy_htod(A, B)  =>  finish(STREAM.memcpy_htod(ty.reads(A, ..), ty.writes(B, ..)), ..)
    /// ```
    ///
    /// cudarc shows each buffer the stream, after it has made the stream wait for the buffer's
    /// other users. Stand-ins for the buffers start the timing at that moment.
    fn copy(&mut self, call: &mut ExprMethodCall, kind: &str, uses: &[&str]) -> TokenStream {
        if names_buffer_types(call) {
            return self.unfollowed(call, "copies");
        }
        let private = self.private;
        let (ty, transfer) = (local("type"), local("transfer"));
        let site = self.site(&call_text(call));
        let written = self.descend(call);
        let before = self.with_type(call, &written, TokenStream::new());
        let slots: Vec<_> = uses.iter().map(|name| local(name)).collect();
        for ((arg, hook), slot) in call.args.iter_mut().zip(uses).zip(&slots) {
            let hook = quote::format_ident!("{hook}");
            *arg = Expr::Verbatim(quote!(#ty.#hook(#arg, &#transfer, &mut #slot)));
        }
        let call = self.with_outcome(call, "outcome");
        let (kind, buffers) = (quote::format_ident!("{kind}"), uses.len());
        quote! {
            let #transfer = #private::Transfer::new(#site, #private::OpKind::#kind, #buffers);
            #(let mut #slots = #private::None;)*
            #before
            #call
        }
    }

    /// Makes the call with its receiver's stream in `origin`, if that is within reach.
    fn with_origin(
        &self,
        call: &mut ExprMethodCall,
        written: &Expr,
        finish: &dyn Fn(&ExprMethodCall) -> TokenStream,
    ) -> TokenStream {
        let (private, ty, origin) = (self.private, local("type"), local("origin"));
        let known = &|stream| quote!(#ty.origin(#stream, &mut #origin););
        let using =
            Use { gate: quote!(if_stream), known, unknown: quote!(let _ = &mut #origin;), finish };
        let call = self.with_value(call, written, using);
        quote!(let mut #origin = #private::None; #call)
    }

    /// Runs `hook` on the result of a copy or a fill.
    fn with_outcome(&self, call: &ExprMethodCall, hook: &str) -> TokenStream {
        let (private, ty, transfer) = (self.private, local("type"), local("transfer"));
        let (span, hook) = (shown_at(call.method.span()), quote::format_ident!("{hook}"));
        let finish = relocated(quote!(#private::finish), span);
        quote_spanned!(span=> #finish(#call, #ty.#hook(&#transfer)))
    }

    fn site(&mut self, text: &str) -> TokenStream {
        let private = self.private;
        self.needs_outside |= self.deferred;
        if self.deferred {
            quote!(#private::OpSite::deferred(#text, __gputime_outside))
        } else {
            quote!(#private::OpSite::new(#text))
        }
    }
}

fn enclosed(attrs: &[Attribute], hooked: &TokenStream, at: Span) -> Expr {
    Expr::Verbatim(quote_spanned!(shown_at(at)=> #(#attrs)* ({ #hooked })))
}

/// cudarc takes no closure, and passing one through a hook would hide its expected type.
fn takes_closure(call: &ExprMethodCall) -> bool {
    call.args.iter().any(|arg| matches!(arg, Expr::Closure(_)))
}

/// Whether a place holds a closure, whose type would differ between two copies of it.
fn holds_closure(receiver: &mut Expr) -> bool {
    struct Finder(bool);
    impl VisitMut for Finder {
        fn visit_expr_closure_mut(&mut self, _: &mut syn::ExprClosure) {
            self.0 = true;
        }
    }
    let mut finder = Finder(false);
    finder.visit_expr_mut(receiver);
    finder.0 && form(receiver) == Form::Place
}

/// Whether a turbofish fixes the buffers' types, so that no stand-in would fit.
fn names_buffer_types(call: &ExprMethodCall) -> bool {
    let mut buffers = call.turbofish.iter().flat_map(|list| &list.args).skip(1);
    buffers.any(|arg| !matches!(arg, GenericArgument::Type(Type::Infer(_))))
}

fn call_text(call: &ExprMethodCall) -> String {
    format!("{}({})", call.method, text(&call.paren_token, &call.args))
}

/// The arguments of a call, as they were written.
fn text(parentheses: &Paren, arguments: &impl ToTokens) -> String {
    let source = parentheses.span.join().source_text();
    let text = source
        .as_deref()
        .and_then(|text| text.strip_prefix('(')?.strip_suffix(')'))
        .map_or_else(|| arguments.to_token_stream().to_string(), str::to_owned);
    let words: Vec<_> = text.split_whitespace().collect();
    words.join(" ").trim_end_matches(',').to_owned()
}
