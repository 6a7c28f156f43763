// The driver calls of each row, in a C loop. Each function returns the first failing status, or 0.

#include <Python.h>

#include <map>

#include "driver.h"

#define FUNCTIONS(X)                                                                                       \
  X(cuLaunchKernel) X(cuEventRecord) X(cuEventCreate) X(cuEventDestroy) X(cuStreamSynchronize)             \
  X(cuMemAllocFromPoolAsync) X(cuMemFreeAsync) X(cuMemcpyAsync) X(cuGraphLaunch) X(cuDeviceGetAttribute) \
  X(cuStreamBeginCapture) X(cuStreamEndCapture) X(cuGraphInstantiateWithFlags) X(cuGraphCreate)                  \
  X(cuGraphAddKernelNode) X(cuGraphExecKernelNodeSetParams)
#define DECLARE(name) static decltype(&name) p_##name;
FUNCTIONS(DECLARE)

#define REPEAT(...)                                             \
  for (int round = 0; round < count; ++round) {                 \
    if (CUresult status = (__VA_ARGS__)) return status;         \
  }                                                             \
  return 0

// One of the loops, and its arguments after the count.
struct Bound {
  int (*loop)(int, void*, void*, void*, void*);
  void* words[4];
};

static PyObject* run_once(PyObject* bytes, PyObject*) {
  const Bound& bound = *reinterpret_cast<const Bound*>(PyBytes_AS_STRING(bytes));
  PyThreadState* state = PyEval_SaveThread();
  const int status = bound.loop(1, bound.words[0], bound.words[1], bound.words[2], bound.words[3]);
  PyEval_RestoreThread(state);
  return PyLong_FromLong(status);
}

// The driver's cheaper route: a kept graph of one node, whose arguments are set before each launch.
struct Kept {
  CUgraphExec executable = nullptr;
  CUgraphNode node;
  CUDA_KERNEL_NODE_PARAMS params;

  static Kept& of(CUfunction kernel, void** parameters) {
    static std::map<CUfunction, Kept> all;
    Kept& kept = all[kernel];
    kept.params = {kernel, 1, 1, 1, 1, 1, 1, 0, parameters};
    CUgraph graph;
    if (!kept.executable && !p_cuGraphCreate(&graph, 0) && !p_cuGraphAddKernelNode(&kept.node, graph, 0, 0, &kept.params))
      p_cuGraphInstantiateWithFlags(&kept.executable, graph, 0);
    return kept;
  }

  CUresult launch(CUstream stream) {
    return p_cuGraphExecKernelNodeSetParams(executable, node, &params) ?: p_cuGraphLaunch(executable, stream);
  }
};

extern "C" {

// The least that a Python library can do for a call that may block: it reads no argument, and checks nothing.
PyObject* bare_function(PyObject* bound) {
  static PyMethodDef definition{"bare", run_once, METH_O};
  return PyCFunction_New(&definition, bound);
}

void resolve(void* (*address_of)(const char*)) {
#define RESOLVE(name) p_##name = reinterpret_cast<decltype(&name)>(address_of(#name));
  FUNCTIONS(RESOLVE)
}

// `changing` is one of the arguments.
int launch(int count, CUstream stream, CUfunction kernel, void** parameters, int* changing) {
  REPEAT(++*changing, p_cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, parameters, nullptr));
}

int launch_kept(int count, CUstream stream, CUfunction kernel, void** parameters, int* changing) {
  Kept& kept = Kept::of(kernel, parameters);
  REPEAT(++*changing, kept.launch(stream));
}

int launch_and_wait(int count, CUstream stream, CUfunction kernel, void** parameters, int* changing) {
  REPEAT(CUresult(launch(1, stream, kernel, parameters, changing)) ?: p_cuStreamSynchronize(stream));
}

int launch_and_wait_kept(int count, CUstream stream, CUfunction kernel, void** parameters, int* changing) {
  Kept& kept = Kept::of(kernel, parameters);
  REPEAT(++*changing, kept.launch(stream) ?: p_cuStreamSynchronize(stream));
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
  int unused = 0;
  return p_cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED)
      ?: launch(count, stream, kernel, parameters, &unused)
      ?: p_cuStreamEndCapture(stream, graph) ?: p_cuGraphInstantiateWithFlags(executable, *graph, 0);
}

int get_attribute(int count) {
  int value;
  REPEAT(p_cuDeviceGetAttribute(&value, CU_DEVICE_ATTRIBUTE_WARP_SIZE, 0));
}
}
