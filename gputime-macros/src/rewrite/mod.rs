//! Finds the method calls in a body that may be cudarc's, and puts hooks round them.
//!
//! A macro sees names, not types. So the user's own call always stays, and each hook is a method
//! of `Receiver<R>`, where `R` is the type of the call's receiver: for cudarc's types it times, and
//! for all others it hands its argument back.

mod builder;
mod calls;
mod jobs;
mod place;
mod receiver;
mod waits;

use proc_macro2::{Ident, TokenStream};
use syn::visit_mut::{self, VisitMut};
use syn::{Block, Expr, FnArg, Item, Pat, PatType, ReceiverKind, Signature, Stmt, Type};

use self::builder::Escapes;

/// Rewrites `block`. Returns whether the hooks refer to the function's "outside the call" item.
pub(crate) fn body(private: &TokenStream, signature: &Signature, block: &mut Block) -> bool {
    let mut rewriter = Rewriter {
        private,
        mutable_references: signature.inputs.iter().filter_map(mutable_parameter).collect(),
        deferred: false,
        needs_outside: false,
    };
    jobs::mark(private, block);
    rewriter.visit_block_mut(block);
    rewriter.needs_outside
}

struct Rewriter<'a> {
    private: &'a TokenStream,
    /// The variables in scope that are plainly of a type `&mut T`.
    mutable_references: Vec<Ident>,
    /// Inside a closure or an async block, which may run on another thread or after the return.
    deferred: bool,
    needs_outside: bool,
}

impl VisitMut for Rewriter<'_> {
    fn visit_block_mut(&mut self, block: &mut Block) {
        let outer = self.mutable_references.clone();
        let mut rest = block.stmts.as_mut_slice();
        while let Some((statement, later)) = rest.split_first_mut() {
            if !self.follow_variable(statement, later) {
                self.visit_stmt_mut(statement);
            }
            self.mutable_references.extend(mutable_local(statement));
            rest = later;
        }
        self.mutable_references = outer;
    }

    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        if let Some(access) = waits::handled_access(expr) {
            self.hook_access(access);
        }
        match expr {
            Expr::Const(_) => {}
            Expr::Call(call) => match self.hook_conversion(call) {
                Some(hooked) => *expr = hooked,
                None => visit_mut::visit_expr_call_mut(self, call),
            },
            Expr::Closure(_) | Expr::Async(_) => {
                let outer = std::mem::replace(&mut self.deferred, true);
                visit_mut::visit_expr_mut(self, expr);
                self.deferred = outer;
            }
            Expr::MethodCall(call) => {
                if builder::is_launch(call) && builder::starts_at_stream(&mut call.receiver) {
                    // If the stream turns out not to be one we know, the next hook counts the loss.
                    self.follow_chain(&mut call.receiver, Escapes::No);
                }
                if let Some(hooked) = self.hook(call) {
                    *expr = hooked;
                } else {
                    visit_mut::visit_expr_method_call_mut(self, call);
                }
            }
            _ => visit_mut::visit_expr_mut(self, expr),
        }
    }

    fn visit_pat_ident_mut(&mut self, binding: &mut syn::PatIdent) {
        self.mutable_references.retain(|name| *name != binding.ident);
        visit_mut::visit_pat_ident_mut(self, binding);
    }

    // A nested function is a function of its own, and a type holds only constants.
    fn visit_item_mut(&mut self, _: &mut Item) {}
    fn visit_type_mut(&mut self, _: &mut Type) {}
}

impl Rewriter<'_> {
    /// Handles `let builder = stream.launch_builder(f);` where `later` launches it.
    fn follow_variable(&mut self, statement: &mut Stmt, later: &mut [Stmt]) -> bool {
        let Some((name, init)) = builder::simple_let(statement) else {
            return false;
        };
        if !builder::starts_at_stream(init) {
            return false;
        }
        let Some(escapes) = builder::follow(self.private, name.clone(), later) else {
            return false;
        };
        self.follow_chain(init, escapes);
        self.mutable_references.retain(|shadowed| *shadowed != name);
        true
    }

    /// Hooks the `launch_builder` at the root of `chain`.
    fn follow_chain(&mut self, chain: &mut Expr, escapes: Escapes) {
        match chain {
            Expr::Paren(inner) => self.follow_chain(&mut inner.expr, escapes),
            Expr::Group(inner) => self.follow_chain(&mut inner.expr, escapes),
            Expr::MethodCall(call) if builder::is_link(call) => {
                self.follow_chain(&mut call.receiver, escapes);
                call.args.iter_mut().for_each(|arg| self.visit_expr_mut(arg));
            }
            Expr::MethodCall(call) => *chain = self.hook_builder(call, escapes),
            _ => {}
        }
    }
}

fn mutable_parameter(input: &FnArg) -> Option<Ident> {
    match input {
        FnArg::Receiver(receiver) => {
            matches!(receiver.kind, ReceiverKind::Reference(_, _, Some(_)))
                .then(|| Ident::new("self", receiver.self_token.span))
        }
        FnArg::Typed(typed) => declared_mutable(typed),
    }
}

/// The name in `let NAME = &mut ..` or `let NAME: &mut T`.
fn mutable_local(statement: &mut Stmt) -> Option<Ident> {
    match statement {
        // A `#[cfg]` may remove it.
        Stmt::Local(local) if !local.attrs.is_empty() => None,
        Stmt::Local(syn::Local { pat: Pat::Type(typed), .. }) => declared_mutable(typed),
        _ => match builder::simple_let(statement)? {
            (name, Expr::Reference(borrow)) if borrow.mutability.is_some() => Some(name),
            _ => None,
        },
    }
}

fn declared_mutable(typed: &PatType) -> Option<Ident> {
    match (&*typed.pat, &*typed.ty) {
        (Pat::Ident(binding), Type::Reference(reference)) if reference.mutability.is_some() => {
            Some(binding.ident.clone())
        }
        _ => None,
    }
}
