//! The hooks for cudarc's methods that block on the GPU.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{Expr, ExprMethodCall};

use super::place::{form, last_computed, Form};
use super::Rewriter;
use crate::tokens::local;

const RESULT_METHODS: [&str; 9] = [
    "and_then",
    "context",
    "expect",
    "map",
    "map_err",
    "ok",
    "unwrap",
    "unwrap_or_else",
    "with_context",
];

/// If `expr` handles the `Result` of a method that blocks on pinned or unified memory, that call.
///
/// These names are too common to hook everywhere: a hook would stop `[1, 2].as_ptr()` from pointing
/// at a constant. The standard library's methods of these names return no `Result`.
pub(super) fn handled_access(expr: &mut Expr) -> Option<&mut Expr> {
    let result = match expr {
        Expr::Try(attempt) => &mut *attempt.expr,
        Expr::MethodCall(call) if RESULT_METHODS.iter().any(|name| call.method == name) => {
            &mut *call.receiver
        }
        _ => return None,
    };
    let Expr::MethodCall(call) = &*result else {
        return None;
    };
    matches!(
        (call.method.to_string().as_str(), call.args.len()),
        ("as_slice" | "as_mut_slice" | "as_ptr" | "as_mut_ptr", 0) | ("attach", 2)
    )
    .then_some(result)
}

impl Rewriter<'_> {
    /// The wait begins after the last of the user's code that leads up to the call, which may
    /// itself take long, or `.await`.
    pub(super) fn wait(&mut self, call: &mut ExprMethodCall) -> TokenStream {
        let (private, ty, wait) = (self.private, local("type"), local("wait"));
        let begin_after = |last: &Expr| quote!(#ty.waits(#last, &mut #wait));
        let written = self.descend(call);
        let last = match call.args.last_mut() {
            None if form(&written) != Form::Value => last_computed(&mut call.receiver),
            argument => argument,
        };
        let then = match last {
            Some(last) => {
                while let Expr::Paren(inner) = last {
                    *last = (*inner.expr).clone();
                }
                *last = Expr::Verbatim(begin_after(last));
                TokenStream::new()
            }
            None => quote!(#ty.waits((), &mut #wait);),
        };
        let before = self.with_type(call, &written, then);
        quote!(let mut #wait = #private::None; #before #call)
    }
}
