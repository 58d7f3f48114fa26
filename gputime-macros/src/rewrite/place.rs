//! What the syntax of a receiver tells about evaluating it.

use proc_macro2::{TokenStream, TokenTree};
use syn::{Expr, UnOp};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Form {
    /// A temporary, which may pass through our hands.
    Value,
    /// It must not be moved, and may be named twice.
    Variable,
    /// Any other place. It must not be moved, and to reach it may run the user's code.
    Place,
}

pub(super) fn form(receiver: &Expr) -> Form {
    // A constant is made anew each time that it is named.
    let is_variable = |name: &syn::Ident| !name.to_string().starts_with(char::is_uppercase);
    match receiver {
        Expr::Paren(inner) => form(&inner.expr),
        Expr::Group(inner) => form(&inner.expr),
        Expr::Path(path) if path.path.get_ident().is_some_and(is_variable) => Form::Variable,
        Expr::Path(_) | Expr::Field(_) | Expr::Index(_) | Expr::Macro(_) => Form::Place,
        Expr::Unary(unary) if matches!(unary.op, UnOp::Deref(_)) => Form::Place,
        _ => Form::Value,
    }
}

/// The last value that is computed on the way to a place, such as `next()` in `pool[next()].stream`.
pub(super) fn last_computed(place: &mut Expr) -> Option<&mut Expr> {
    if form(place) == Form::Value {
        return Some(place);
    }
    match place {
        Expr::Paren(inner) => last_computed(&mut inner.expr),
        Expr::Group(inner) => last_computed(&mut inner.expr),
        Expr::Field(field) => last_computed(&mut field.base),
        Expr::Unary(unary) => last_computed(&mut unary.expr),
        Expr::Index(element) => match *element.index {
            Expr::Lit(_) | Expr::Path(_) => last_computed(&mut element.expr),
            _ => Some(&mut element.index),
        },
        _ => None,
    }
}

/// Whether these tokens may hold a `break` or a `continue`, which a labelled block does not allow.
pub(super) fn may_jump(tokens: TokenStream) -> bool {
    const HARMLESS: [&str; 7] = ["concat", "env", "format", "if", "matches", "stringify", "vec"];
    let tokens: Vec<_> = tokens.into_iter().collect();
    (0..tokens.len()).any(|position| match &tokens[position..] {
        [TokenTree::Ident(word), ..] if word == "break" || word == "continue" => true,
        [TokenTree::Ident(name), TokenTree::Punct(mark), TokenTree::Group(_), ..] => {
            mark.as_char() == '!' && !HARMLESS.iter().any(|harmless| name == harmless)
        }
        [TokenTree::Group(group), ..] => may_jump(group.stream()),
        _ => false,
    })
}
