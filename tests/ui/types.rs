use gputime::gpu_timed;

#[gpu_timed(stream = 3_u8)]
fn not_a_stream() {}

#[gpu_timed(bytes = [1_u8])]
fn not_a_number() {}

#[gpu_timed(flops = missing)]
fn unknown_variable() {}

#[gpu_timed(fields(a = main))]
fn not_a_value() {}

fn main() {
    not_a_stream();
    not_a_number();
    unknown_variable();
    not_a_value();
}
