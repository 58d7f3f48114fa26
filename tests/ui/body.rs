use gputime::gpu_timed;

#[gpu_timed]
fn misspelt() {
    strem.synchronize().unwrap();
}

#[gpu_timed]
async fn wrong_result() -> u8 {
    "text"
}

fn main() {}
