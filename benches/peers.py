#!/usr/bin/env python3
"""What other tools read for a kernel of known length, and what Proton adds to a launch.

Needs a GPU, cupy, torch and triton. Run it beside `cargo bench -- bench cost`.
"""

import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median
from time import perf_counter

# The kernel of kernels/timing.cu, here so that this file can be copied to a GPU machine alone.
SOURCE = r"""
__device__ unsigned long long now_ns() {
    unsigned long long ns;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(ns));
    return ns;
}
extern "C" __global__ void spin(unsigned long long ns) {
    const unsigned long long start = now_ns();
    while (now_ns() - start < ns) {}
}
"""


def spin(microseconds):
    """A function that launches the kernel, which is compiled and loaded already."""
    import cupy
    import torch

    torch.zeros(1, device="cuda")
    kernel, arguments = cupy.RawKernel(SOURCE, "spin"), (cupy.uint64(1000 * microseconds),)

    def launch():
        kernel((1,), (1,), arguments)

    launch()
    torch.cuda.synchronize()
    return launch


def readings():
    from cupyx.profiler import benchmark
    from triton.testing import do_bench

    # Each with its own defaults.
    tools = {
        "triton.testing.do_bench": lambda launch: 1e3 * do_bench(launch, return_mode="median"),
        "cupyx.profiler.benchmark": lambda launch: 1e6 * median(benchmark(launch).gpu_times[0]),
    }
    print(f"{'tool':<26}{'spin µs':>8}{'reads µs':>10}{'took ms':>10}")
    for name, read in tools.items():
        # As for gputime, the first benchmark pays for start-up and is not shown.
        read(spin(10))
        for length in (2, 10, 100):
            launch = spin(length)
            began = perf_counter()
            reading = read(launch)
            print(f"{name:<26}{length:>8}{reading:>10.2f}{1e3 * (perf_counter() - began):>10.1f}")


def host_microseconds(launch, batch=200, rounds=31):
    """Batches are short enough that the launch queue never fills."""
    import torch

    def one_round():
        torch.cuda.synchronize()
        began = perf_counter()
        for _ in range(batch):
            launch()
        return 1e6 * (perf_counter() - began) / batch

    return median(one_round() for _ in range(rounds))


def proton():
    from triton import profiler

    launch = spin(0)

    def in_scope():
        with profiler.scope("spin"):
            launch()

    bare = host_microseconds(launch)
    with tempfile.TemporaryDirectory() as folder:
        profiler.start(str(Path(folder) / "profile"))
        profiled = host_microseconds(in_scope)
        profiler.finalize()
    print(f"Proton with a scope adds {profiled - bare:.2f} µs to a launch of {bare:.2f} µs.")


PARTS = {"readings": readings, "proton": proton}

if __name__ == "__main__":
    if len(sys.argv) == 1:
        # Once Proton has attached CUPTI, every launch in its process costs more.
        runs = [subprocess.run([sys.executable, __file__, part], check=False) for part in PARTS]
        sys.exit(any(run.returncode for run in runs))
    if sys.argv[1] not in PARTS:
        sys.exit(f"usage: {sys.argv[0]} [{' | '.join(PARTS)}]")
    PARTS[sys.argv[1]]()
