//! Finds the closures that a body gives to rayon, which may run them inside some other timed call.
//!
//! ```text
//! xs.par_iter().for_each(|x| f(x));
//! =>
//! offer_jobs(SITE);
//! xs.par_iter().for_each(|x| { let _job = job(SITE); (f(x)) });
//! ```
//!
//! The closure captures nothing more, and its temporaries already ended with it. A name that other
//! types are likely to have, such as `scope` or `install`, is not taken for rayon's.

use proc_macro2::{Ident, Span, TokenStream};
use syn::punctuated::Punctuated;
use syn::visit_mut::{self, VisitMut};
use syn::{
    Block, Expr, ExprBlock, ExprCall, ExprClosure, ExprConst, ExprMethodCall, ExprParen, Item,
    Stmt, Token, Type,
};

use crate::function::prepend;
use crate::tokens::local;

type Arguments = Punctuated<Expr, Token![,]>;

pub(crate) fn mark(private: &TokenStream, body: &mut Block) {
    Marker { private, sites: 0, site: None }.visit_block_mut(body);
}

struct Marker<'a> {
    private: &'a TokenStream,
    sites: usize,
    /// The function that gives the site of the statement in hand, if that has jobs.
    site: Option<Ident>,
}

impl VisitMut for Marker<'_> {
    fn visit_block_mut(&mut self, block: &mut Block) {
        for mut statement in std::mem::take(&mut block.stmts) {
            let site = self.site_in(|marker| marker.visit_stmt_mut(&mut statement));
            block.stmts.extend(site.into_iter().flat_map(|site| self.offer(&site)));
            block.stmts.push(statement);
        }
    }

    fn visit_expr_closure_mut(&mut self, closure: &mut ExprClosure) {
        if let Some(site) = self.site_in(|marker| marker.visit_expr_mut(&mut closure.body)) {
            as_block(&mut closure.body, |block| _ = block.stmts.splice(..0, self.offer(&site)));
        }
    }

    fn visit_expr_call_mut(&mut self, call: &mut ExprCall) {
        visit_mut::visit_expr_call_mut(self, call);
        let Expr::Path(function) = &*call.func else {
            return;
        };
        let names = || function.path.segments.iter().map(|segment| &segment.ident);
        let is_rayons = names().any(|name| name == "rayon" || name == "rayon_core");
        if is_rayons || names().next_back().is_some_and(|name| is_join(name, &call.args)) {
            self.mark(&mut call.args);
        }
    }

    fn visit_expr_method_call_mut(&mut self, call: &mut ExprMethodCall) {
        visit_mut::visit_expr_method_call_mut(self, call);
        let ExprMethodCall { receiver, method, args, .. } = call;
        if is_parallel(receiver) || is_join(method, args) || is_scoped_spawn(method, args) {
            self.mark(args);
        }
    }

    fn visit_expr_const_mut(&mut self, _: &mut ExprConst) {}
    fn visit_item_mut(&mut self, _: &mut Item) {}
    fn visit_type_mut(&mut self, _: &mut Type) {}
}

impl Marker<'_> {
    fn site_in(&mut self, visit: impl FnOnce(&mut Self)) -> Option<Ident> {
        let outer = self.site.take();
        visit(self);
        std::mem::replace(&mut self.site, outer)
    }

    fn offer(&self, site: &Ident) -> [Stmt; 2] {
        let private = self.private;
        [
            syn::parse_quote!(fn #site() -> &'static #private::Site { #private::site!(Part, "") }),
            syn::parse_quote!(#private::offer_jobs(#site());),
        ]
    }

    fn mark(&mut self, arguments: &mut Arguments) {
        for argument in arguments {
            let Expr::Closure(ExprClosure { asyncness: None, body, .. }) = argument else {
                continue;
            };
            let site = self.site.get_or_insert_with(|| {
                self.sites += 1;
                local(&format!("jobs_{}", self.sites))
            });
            let (private, job) = (self.private, local("job"));
            let begin = syn::parse_quote!(let #job = #private::job(#site()););
            as_block(body, |block| prepend(block, begin));
        }
    }
}

/// Changes a closure's body, having made it a block.
fn as_block(body: &mut Expr, change: impl FnOnce(&mut Block)) {
    if let Expr::Block(ExprBlock { label: None, block, .. }) = body {
        return change(block);
    }
    // Without them, `unsafe { a } + b` would be read as a statement and then another.
    let paren_token = syn::token::Paren(Span::mixed_site());
    let whole = ExprParen { attrs: Vec::new(), paren_token, expr: Box::new(body.clone()) };
    let stmts = vec![Stmt::Expr(Expr::Paren(whole), None)];
    let mut block = Block { brace_token: syn::token::Brace::default(), stmts };
    change(&mut block);
    *body = Expr::Block(ExprBlock { attrs: Vec::new(), label: None, block });
}

/// How many parameters each closure among the arguments has.
fn closures(arguments: &Arguments) -> Vec<usize> {
    let parameters = |argument: &Expr| match argument {
        Expr::Closure(closure) => Some(closure.inputs.len()),
        _ => None,
    };
    arguments.iter().filter_map(parameters).collect()
}

fn is_join(name: &Ident, arguments: &Arguments) -> bool {
    name == "join_context" || name == "join" && closures(arguments) == [0, 0]
}

/// Such a job is given its scope, unlike a thread of std's or a task.
fn is_scoped_spawn(name: &Ident, arguments: &Arguments) -> bool {
    name == "spawn_fifo"
        || name == "spawn_broadcast"
        || name == "spawn" && closures(arguments) == [1]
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
