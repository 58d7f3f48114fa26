//! Parses and validates the attribute's arguments.

use proc_macro2::{Delimiter, Ident, TokenStream, TokenTree};
use quote::{quote, ToTokens};
use syn::ext::IdentExt;
use syn::meta::ParseNestedMeta;
use syn::parse::{Parse, ParseStream, Parser};
use syn::{Attribute, Error, Expr, Lit, LitStr, Path, Token};

const KNOWN: &str =
    "`name`, `target`, `level`, `parent`, `fields(..)`, `stream`, `bytes`, `flops`, \
                     `cpu`, `crate` or `skip`";
const A_FIELD: &str = "expected a name and a value, as in `fields(batch = input.len())`";
const LEVELS: [&str; 5] = ["TRACE", "DEBUG", "INFO", "WARN", "ERROR"];

#[derive(Default)]
pub(crate) struct Args {
    pub(crate) name: Option<Expr>,
    pub(crate) target: Option<Expr>,
    pub(crate) level: Option<Level>,
    /// `parent = None`.
    pub(crate) is_root: bool,
    pub(crate) fields: Vec<Field>,
    pub(crate) stream: Option<Expr>,
    pub(crate) bytes: Option<Expr>,
    pub(crate) flops: Option<Expr>,
    pub(crate) cpu: bool,
    pub(crate) skip: bool,
    krate: Option<Path>,
    /// Each argument as it was written, for a container to hand on to its functions.
    pub(crate) written: Vec<(Ident, TokenStream)>,
}

pub(crate) enum Level {
    Named(Ident),
    Constant(Expr),
}

/// One entry of `fields(..)`.
pub(crate) struct Field {
    pub(crate) key: TokenStream,
    pub(crate) value: Option<(Format, TokenStream)>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Format {
    Value,
    Display,
    Debug,
}

impl Args {
    pub(crate) fn parse(tokens: TokenStream) -> syn::Result<Self> {
        if let Some(TokenTree::Literal(literal)) = tokens.clone().into_iter().next() {
            return Err(Error::new(
                literal.span(),
                r#"a value needs a key, as in `name = "forward"`"#,
            ));
        }
        let mut args = Self::default();
        syn::meta::parser(|meta| args.parse_one(&meta)).parse2(tokens)?;
        match args.written.iter().find(|(key, _)| key != "skip") {
            Some((key, _)) if args.skip => Err(Error::new(
                key.span(),
                format!("`skip` leaves the function untimed: remove `{key}`, or `skip`"),
            )),
            _ => Ok(args),
        }
    }

    /// The path of the `gputime` crate.
    fn krate(&self) -> TokenStream {
        self.krate.as_ref().map_or_else(|| quote!(::gputime), ToTokens::to_token_stream)
    }

