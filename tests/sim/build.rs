//! Gives the library the driver's soname, so that once it is open `dlopen("libcuda.so")` finds it.

fn main() {
    println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,libcuda.so");
    println!("cargo::rerun-if-changed=build.rs");
}
