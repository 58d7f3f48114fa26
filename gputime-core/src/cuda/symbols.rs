//! Binds the functions of a library that is loaded at run time.

/// Defines `Symbols`, with a method for each function that turns its status into a `Result`.
///
/// `$make` makes the error from a function's name and its status. One that the library lacks, under
/// its own name and any older one, has the status 801: "not supported".
macro_rules! symbols {
    ($error:ty = $make:expr; $($name:ident $(| $older:ident)? ($($arg:ident: $ty:ty),*);)*) => {
        #[allow(non_snake_case)]
        pub(super) struct Symbols {
            $($name: Option<unsafe extern "system" fn($($ty),*) -> u32>,)*
        }

        #[allow(non_snake_case, clippy::too_many_arguments)]
        impl Symbols {
            /// Also names the first function that is missing.
            pub(super) fn find(library: &'static libloading::Library) -> (Self, Option<&'static str>) {
                let found = Self {$(
                    // SAFETY: the type is that of the headers, and the library is never closed.
                    $name: unsafe {
                        let symbol = library.get(stringify!($name))$(.or_else(|_| library.get(stringify!($older))))?;
                        symbol.ok().map(|symbol| *symbol)
                    },
                )*};
                let missing = None$(.or(found.$name.is_none().then_some(stringify!($name))))*;
                (found, missing)
            }

            $(pub(super) unsafe fn $name(&self, $($arg: $ty),*) -> Result<(), $error> {
                // SAFETY: the caller vouches for the arguments.
                match self.$name.map_or(801, |function| unsafe { function($($arg),*) }) {
                    0 => Ok(()),
                    status => Err($make(stringify!($name), status)),
                }
            })*
        }
    };
}
pub(super) use symbols;
