//! A mistake gets one error, at its token, that says what to write.
//!
//! Each case also calls its functions, so a function that was not emitted would add an error.

#[test]
fn each_mistake_gets_one_helpful_error() {
    trybuild::TestCases::new().compile_fail("tests/ui/*.rs");
}
