// Kernels that steer the work round them. They need compute capability 9.0.

extern "C" __device__ void cudaGraphSetConditional(unsigned long long handle, unsigned int value);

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

static __device__ unsigned int laps;

// The body of a graph's while node, which it ends at every tenth lap.
extern "C" __global__ void spin_lap(unsigned long long ns, unsigned long long condition) {
    busy_wait(ns);
    cudaGraphSetConditional(condition, ++laps % 10 != 0);
}

// Lets a programmatic dependent start at once.
extern "C" __global__ void spin_producer(unsigned long long ns) {
    asm volatile("griddepcontrol.launch_dependents;");
    busy_wait(ns);
}

// Waits for the kernel before it to end, and then runs for `ns`.
extern "C" __global__ void spin_consumer(unsigned long long ns) {
    asm volatile("griddepcontrol.wait;");
    busy_wait(ns);
}
