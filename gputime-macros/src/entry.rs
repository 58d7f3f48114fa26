//! The code that opens a call: its span, and what the arguments add.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned, ToTokens};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::Ident;

use crate::args::{Args, Field, Format, Level};
use crate::tokens::{local, shown_at};

/// An expression of type `Option<Entry>`. The user's expressions in it run only if some
/// subscriber wants the span.
pub(crate) fn entry(args: &Args, function: &Ident) -> TokenStream {
    let private = args.private();
    let name = args.name.as_ref().map_or_else(
        || function.unraw().to_string().into_token_stream(),
        ToTokens::to_token_stream,
    );
    let fields = args.fields.iter().map(|field| self::field(&private, field));
    let span = span(args, &name, quote!(#(#fields),*));
    let entry = local("entry");

    let cpu = args.cpu.then(|| quote!(.cpu()));
    // These carry the span of the user's expression, so that a wrong type is reported there.
    let bytes = args.bytes.iter().map(|e| quote_spanned!(e.span()=> .bytes(#e)));
    let flops = args.flops.iter().map(|e| quote_spanned!(e.span()=> .flops(#e)));
    let stream = args.stream.iter().map(|expr| {
        let borrowed: syn::Expr = syn::Expr::Reference(syn::ExprReference {
            expr: Box::new(expr.clone()),
            ..syn::parse_quote_spanned!(shown_at(expr.span())=> &0)
        });
        quote!(.streams(#borrowed))
    });
    quote! {
        match #private::Entry::new(
            #private::site!(function, #name),
            if #private::wanted() { #span } else { #private::tracing::Span::none() },
        ) {
            #private::Some(#entry) => #private::Some(#entry #cpu #(#bytes)* #(#flops)* #(#stream)*),
            #private::None => #private::None,
        }
    }
}

/// The item that owns the work of closures that run when no timed call is active.
pub(crate) fn outside(args: &Args) -> TokenStream {
    let private = args.private();
    let name = quote!("(outside the call)");
    let span = span(args, &name, TokenStream::new());
    quote! {
        fn __gputime_outside() -> #private::Option<#private::Entry> {
            #private::Entry::new(#private::site!(part, #name), #span)
        }
    }
}

fn span(args: &Args, name: &TokenStream, fields: TokenStream) -> TokenStream {
    let private = args.private();
    let target = args
        .target
        .as_ref()
        .map_or_else(|| quote!(#private::module_path!()), ToTokens::to_token_stream);
    let level = match &args.level {
        Some(Level::Named(level)) => quote!(#private::tracing::Level::#level),
        Some(Level::Constant(level)) => level.to_token_stream(),
        None => quote!(#private::tracing::Level::INFO),
    };
    quote! {
        #private::tracing::span!(
            target: #target, #level, #name, gputime = #private::tracing::field::Empty, #fields
        )
    }
}

fn field(private: &TokenStream, field: &Field) -> TokenStream {
    let key = &field.key;
    let Some((format, value)) = &field.value else {
        return quote!(#key = #private::tracing::field::Empty);
    };
    let span = shown_at(value.span());
    let borrowed = quote_spanned!(span=> &(#value));
    let shown = |how| quote!(&#private::tracing::field::#how(#borrowed));
    let value = match format {
        Format::Value => borrowed.clone(),
        Format::Display => shown(quote!(display)),
        Format::Debug => shown(quote!(debug)),
    };
    let name = field.name();
    quote!(#key = #private::field(#name, &#private::value(#value)))
}
