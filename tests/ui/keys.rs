use gputime::gpu_timed;

#[gpu_timed(strem = 1)]
fn misspelt() {}

#[gpu_timed(cpu, cpu)]
fn twice() {}

#[gpu_timed("forward")]
fn bare_name() {}

#[gpu_timed(skip(x))]
fn skips_parameters() {}

#[gpu_timed(skip_all)]
fn skips_all() {}

#[gpu_timed(skip, cpu)]
fn skip_and_more() {}

#[gpu_timed(cpu level = "info")]
fn no_comma() {}

#[gpu_timed(name = "a" cpu)]
fn no_comma_after_value() {}

#[gpu_timed(ret)]
fn result() {}

#[gpu_timed(err)]
fn error() {}

fn main() {
    misspelt();
    twice();
    bare_name();
    skips_parameters();
    skips_all();
    skip_and_more();
    no_comma();
    no_comma_after_value();
    result();
    error();
}
