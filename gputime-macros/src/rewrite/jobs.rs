//! Finds the closures that a body gives to rayon, which may run them inside some other timed call.
//!
//! ```text
//! xs.par_iter().for_each(|x| f(x))   =>   xs.par_iter().for_each(|x| { let _job = job(SITE); f(x) })
//! ```
//!
//! The closure captures nothing more, and its temporaries already ended with it.

use proc_macro2::{Ident, TokenStream};
use syn::visit_mut::{self, VisitMut};
use syn::{Block, Expr, ExprCall, ExprClosure, ExprMethodCall, Item, Type};

use crate::function::prepend;
use crate::tokens::local;

/// rayon's functions that take a job. Its scopes and pools have methods of the same names.
const TAKE_JOBS: [&str; 9] = [
    "join",
    "join_context",
    "scope",
    "scope_fifo",
    "spawn",
    "spawn_fifo",
    "broadcast",
    "spawn_broadcast",
    "install",
];

pub(crate) fn mark(private: &TokenStream, body: &mut Block) {
    Marker(private).visit_block_mut(body);
}

struct Marker<'a>(&'a TokenStream);

impl VisitMut for Marker<'_> {
    fn visit_expr_call_mut(&mut self, call: &mut ExprCall) {
        visit_mut::visit_expr_call_mut(self, call);
        let Expr::Path(function) = &*call.func else {
            return;
        };
        if function.path.segments.last().is_some_and(|last| takes_jobs(&last.ident)) {
            call.args.iter_mut().for_each(|arg| self.mark(arg));
        }
    }

    fn visit_expr_method_call_mut(&mut self, call: &mut ExprMethodCall) {
        visit_mut::visit_expr_method_call_mut(self, call);
        if takes_jobs(&call.method) || is_parallel(&call.receiver) {
            call.args.iter_mut().for_each(|arg| self.mark(arg));
        }
    }

    fn visit_item_mut(&mut self, _: &mut Item) {}
    fn visit_type_mut(&mut self, _: &mut Type) {}
}

impl Marker<'_> {
    fn mark(&self, argument: &mut Expr) {
        let Expr::Closure(ExprClosure { asyncness: None, body, .. }) = argument else {
            return;
        };
        // Plain arithmetic has no GPU work, and is left for the compiler to vectorise.
        let mut calls = Calls(false);
        calls.visit_expr_mut(body);
        if !calls.0 {
            return;
        }
        if !matches!(&**body, Expr::Block(block) if block.label.is_none()) {
            **body = syn::parse_quote!({ #body });
        }
        if let Expr::Block(body) = &mut **body {
            let (private, job) = (self.0, local("job"));
            let begin = syn::parse_quote!(let #job = #private::job(#private::site!(Part, "")););
            prepend(&mut body.block, begin);
        }
    }
}

fn takes_jobs(name: &Ident) -> bool {
    TAKE_JOBS.iter().any(|known| name == known)
}

/// Whether a chain of method calls has become a parallel iterator.
fn is_parallel(chain: &Expr) -> bool {
    match chain {
        Expr::Paren(inner) => is_parallel(&inner.expr),
        Expr::Group(inner) => is_parallel(&inner.expr),
        Expr::MethodCall(call) => {
            let name = call.method.to_string();
            let ends_it = ["collect", "unzip", "partition"].contains(&name.as_str());
            name.starts_with("par_")
                || name == "into_par_iter"
                || !ends_it && is_parallel(&call.receiver)
        }
        _ => false,
    }
}

/// Finds whether an expression calls anything.
struct Calls(bool);

impl VisitMut for Calls {
    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        self.0 |= matches!(expr, Expr::Call(_) | Expr::MethodCall(_));
        visit_mut::visit_expr_mut(self, expr);
    }

    fn visit_macro_mut(&mut self, _: &mut syn::Macro) {
        self.0 = true;
    }
}
