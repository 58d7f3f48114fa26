#!/usr/bin/env python3
"""What other tools read for a kernel of known length, what Proton adds to a launch, and what
PyTorch's profiler adds to a model.

Needs a GPU, cupy, torch and triton. Run it beside `cargo bench -- bench cost`.
"""

import os
import subprocess
import sys
import tempfile
from functools import cache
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


def llama_request():
    """A function that decodes 16 tokens, with a model of the shape of that in examples/candle."""
    import torch
    from torch.nn.functional import linear, rms_norm, scaled_dot_product_attention, silu

    def random(*shape):
        return 0.02 * torch.randn(shape, device="cuda", dtype=torch.bfloat16)

    def rotated(x):
        first, second = x.chunk(2, dim=-1)
        return x * cos + torch.cat((-second, first), dim=-1) * sin

    shapes = [(2048, 2048), (512, 2048), (512, 2048), (2048, 2048), (8192, 2048), (8192, 2048), (2048, 8192)]
    layers = [[random(*shape) for shape in shapes] for _ in range(16)]
    words, norm, cos, sin, prompt = random(128_256, 2048), random(2048), random(64), random(64), random(1, 8, 256, 64)

    def request():
        token, caches = 0, [[prompt, prompt] for _ in layers]
        for _ in range(16):
            x = words[token].view(1, 1, -1)
            for (*attention, out, gate, up, down), cache in zip(layers, caches):
                normed = rms_norm(x, (2048,), norm)
                q, k, v = (linear(normed, w).view(1, -1, 1, 64) for w in attention)
                cache[:] = torch.cat((cache[0], rotated(k)), dim=2), torch.cat((cache[1], v), dim=2)
                x = x + linear(scaled_dot_product_attention(rotated(q), *cache, enable_gqa=True).view(1, 1, -1), out)
                normed = rms_norm(x, (2048,), norm)
                x = x + linear(silu(linear(normed, gate)) * linear(normed, up), down)
            token = linear(rms_norm(x, (2048,), norm), words).argmax().item()

    return request


def torch_profiler():
    """A host's speed drifts, so a second process that never profiles takes turns with this one."""
    from multiprocessing import get_context

    from torch.profiler import ProfilerActivity, profile

    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[4:8] or os.sched_getaffinity(0))
    with get_context("spawn").Pool(1) as control:

        def slowdown():
            return median(request_seconds() / control.apply(request_seconds) for _ in range(11))

        before = slowdown()
        with profile(activities=[ProfilerActivity.CUDA]):
            kernels = slowdown() / before - 1
        with profile():
            during = slowdown() / before - 1
            stopping = perf_counter()
        stopping, after = perf_counter() - stopping, slowdown() / before - 1
        step = 1e3 * control.apply(request_seconds) / 16
    print(
        f"torch.profiler adds {during:+.1%} to a step of {step:.2f} ms, or {kernels:+.1%} with CUDA activity "
        f"alone. It takes {stopping:.1f} s to stop, and then adds {after:+.1%}."
    )


@cache
def warm_request():
    request = llama_request()
    request()
    return request


def request_seconds():
    request, began = warm_request(), perf_counter()
    request()
    return perf_counter() - began


PARTS = {"readings": readings, "proton": proton, "torch": torch_profiler}

if __name__ == "__main__":
    if len(sys.argv) == 1:
        # Once Proton has attached CUPTI, every launch in its process costs more.
        runs = [subprocess.run([sys.executable, __file__, part], check=False) for part in PARTS]
        sys.exit(any(run.returncode for run in runs))
    if sys.argv[1] not in PARTS:
        sys.exit(f"usage: {sys.argv[0]} [{' | '.join(PARTS)}]")
    PARTS[sys.argv[1]]()
