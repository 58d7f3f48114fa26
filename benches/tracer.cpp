// The least that a CUPTI tracer can do: kernel records and a launch callback. It shares no code
// with gputime, and is the baseline for the CUPTI engine's cost and a check on its sums.
//
// Load it with CUDA_INJECTION64_PATH. At exit it prints the kernels' count and summed time. With
// TRACER_ONLY_SUBSCRIBES set it records nothing, and shows what it costs to have CUPTI there at all.
#include <cupti.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>

namespace {
constexpr size_t kBufferBytes = 4 << 20;
std::atomic<unsigned long long> kernels, nanoseconds;
thread_local volatile uint32_t latest_id;

void lend(uint8_t** buffer, size_t* size, size_t* most_records) {
  *buffer = static_cast<uint8_t*>(std::malloc(kBufferBytes));
  *size = kBufferBytes;
  *most_records = 0;
}

void add_up(CUcontext, uint32_t, uint8_t* buffer, size_t, size_t used) {
  CUpti_Activity* record = nullptr;
  while (cuptiActivityGetNextRecord(buffer, used, &record) == CUPTI_SUCCESS) {
    const auto* kernel = reinterpret_cast<const CUpti_ActivityKernel9*>(record);
    kernels += 1;
    nanoseconds += kernel->end - kernel->start;
  }
  std::free(buffer);
}

void on_launch(void*, CUpti_CallbackDomain, CUpti_CallbackId, const void* data) {
  latest_id = static_cast<const CUpti_CallbackData*>(data)->correlationId;
}

void print_totals() {
  cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
  std::fprintf(stderr, "tracer: %llu kernels, %llu ns\n", kernels.load(), nanoseconds.load());
}
}  // namespace

extern "C" int InitializeInjection() {
  CUpti_SubscriberHandle subscriber;
  if (std::getenv("TRACER_ONLY_SUBSCRIBES")) return !cuptiSubscribe(&subscriber, on_launch, nullptr);
  const bool failed =
      cuptiSubscribe(&subscriber, on_launch, nullptr) ||
      cuptiEnableCallback(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel) ||
      cuptiActivityRegisterCallbacks(lend, add_up) ||
      cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
  std::atexit(print_totals);
  return !failed;
}
