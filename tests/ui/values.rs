use gputime::gpu_timed;

#[gpu_timed(stream)]
fn no_value() {}

#[gpu_timed(bytes =)]
fn empty_value() {}

#[gpu_timed(stream = "self.stream")]
fn quoted() {}

#[gpu_timed(name = 3)]
fn number_as_name() {}

#[gpu_timed(level = "loud")]
fn unknown_level() {}

#[gpu_timed(cpu = true)]
fn flag_with_value() {}

#[gpu_timed(fields = 1)]
fn fields_without_list() {}

#[gpu_timed(fields(1 + 1))]
fn field_without_name() {}

#[gpu_timed(fields(a =))]
fn field_without_value() {}

#[gpu_timed(fields(x.len()))]
fn field_that_is_a_call() {}

#[gpu_timed(crate = "gputime")]
fn quoted_crate() {}

#[gpu_timed(parent = tracing::Span::current())]
fn other_parent() {}

fn main() {
    no_value();
    empty_value();
    quoted();
    number_as_name();
    unknown_level();
    flag_with_value();
    fields_without_list();
    field_without_name();
    field_without_value();
    field_that_is_a_call();
    quoted_crate();
    other_parent();
}
