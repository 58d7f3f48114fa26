//! Under the feature `off`: leaves a function as it is, but keeps what the arguments name in use.
//!
//! ```text
//! #[gpu_timed(bytes = n)]
//! fn step(n: u64) { BODY }   =>   fn step(n: u64) { if false { let _ = n; } BODY }
//! ```

use syn::ItemFn;

use crate::args::{Args, Level};
use crate::function::prepend;

pub(crate) fn expand(args: &Args, function: &mut ItemFn) {
    let level = match &args.level {
        Some(Level::Constant(level)) => Some(level),
        _ => None,
    };
    // In the order in which timing would evaluate them, and as it would: some moved, some borrowed.
    let constants = args.name.iter().chain(&args.target).chain(level);
    let fields = args.fields.iter().filter_map(|field| Some(&field.value.as_ref()?.1));
    let (amounts, stream) = (args.bytes.iter().chain(&args.flops), args.stream.iter());
    let private = args.private();
    let unreached = syn::parse_quote! {
        if false {
            #(let _ = #constants;)*
            {
                // `tracing` offers these to a span's fields.
                use #private::tracing::field::{debug, display};
                let _ = (debug(()), display(""));
                #(let _ = &(#fields);)*
            }
            #(let _ = #amounts;)*
            #(let _ = &(#stream);)*
        };
    };
    if !args.written.is_empty() {
        prepend(&mut function.block, unreached);
    }
}