    /// The path of the module that generated code calls.
    pub(crate) fn private(&self) -> TokenStream {
        let krate = self.krate();
        quote!(#krate::__private)
    }

    /// Our attribute, with these arguments.
    pub(crate) fn attribute<'a>(
        &self,
        arguments: impl IntoIterator<Item = &'a (Ident, TokenStream)>,
    ) -> Attribute {
        let (krate, list) = (self.krate(), join(arguments));
        syn::parse_quote!(#[#krate::gpu_timed(#list)])
    }

    fn parse_one(&mut self, meta: &ParseNestedMeta) -> syn::Result<()> {
        let Some(key) = meta.path.get_ident() else {
            return Err(meta.error(format!("unknown argument: write {KNOWN}")));
        };
        if self.written.iter().any(|(seen, _)| seen == key) {
            return Err(meta.error(format!("`{key}` is given twice: remove one")));
        }
        let mut cursor = meta.input.cursor();
        match key.to_string().as_str() {
            "name" => self.name = Some(text(meta, r#"name = "forward""#)?),
            "target" => self.target = Some(text(meta, r#"target = "my_app::gpu""#)?),
            "level" => self.level = Some(level(value(meta, r#"level = "debug""#)?)?),
            "parent" => self.is_root = no_parent(meta)?,
            "fields" => self.fields = fields(meta)?,
            "stream" => self.stream = Some(code(meta, "stream = self.stream")?),
            "bytes" => self.bytes = Some(code(meta, "bytes = 4 * x.len()")?),
            "flops" => self.flops = Some(code(meta, "flops = 2 * n * n * n")?),
            "crate" => self.krate = Some(path(meta, "crate = path::to::gputime")?),
            "cpu" => self.cpu = flag(meta, "`cpu` takes no value: write `cpu`")?,
            "skip" => self.skip = flag(meta, NO_ARGUMENTS_RECORDED)?,
            "skip_all" => return Err(meta.error(NO_ARGUMENTS_RECORDED)),
            _ => return Err(meta.error(format!("unknown argument `{key}`: write {KNOWN}"))),
        }
        let mut written = key.to_token_stream();
        while cursor != meta.input.cursor() {
            let Some((token, rest)) = cursor.token_tree() else {
                break;
            };
            written.extend([token]);
            cursor = rest;
        }
        self.written.push((key.clone(), written));
        Ok(())
    }
}

pub(crate) fn join<'a>(
    arguments: impl IntoIterator<Item = &'a (Ident, TokenStream)>,
) -> TokenStream {
    let arguments = arguments.into_iter().map(|(_, tokens)| tokens);
    quote!(#(#arguments),*)
}

const NO_ARGUMENTS_RECORDED: &str = "`#[gpu_timed]` records no parameters, so there are none to \
    skip: remove this, and name what you want recorded in `fields(..)`";

fn flag(meta: &ParseNestedMeta, complaint: &str) -> syn::Result<bool> {
    if meta.input.peek(Token![=]) || meta.input.peek(syn::token::Paren) {
        Err(meta.error(complaint))
    } else {
        Ok(true)
    }
}

fn value<T: Parse>(meta: &ParseNestedMeta, example: &str) -> syn::Result<T> {
    let complaint = format!("expected a value, as in `{example}`");
    let input = meta.value().map_err(|_| meta.error(&complaint))?;
    if input.is_empty() {
        return Err(meta.error(complaint));
    }
    input.parse().map_err(|error| Error::new(error.span(), complaint))
}

/// A string literal, or the path of a constant.
fn text(meta: &ParseNestedMeta, example: &str) -> syn::Result<Expr> {
    let expr = value(meta, example)?;
    match ungrouped(&expr) {
        Expr::Path(_) | Expr::Macro(_) => Ok(expr),
        other if string(other).is_some() => Ok(expr),
        other => Err(Error::new_spanned(
            other,
            format!("expected a string or a constant, as in `{example}`"),
        )),
    }
}

fn path(meta: &ParseNestedMeta, example: &str) -> syn::Result<Path> {
    let expr = code(meta, example)?;
    match ungrouped(&expr) {
        Expr::Path(named) => Ok(named.path.clone()),
        other => Err(Error::new_spanned(other, format!("expected a path, as in `{example}`"))),
    }
}

fn no_parent(meta: &ParseNestedMeta) -> syn::Result<bool> {
    let expr = code(meta, "parent = None")?;
    match ungrouped(&expr) {
        Expr::Path(named) if named.path.is_ident("None") => Ok(true),
        other => Err(Error::new_spanned(
            other,
            "expected `parent = None`: for another parent, call this inside its span or `CallHandle`",
        )),
    }
}

fn code(meta: &ParseNestedMeta, example: &str) -> syn::Result<Expr> {
    let expr = value(meta, example)?;
    match string(&expr) {
        Some(quoted) => {
            Err(Error::new(quoted.span(), format!("write it without quotes, as in `{example}`")))
        }
        None => Ok(expr),
    }
}

fn ungrouped(expr: &Expr) -> &Expr {
    match expr {
        Expr::Group(group) => ungrouped(&group.expr),
        other => other,
    }
}

fn string(expr: &Expr) -> Option<&LitStr> {
    match ungrouped(expr) {
        Expr::Lit(syn::ExprLit { lit: Lit::Str(text), .. }) => Some(text),
        _ => None,
    }
}

fn level(expr: Expr) -> syn::Result<Level> {
    let name = match ungrouped(&expr) {
        Expr::Path(_) => return Ok(Level::Constant(expr)),
        Expr::Lit(literal) => match &literal.lit {
            Lit::Str(text) => LEVELS.iter().find(|name| name.eq_ignore_ascii_case(&text.value())),
            Lit::Int(number) => number
                .base10_parse::<usize>()
                .ok()
                .and_then(|number| LEVELS.get(number.checked_sub(1)?)),
            _ => None,
        },
        _ => None,
    };
    name.map(|name| Level::Named(Ident::new(name, proc_macro2::Span::call_site())))
        .ok_or_else(|| {
            Error::new_spanned(
                &expr,
                r#"unknown level: write "trace", "debug", "info", "warn", "error" or a `tracing::Level`"#,
            )
        })
}

fn fields(meta: &ParseNestedMeta) -> syn::Result<Vec<Field>> {
    if !meta.input.peek(syn::token::Paren) {
        return Err(meta.error("expected a list, as in `fields(batch = input.len())`"));
    }
    let list;
    syn::parenthesized!(list in meta.input);
    Ok(list.parse_terminated(Field::parse, Token![,])?.into_iter().collect())
}

impl Parse for Field {
    fn parse(input: ParseStream) -> syn::Result<Self> {
        let shorthand = input.parse::<Format>()?;
        let key = field_key(input)?;
        let value = if input.parse::<Option<Token![=]>>()?.is_some() {
            let format = input.parse()?;
            let value = input.parse::<Expr>().map_err(|error| Error::new(error.span(), A_FIELD))?;
            Some((format, value.into_token_stream()))
        } else if !input.is_empty() && !input.peek(Token![,]) {
            return Err(input.error(A_FIELD));
        } else {
            // As in `#[instrument]`, a bare name declares a field to be recorded later.
            (shorthand != Format::Value).then(|| (shorthand, key.clone()))
        };
        Ok(Self { key, value })
    }
}

impl Parse for Format {
    fn parse(input: ParseStream) -> syn::Result<Self> {
        Ok(if input.parse::<Option<Token![%]>>()?.is_some() {
            Self::Display
        } else if input.parse::<Option<Token![?]>>()?.is_some() {
            Self::Debug
        } else {
            Self::Value
        })
    }
}

/// `a.b`, `"a b"` or `{ CONSTANT }`.
fn field_key(input: ParseStream) -> syn::Result<TokenStream> {
    if input.peek(LitStr) || input.peek(syn::token::Brace) {
        return Ok(input.parse::<TokenTree>()?.into());
    }
    if !input.peek(Ident::peek_any) {
        return Err(input.error(A_FIELD));
    }
    let parts = syn::punctuated::Punctuated::<Ident, Token![.]>::parse_separated_nonempty_with(
        input,
        Ident::parse_any,
    )?;
    Ok(parts.into_token_stream())
}

impl Field {
    /// An expression for the field's name as a string.
    pub(crate) fn name(&self) -> TokenStream {
        match self.key.clone().into_iter().next() {
            Some(TokenTree::Literal(text)) => text.into_token_stream(),
            Some(TokenTree::Group(group)) if group.delimiter() == Delimiter::Brace => {
                group.stream()
            }
            _ => {
                let name = self.key.to_string().replace(' ', "").replace("r#", "");
                quote!(#name)
            }
        }
    }
}
