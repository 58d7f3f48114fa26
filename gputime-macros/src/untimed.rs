//! Under the feature `off`: leaves a function as it is, but keeps what the arguments name in use.
//!
//! ```text
//! #[gpu_timed(bytes = n)]
//! fn step(n: u64) { BODY }   =>   fn step(n: u64) { if false { let _ = (&(n),); } BODY }
//! ```

use quote::ToTokens;
use syn::ItemFn;

use crate::args::{Args, Level};
use crate::function::prepend;

pub(crate) fn expand(args: &Args, function: &mut ItemFn) {
    let level = args.level.iter().filter_map(|level| match level {
        Level::Constant(level) => Some(level),
        Level::Named(_) => None,
    });
    let others = [&args.name, &args.target, &args.stream, &args.bytes, &args.flops];
    let fields = args.fields.iter().filter_map(|field| Some(field.value.as_ref()?.1.clone()));
    let named = others.into_iter().flatten().chain(level).map(ToTokens::to_token_stream);
    let named: Vec<_> = named.chain(fields).collect();
    if !named.is_empty() {
        prepend(&mut function.block, syn::parse_quote!(if false { let _ = (#(&(#named),)*); };));
    }
}
