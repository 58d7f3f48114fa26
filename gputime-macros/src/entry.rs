//! The code that opens a call: its span, and what the arguments add.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned, ToTokens};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Expr, Ident};

use crate::args::{Args, Field, Format, Level};
use crate::lasting::{Lasting, Proof};
use crate::tokens::{local, shown_at};

/// An expression of type `Option<Entry>`. The user's expressions in it run only if some
/// subscriber wants the span.
pub(crate) fn entry(
    args: &Args,
    function: &Ident,
    lasting: &Lasting,
    is_future: bool,
) -> TokenStream {
    let private = args.private();
    let name = args.name.as_ref().map_or_else(
        || function.unraw().to_string().into_token_stream(),
        ToTokens::to_token_stream,
    );
    let (entry, noted) = (local("entry"), local("noted"));
    let fields = args.fields.iter().map(|field| self::field(&private, field, &noted));
    let span = span(args, &name, quote!(#(#fields),*));

    let has_values = args.fields.iter().any(|field| field.value.is_some());
    let lineage = match (args.is_root, is_future) {
        (true, _) => Some(quote!(#private::Lineage::Root)),
        (false, true) => Some(quote!(#private::Lineage::Future)),
        (false, false) => None,
    };
    let of_call = lineage.clone().unwrap_or_else(|| quote!(#private::Lineage::Nested));
    let declare_noted = has_values.then(|| quote!(let #noted = #private::Noted::new(#of_call);));
    let noted = has_values.then(|| quote!(.fields(#noted)));
    let wanted = lineage.as_ref().map_or(quote!(wanted()), |lineage| quote!(wanted_as(#lineage)));
    let lineage = lineage.map(|lineage| quote!(.lineage(#lineage)));
    let cpu = args.cpu.then(|| quote!(.cpu()));
    // These carry the span of the user's expression, so that a wrong type is reported there.
    let bytes = args.bytes.iter().map(|e| quote_spanned!(e.span()=> .bytes(#e)));
    let flops = args.flops.iter().map(|e| quote_spanned!(e.span()=> .flops(#e)));
    let (setup, stream) = args.stream.as_ref().map(|e| stream(&private, e, lasting)).unzip();
    quote! {{
        #declare_noted
        match #private::entry(
            #private::site!(Function, #name),
            if #private::#wanted { #span } else { #private::tracing::Span::none() },
        ) {
            #private::Some(#entry) => {
                #setup
                #private::Some(#entry #lineage #noted #cpu #(#bytes)* #(#flops)* #stream)
            }
            #private::None => #private::None,
        }
    }}
}

/// The statements that the `stream` argument needs, and the method call that passes it.
fn stream(private: &TokenStream, written: &Expr, lasting: &Lasting) -> (TokenStream, TokenStream) {
    let Proof { setup, expr, holds } = lasting.prove(private, written);
    let borrowed = Expr::Reference(syn::ExprReference {
        expr: Box::new(expr),
        ..syn::parse_quote_spanned!(shown_at(written.span())=> &0)
    });
    (setup, quote!(.streams(#borrowed, #holds)))
}

/// The item that owns the work of closures that run when no timed call is active.
pub(crate) fn outside(args: &Args) -> TokenStream {
    let private = args.private();
    let name = quote!("(outside the call)");
    let span = span(args, &name, TokenStream::new());
    quote! {
        fn __gputime_outside() -> #private::Option<#private::Entry> {
            if #private::wants_stand_in() {
                #private::entry(#private::site!(Part, #name), #span)
            } else {
                #private::None
            }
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
    let parent = args.is_root.then(|| quote!(parent: #private::None,));
    quote! {
        #private::tracing::span!(
            target: #target, #parent #level, #name, gputime = #private::tracing::field::Empty, #fields
        )
    }
}

fn field(private: &TokenStream, field: &Field, noted: &Ident) -> TokenStream {
    let key = &field.key;
    let Some((format, value)) = &field.value else {
        return quote!(#key = #private::tracing::field::Empty);
    };
    let span = shown_at(value.span());
    let borrowed = quote_spanned!(span=> &(#value));
    let name = field.name();
    let how = match format {
        Format::Value => {
            return quote!(#key = #private::field(#name, &#private::value(#borrowed), &#noted));
        }
        Format::Display => quote!(display),
        Format::Debug => quote!(debug),
    };
    let heard =
        quote!(#private::overheard(#name, &#private::tracing::field::#how(#borrowed), &#noted));
    quote!(#key = #private::formatted_field(#name, &#private::tracing::field::debug(#heard), &#noted))
}
