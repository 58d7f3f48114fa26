//! The variables that a pattern binds.

use proc_macro2::{Ident, TokenStream};
use syn::visit_mut::{self, VisitMut};
use syn::{Pat, PatIdent};

use crate::tokens::mentions;

#[derive(Default)]
pub(crate) struct Bindings(pub(crate) Vec<Ident>);

impl Bindings {
    pub(crate) fn of(pattern: &Pat) -> Self {
        let mut bindings = Self::default();
        bindings.visit_pat_mut(&mut pattern.clone());
        bindings
    }

    /// The same pattern, binding by reference so that it moves nothing.
    pub(crate) fn borrowing(pattern: &Pat) -> Pat {
        let mut pattern = pattern.clone();
        Self::default().visit_pat_mut(&mut pattern);
        pattern
    }

    pub(crate) fn any_in(&self, tokens: &TokenStream) -> bool {
        self.0.iter().any(|name| mentions(tokens.clone(), &name.to_string()))
    }
}

impl VisitMut for Bindings {
    fn visit_pat_ident_mut(&mut self, binding: &mut PatIdent) {
        self.0.push(binding.ident.clone());
        binding.mutability = None;
        binding.by_ref = Some(syn::token::Ref::default());
        visit_mut::visit_pat_ident_mut(self, binding);
    }
}
