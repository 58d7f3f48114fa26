//! The hooks for each of cudarc's methods.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned, ToTokens};
use syn::visit_mut::VisitMut;
use syn::{Expr, ExprMethodCall, GenericArgument, Type};

use super::builder::Escapes;
use super::receiver::Then;
use super::Rewriter;
use crate::tokens::{local, relocated, shown_at};

/// How a copy uses a buffer; the name of the hook that takes it.
const READS: &str = "reads";
const WRITES: &str = "writes";

impl Rewriter<'_> {
    /// The hooked form of `call`, if its name and shape are those of a cudarc method.
    pub(super) fn hook(&mut self, call: &mut ExprMethodCall) -> Option<Expr> {
        // cudarc takes no closure, and passing one through a hook would hide its expected type.
        if call.args.iter().any(|arg| matches!(arg, Expr::Closure(_))) {
            return None;
        }
        let attrs = call.attrs.clone();
        let hooked = match (call.method.to_string().as_str(), call.args.len()) {
            ("synchronize", 0) => self.wait(call),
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
        let span = shown_at(call.method.span());
        Some(Expr::Verbatim(quote_spanned!(span=> #(#attrs)* ({ #hooked }))))
    }

    /// ```text
    /// STREAM.launch_builder(F)  =>  finish(STREAM.launch_builder(ty.kernel(F, ..)), ty.builder(..))
    /// ```
    ///
    /// For cudarc the result is a stand-in for `LaunchArgs` that knows its stream and times itself.
    pub(super) fn hook_builder(&mut self, call: &mut ExprMethodCall, escapes: Escapes) -> Expr {
        let private = self.private;
        let (ty, origin, kernel) = (local("type"), local("origin"), local("kernel"));
        let arguments = arguments_text(call);
        let site = self.site(arguments.trim_start_matches('&'));
        let before = self.prepare(call, Then::TakeStream);
        let function = &call.args[0];
        call.args[0] = Expr::Verbatim(quote!(#ty.kernel(#function, &mut #kernel)));
        let escapes = escapes == Escapes::Yes;
        Expr::Verbatim(quote_spanned!(shown_at(call.method.span())=> ({
            let #origin;
            let mut #kernel = #private::None;
            #before
            #private::finish(#call, #ty.builder(#origin, #kernel, #site, #escapes))
        })))
    }

    fn wait(&mut self, call: &mut ExprMethodCall) -> TokenStream {
        let (ty, wait) = (local("type"), local("wait"));
        let before = self.prepare(call, Then::Run(quote!(#wait = #ty.waits();)));
        quote!(let #wait; #before #call)
    }

    /// Work that, if it is cudarc's, we can count but not time.
    fn unfollowed(&mut self, call: &mut ExprMethodCall, hook: &str) -> TokenStream {
        let (ty, hook) = (local("type"), quote::format_ident!("{hook}"));
        let site = self.site(&call_text(call));
        let before = self.prepare(call, Then::Run(quote!(#ty.#hook(#site);)));
        quote!(#before #call)
    }

    fn alloc_zeros(&mut self, call: &mut ExprMethodCall) -> TokenStream {
        let private = self.private;
        let (ty, origin, transfer) = (local("type"), local("origin"), local("transfer"));
        let site = self.site(&call_text(call));
        let before = self.prepare(call, Then::NoteStream);
        let length = &call.args[0];
        call.args[0] = Expr::Verbatim(quote!(#ty.zeroes(#length, #origin, &#transfer)));
        let call = self.with_outcome(call);
        quote! {
            let #origin;
            let #transfer = #private::Transfer::new(#site, #private::OpKind::Memset, 1);
            #before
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
        let before = self.prepare(call, Then::Run(TokenStream::new()));
        let slots: Vec<_> = uses.iter().map(|name| local(name)).collect();
        for ((arg, hook), slot) in call.args.iter_mut().zip(uses).zip(&slots) {
            let hook = quote::format_ident!("{hook}");
            *arg = Expr::Verbatim(quote!(#ty.#hook(#arg, &#transfer, &mut #slot)));
        }
        let call = self.with_outcome(call);
        let (kind, buffers) = (quote::format_ident!("{kind}"), uses.len());
        quote! {
            let #transfer = #private::Transfer::new(#site, #private::OpKind::#kind, #buffers);
            #(let mut #slots = #private::None;)*
            #before
            #call
        }
    }

    /// Rewrites what is nested in `call`, and returns the statements to go before it.
    fn prepare(&mut self, call: &mut ExprMethodCall, then: Then) -> TokenStream {
        call.attrs.clear();
        let before = self.inspect(call, then);
        call.args.iter_mut().for_each(|arg| self.visit_expr_mut(arg));
        before
    }

    /// Runs the hook for the result of a copy or a fill.
    fn with_outcome(&self, call: &ExprMethodCall) -> TokenStream {
        let (private, ty, transfer) = (self.private, local("type"), local("transfer"));
        let span = shown_at(call.method.span());
        let finish = relocated(quote!(#private::finish), span);
        quote_spanned!(span=> #finish(#call, #ty.outcome(&#transfer)))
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

/// Whether a turbofish fixes the buffers' types, so that no stand-in would fit.
fn names_buffer_types(call: &ExprMethodCall) -> bool {
    let mut buffers = call.turbofish.iter().flat_map(|list| &list.args).skip(1);
    buffers.any(|arg| !matches!(arg, GenericArgument::Type(Type::Infer(_))))
}

fn call_text(call: &ExprMethodCall) -> String {
    format!("{}({})", call.method, arguments_text(call))
}

fn arguments_text(call: &ExprMethodCall) -> String {
    let source = call.paren_token.span.join().source_text();
    let text = source
        .as_deref()
        .and_then(|text| text.strip_prefix('(')?.strip_suffix(')'))
        .map_or_else(|| call.args.to_token_stream().to_string(), str::to_owned);
    let words: Vec<_> = text.split_whitespace().collect();
    words.join(" ").trim_end_matches(',').to_owned()
}
