//! Follows a launch builder from `launch_builder` to `launch`.
//!
//! A followed builder is replaced by a stand-in of another type. That is invisible only while the
//! body does not move it elsewhere, and lends out nothing but the real `LaunchArgs` within.

use proc_macro2::{Ident, TokenStream, TokenTree};
use syn::visit_mut::{self, VisitMut};
use syn::{Block, Expr, ExprMethodCall, Item, Pat, Stmt};

use crate::bindings::Bindings;
use crate::tokens::local;

/// Whether code that we cannot see gets hold of the builder.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Escapes {
    No,
    Yes,
}

const LAUNCHES: [&str; 2] = ["launch", "launch_cooperative"];
const LINKS: [&str; 2] = ["arg", "record_kernel_launch"];

fn is_one_of(call: &ExprMethodCall, names: &[&str]) -> bool {
    call.args.len() == 1 && call.turbofish.is_none() && names.iter().any(|name| call.method == name)
}

pub(super) fn is_launch(call: &ExprMethodCall) -> bool {
    is_one_of(call, &LAUNCHES)
}

/// A method that returns the builder it was called on.
pub(super) fn is_link(call: &ExprMethodCall) -> bool {
    is_one_of(call, &LINKS)
}

fn root(chain: &mut Expr) -> &mut Expr {
    if matches!(chain, Expr::MethodCall(call) if !is_link(call)) {
        return chain;
    }
    match chain {
        Expr::Paren(inner) => root(&mut inner.expr),
        Expr::Group(inner) => root(&mut inner.expr),
        Expr::MethodCall(call) => root(&mut call.receiver),
        other => other,
    }
}

pub(super) fn starts_at_stream(chain: &mut Expr) -> bool {
    matches!(root(chain), Expr::MethodCall(call)
        if is_one_of(call, &["launch_builder"]) && !matches!(call.args[0], Expr::Closure(_)))
}

/// The parts of `let NAME = INIT;`.
pub(super) fn simple_let(statement: &mut Stmt) -> Option<(Ident, &mut Expr)> {
    let Stmt::Local(local) = statement else {
        return None;
    };
    match (&local.pat, &mut local.init) {
        (Pat::Ident(name), Some(init)) if name.by_ref.is_none() && init.diverge.is_none() => {
            Some((name.ident.clone(), &mut init.expr))
        }
        _ => None,
    }
}

/// Decides whether the builder `name` can be followed through `later`. If so, it makes the places
/// that lend the builder out lend the real one.
pub(super) fn follow(private: &TokenStream, name: Ident, later: &mut [Stmt]) -> Option<Escapes> {
    let mut uses =
        Uses { private, names: vec![name], launched: false, moved: false, escapes: Escapes::No };
    let mut rewritten = later.to_vec();
    uses.statements(&mut rewritten, false);
    (uses.launched && !uses.moved).then(|| {
        later.swap_with_slice(&mut rewritten);
        uses.escapes
    })
}

struct Uses<'a> {
    private: &'a TokenStream,
    /// The builder, and variables that hold a reference to it.
    names: Vec<Ident>,
    /// It is launched, after every use that might have consumed it.
    launched: bool,
    moved: bool,
    escapes: Escapes,
}

