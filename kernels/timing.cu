// Kernels whose behaviour is known in advance, to check a timer against.

static __device__ unsigned long long now_ns() {
    unsigned long long ns;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(ns));
    return ns;
}

static __device__ void busy_wait(unsigned long long ns) {
    const unsigned long long start = now_ns();
    while (now_ns() - start < ns) {
    }
}

// Runs for `ns` nanoseconds on the GPU's own clock.
extern "C" __global__ void spin(unsigned long long ns) { busy_wait(ns); }

// The buffer is never touched: passing it is what makes cudarc order the launch across streams.
extern "C" __global__ void spin_on(unsigned long long ns, float* buffer) { busy_wait(ns); }

// Leaves the context with the sticky error 700. The address is aligned, or the error would be 716.
extern "C" __global__ void fault() { *reinterpret_cast<volatile int*>(16) = 1; }
