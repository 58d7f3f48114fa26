// Ordinary work for the examples to time.

constexpr unsigned REDUCE_BLOCK = 256;
constexpr unsigned TILE = 32;

// y = a * x + y, one thread an element.
extern "C" __global__ void saxpy(float a, const float* x, float* y, unsigned n) {
    const size_t i = size_t(blockIdx.x) * blockDim.x + threadIdx.x;
    if (i < n) y[i] = a * x[i] + y[i];
}

// Adds the sum of x to out[0]. Blocks of 256 threads, any number of them.
extern "C" __global__ void reduce_sum(const float* x, float* out, unsigned n) {
    __shared__ float partial[REDUCE_BLOCK];
    const size_t stride = size_t(gridDim.x) * REDUCE_BLOCK;
    float sum = 0.0f;
    for (size_t i = size_t(blockIdx.x) * REDUCE_BLOCK + threadIdx.x; i < n; i += stride) sum += x[i];
    partial[threadIdx.x] = sum;
    for (unsigned half = REDUCE_BLOCK / 2; half > 0; half /= 2) {
        __syncthreads();
        if (threadIdx.x < half) partial[threadIdx.x] += partial[threadIdx.x + half];
    }
    if (threadIdx.x == 0) atomicAdd(out, partial[0]);
}

// c = a * b, all n by n and row-major. Blocks of 32 by 32 threads, one thread an element of c.
extern "C" __global__ void __launch_bounds__(TILE * TILE)
matmul(const float* a, const float* b, float* c, unsigned n) {
    __shared__ float a_tile[TILE][TILE];
    __shared__ float b_tile[TILE][TILE];
    const unsigned x = threadIdx.x, y = threadIdx.y;
    const size_t row = blockIdx.y * TILE + y, column = blockIdx.x * TILE + x;
    float sum = 0.0f;
    // Threads past the edge stay in the loop, loading zeros, because every thread must reach the barriers.
    for (size_t base = 0; base < n; base += TILE) {
        a_tile[y][x] = row < n && base + x < n ? a[row * n + base + x] : 0.0f;
        b_tile[y][x] = column < n && base + y < n ? b[(base + y) * n + column] : 0.0f;
        __syncthreads();
        for (unsigned k = 0; k < TILE; ++k) sum += a_tile[y][k] * b_tile[k][x];
        __syncthreads();
    }
    if (row < n && column < n) c[row * n + column] = sum;
}

// Slides a square filter of side 2 * radius + 1, unflipped, over a zero-padded image.
// Blocks of 16 by 16 threads, one thread a pixel.
extern "C" __global__ void convolve(const float* image, const float* filter, float* out,
                                    unsigned width, unsigned height, unsigned radius) {
    const unsigned x = blockIdx.x * blockDim.x + threadIdx.x;
    const unsigned y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;
    const unsigned side = 2 * radius + 1;
    float sum = 0.0f;
    for (unsigned j = 0; j < side; ++j) {
        for (unsigned i = 0; i < side; ++i) {
            // Left of or above the image these wrap round, so one comparison covers both edges.
            const unsigned u = x + i - radius, v = y + j - radius;
            if (u < width && v < height) sum += image[size_t(v) * width + u] * filter[j * side + i];
        }
    }
    out[size_t(y) * width + x] = sum;
}