impl Uses<'_> {
    fn is_variable(&self, expr: &Expr) -> bool {
        matches!(expr, Expr::Path(path) if self.names.iter().any(|name| path.path.is_ident(name)))
    }

    /// If `chain` is links on the builder, visits their arguments and returns true.
    fn take_chain(&mut self, chain: &mut Expr) -> bool {
        match chain {
            Expr::Paren(inner) => self.take_chain(&mut inner.expr),
            Expr::Group(inner) => self.take_chain(&mut inner.expr),
            Expr::MethodCall(call) => {
                let ours = is_link(call) && self.take_chain(&mut call.receiver);
                if ours {
                    self.visit_expr_mut(&mut call.args[0]);
                }
                ours
            }
            other => self.is_variable(other),
        }
    }

    fn statements(&mut self, statements: &mut [Stmt], value_unused: bool) {
        let outer = self.names.clone();
        let count = statements.len();
        for (position, statement) in statements.iter_mut().enumerate() {
            if let Some((alias, init)) = simple_let(statement) {
                let borrows = matches!(init, Expr::Reference(borrow)
                    if borrow.mutability.is_some() && self.is_variable(&borrow.expr));
                if borrows || self.take_chain(init) {
                    self.names.push(alias);
                    continue;
                }
            }
            match statement {
                Stmt::Expr(expr, end) if end.is_some() || value_unused || position + 1 < count => {
                    self.unused(expr);
                }
                Stmt::Local(local) => {
                    visit_mut::visit_local_mut(self, local);
                    let shadowed = Bindings::of(&local.pat).0;
                    self.names.retain(|name| !shadowed.contains(name));
                }
                other => self.visit_stmt_mut(other),
            }
        }
        self.names = outer;
    }

    /// Visits an expression whose value is thrown away, so that a chain there goes nowhere.
    fn unused(&mut self, expr: &mut Expr) {
        match expr {
            Expr::Block(inner) if inner.label.is_none() => {
                self.statements(&mut inner.block.stmts, true);
            }
            Expr::If(branch) => {
                self.visit_expr_mut(&mut branch.cond);
                self.statements(&mut branch.then_branch.stmts, true);
                if let Some((_, otherwise)) = &mut branch.else_branch {
                    self.unused(otherwise);
                }
            }
            Expr::Match(choice) => {
                self.visit_expr_mut(&mut choice.expr);
                for arm in &mut choice.arms {
                    self.visit_pat_mut(&mut arm.pat);
                    self.unused(&mut arm.body);
                }
            }
            _ => {
                if !self.take_chain(expr) {
                    self.visit_expr_mut(expr);
                }
            }
        }
    }

    fn lend(&mut self, expr: &mut Expr) {
        let (private, ty, value) = (self.private, local("type"), local("value"));
        self.escapes = Escapes::Yes;
        *expr = syn::parse_quote!(({
            let #ty = #private::Receiver::new();
            match #private::Receiver::pass(#ty, #expr) { #value => #ty.lends(#value) }
        }));
    }

    /// A use that we cannot read. A launch after it shows that it only borrowed the builder.
    fn opaque_use(&mut self) {
        self.escapes = Escapes::Yes;
        self.launched = false;
    }

    fn scan(&mut self, tokens: TokenStream) {
        let tokens: Vec<_> = tokens.into_iter().collect();
        for (position, token) in tokens.iter().enumerate() {
            match token {
                TokenTree::Group(group) => self.scan(group.stream()),
                TokenTree::Ident(_) if is_member(&tokens[..position]) => {}
                TokenTree::Ident(ident) if self.names.contains(ident) => {
                    match &tokens[position + 1..] {
                        [TokenTree::Punct(dot), TokenTree::Ident(method), ..]
                            if dot.as_char() == '.'
                                && LAUNCHES.iter().any(|name| method == name) =>
                        {
                            self.launched = true;
                        }
                        _ => self.opaque_use(),
                    }
                }
                _ => {}
            }
        }
    }
}

/// Whether the identifier after these tokens is a method or a field, and so not a variable.
fn is_member(before: &[TokenTree]) -> bool {
    let is_dot =
        |token: &&TokenTree| matches!(token, TokenTree::Punct(mark) if mark.as_char() == '.');
    before.iter().rev().take_while(is_dot).count() == 1
}

impl VisitMut for Uses<'_> {
    fn visit_block_mut(&mut self, block: &mut Block) {
        self.statements(&mut block.stmts, false);
    }

    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        if self.is_variable(expr) {
            self.moved = true;
        } else if matches!(expr, Expr::Reference(borrow) if self.is_variable(&borrow.expr))
            || matches!(expr, Expr::MethodCall(_)) && self.take_chain(expr)
        {
            self.lend(expr);
        } else {
            visit_mut::visit_expr_mut(self, expr);
        }
    }

    fn visit_expr_method_call_mut(&mut self, call: &mut ExprMethodCall) {
        if !self.take_chain(&mut call.receiver) {
            return visit_mut::visit_expr_method_call_mut(self, call);
        }
        call.args.iter_mut().for_each(|arg| self.visit_expr_mut(arg));
        if is_launch(call) {
            self.launched = true;
        } else {
            self.opaque_use();
        }
    }

    fn visit_macro_mut(&mut self, invocation: &mut syn::Macro) {
        self.scan(invocation.tokens.clone());
    }

    fn visit_item_mut(&mut self, _: &mut Item) {}
}
