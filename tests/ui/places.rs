use gputime::gpu_timed;

#[gpu_timed]
const fn constant() {}

#[gpu_timed]
struct Model;

#[gpu_timed(name = "all")]
impl Model {
    fn forward(&self) {}
}

trait Layer {
    #[gpu_timed]
    fn required(&self);
}

#[gpu_timed(cpu)]
impl Layer for Model {
    #[gpu_timed(level = "loud")]
    fn required(&self) {}
}

fn main() {
    constant();
    Model.forward();
    Model.required();
}
