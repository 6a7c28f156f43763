// The driver calls of each row, in a C loop. Each function returns the first failing status, or 0.

#include "driver.h"

#define FUNCTIONS(X)                                                                                       \
  X(cuLaunchKernel) X(cuEventRecord) X(cuEventCreate) X(cuEventDestroy) X(cuStreamSynchronize)             \
  X(cuMemAllocFromPoolAsync) X(cuMemFreeAsync) X(cuMemcpyAsync) X(cuGraphLaunch) X(cuDeviceGetAttribute) \
  X(cuStreamBeginCapture) X(cuStreamEndCapture) X(cuGraphInstantiateWithFlags)
#define DECLARE(name) static decltype(&name) p_##name;
FUNCTIONS(DECLARE)

#define REPEAT(...)                                             \
  for (int round = 0; round < count; ++round) {                 \
    if (CUresult status = (__VA_ARGS__)) return status;         \
  }                                                             \
  return 0

extern "C" {

void resolve(void* (*address_of)(const char*)) {
#define RESOLVE(name) p_##name = reinterpret_cast<decltype(&name)>(address_of(#name));
  FUNCTIONS(RESOLVE)
}

int launch(int count, CUstream stream, CUfunction kernel, void** parameters) {
  REPEAT(p_cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, parameters, nullptr));
}

int launch_and_wait(int count, CUstream stream, CUfunction kernel) {
  REPEAT(p_cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, nullptr, nullptr) ?: p_cuStreamSynchronize(stream));
}

int record(int count, CUstream stream, CUevent event) { REPEAT(p_cuEventRecord(event, stream)); }

int create_event(int count) {
  CUevent event;
  REPEAT(p_cuEventCreate(&event, CU_EVENT_DISABLE_TIMING) ?: p_cuEventDestroy(event));
}

int synchronize(int count, CUstream stream) { REPEAT(p_cuStreamSynchronize(stream)); }

int allocate(int count, CUstream stream, CUmemoryPool pool, size_t size) {
  CUdeviceptr address;
  REPEAT(p_cuMemAllocFromPoolAsync(&address, size, pool, stream) ?: p_cuMemFreeAsync(address, stream));
}

int copy(int count, CUstream stream, CUdeviceptr to, CUdeviceptr from, size_t size) {
  REPEAT(p_cuMemcpyAsync(to, from, size, stream));
}

int launch_graph(int count, CUstream stream, CUgraphExec graph) { REPEAT(p_cuGraphLaunch(graph, stream)); }

int capture_graph(int count, CUstream stream, CUfunction kernel, void** parameters, CUgraph* graph,
                  CUgraphExec* executable) {
  return p_cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED)
      ?: launch(count, stream, kernel, parameters)
      ?: p_cuStreamEndCapture(stream, graph) ?: p_cuGraphInstantiateWithFlags(executable, *graph, 0);
}

int get_attribute(int count) {
  int value;
  REPEAT(p_cuDeviceGetAttribute(&value, CU_DEVICE_ATTRIBUTE_WARP_SIZE, 0));
}
}
