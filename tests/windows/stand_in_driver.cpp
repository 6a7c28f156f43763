// Stands in for nvcuda.dll and nvml.dll. It runs no kernel: it records what each launch hands it.
// Device memory is host memory, and a kernel's parameters lie where its cubin says.
#include <windows.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <string>
#include <vector>

#include "driver.h"

#define EXPORTED extern "C" __declspec(dllexport)

namespace {

template <class T>
T read(const char* where) {
  T value;
  std::memcpy(&value, where, sizeof value);
  return value;
}

template <class T, class Value>
CUresult give(T* where, Value value) {
  if (where) *where = (T)value;
  return CUDA_SUCCESS;
}

struct Kernel {
  std::string name;
  std::map<size_t, std::pair<size_t, size_t>> parameters;  // The offset and the size, by position.
};
using Library = std::map<std::string, Kernel>;

// The section ".nv.info.NAME" is a list of attributes, and has one of kind 0x17 for each parameter.
Library* read_cubin(const char* elf) {
  const char* sections = elf + read<uint64_t>(elf + 40);
  const char* names = elf + read<uint64_t>(sections + 64 * read<uint16_t>(elf + 62) + 24);
  const std::string prefix = ".nv.info.";
  auto* library = new Library;
  for (const char* section = sections; section < sections + 64 * read<uint16_t>(elf + 60); section += 64) {
    std::string name = names + read<uint32_t>(section);
    if (name.rfind(prefix, 0)) continue;
    Kernel& kernel = (*library)[name.substr(prefix.size())];
    kernel.name = name.substr(prefix.size());
    const char *at = elf + read<uint64_t>(section + 24), *end = at + read<uint64_t>(section + 32);
    for (; at < end; at += 4 + (at[0] == 4 ? read<uint16_t>(at + 2) : 0))
      if (at[1] == 0x17)
        kernel.parameters[read<uint16_t>(at + 8)] = {read<uint16_t>(at + 10), read<uint32_t>(at + 12) >> 18};
  }
  return library;
}

// What test_launches.py reads.
struct Launch {
  char kernel[256];
  unsigned shape[7], is_graph;  // The grid, the block and the shared bytes.
  CUstream stream;
  size_t size;
  char parameters[4096];
} last_launch;

Launch describe(CUfunction function, const unsigned* shape, void** arguments) {
  const Kernel& kernel = *reinterpret_cast<Kernel*>(function);
  Launch launch{};
  kernel.name.copy(launch.kernel, sizeof launch.kernel - 1);
  std::copy_n(shape, 7, launch.shape);
  for (auto [position, place] : kernel.parameters) {
    std::memcpy(launch.parameters + place.first, arguments[position], place.second);
    launch.size = place.first + place.second;
  }
  return launch;
}

CUresult run(Launch launch, CUstream stream, bool is_graph) {
  launch.stream = stream, launch.is_graph = is_graph;
  last_launch = launch;
  // `cudakit doctor` checks the result of its kernel.
  if (launch.kernel == std::string("squares"))
    for (unsigned thread = 0; thread < launch.shape[3]; ++thread) read<int*>(launch.parameters)[thread] = thread * thread;
  return CUDA_SUCCESS;
}

// A graph, its one node and its executable are all the same Launch.
CUresult set_node(void* graph, const CUDA_KERNEL_NODE_PARAMS* node) {
  return give(static_cast<Launch*>(graph), describe(node->func, &node->gridDimX, node->kernelParams));
}

CUresult copy(uintptr_t target, uintptr_t source, size_t size) {
  std::memmove(reinterpret_cast<void*>(target), reinterpret_cast<void*>(source), size);
  return CUDA_SUCCESS;
}

template <class T>
CUresult fill(CUdeviceptr start, T value, size_t count, CUstream) {
  std::fill_n(reinterpret_cast<T*>(start), count, value);
  return CUDA_SUCCESS;
}

const std::map<int, int> device_attributes = {
    {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 9},
    {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 1024},
    {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK, 48 << 10},
    {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 48 << 10},
    {CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, 1},
    {CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, 1},
    {CU_DEVICE_ATTRIBUTE_WARP_SIZE, 32},
};
const auto primary = reinterpret_cast<CUcontext>(0x7'0000'0000);  // Handles do not fit in a `long`.
uintptr_t last_handle = 0x8'0000'0000;
thread_local CUcontext contexts[16];
thread_local int depth;
ULONGLONG busy_until;

CUresult error_name(CUresult status, const char** name) {
#define STATUS(each) \
  if (status == each) return give(name, #each);
  CUDAKIT_DRIVER_STATUSES(STATUS)
  return CUDA_ERROR_INVALID_VALUE;
}

// The compiler checks each of these against the function's declaration.
#define DEFINE(name, ...) {#name, reinterpret_cast<void*>(static_cast<decltype(&name)>(__VA_ARGS__))}
#define SUCCEEDS(name) DEFINE(name, [](auto...) { return CUDA_SUCCESS; })
#define GIVES(name, value) DEFINE(name, [](auto* where, auto...) { return give(where, value); })
#define GIVES_SECOND(name, value) DEFINE(name, [](auto, auto* where, auto...) { return give(where, value); })
const std::map<std::string, void*> functions = {
    SUCCEEDS(cuInit),
    GIVES(cuDriverGetVersion, 13000),
    DEFINE(cuGetErrorName, error_name),
    DEFINE(cuGetErrorString, error_name),

    GIVES(cuDeviceGetCount, 1),
    GIVES(cuDeviceTotalMem, 80ULL << 30),
    DEFINE(cuDeviceGetName, [](char* name, int, int) { return std::strcpy(name, "Stand-in"), CUDA_SUCCESS; }),
    DEFINE(cuDeviceGetAttribute, [](int* value, auto which, int) {
      return give(value, device_attributes.count(which) ? device_attributes.at(which) : 0);
    }),
    GIVES(cuDevicePrimaryCtxRetain, primary),
    DEFINE(cuDevicePrimaryCtxGetState, [](int, unsigned* flags, int* active) { return give(flags, 0), give(active, 1); }),

    GIVES(cuCtxGetCurrent, contexts[depth]),
    DEFINE(cuCtxSetCurrent, [](CUcontext context) { return give(&contexts[depth], context); }),
    DEFINE(cuCtxPushCurrent, [](CUcontext context) { return give(&contexts[++depth], context); }),
    DEFINE(cuCtxPopCurrent, [](CUcontext* context) { return give(context, contexts[depth--]); }),
    GIVES(cuCtxGetDevice, 0),
    GIVES(cuCtxGetFlags, 0),
    GIVES_SECOND(cuCtxGetId, 1),
    SUCCEEDS(cuCtxSynchronize),
    SUCCEEDS(cuThreadExchangeStreamCaptureMode),

    GIVES(cuStreamCreate, ++last_handle),
    GIVES(cuStreamCreateWithPriority, ++last_handle),
    GIVES_SECOND(cuStreamGetCtx, primary),
    GIVES_SECOND(cuStreamGetCaptureInfo, CU_STREAM_CAPTURE_STATUS_NONE),
    GIVES_SECOND(cuStreamIsCapturing, CU_STREAM_CAPTURE_STATUS_NONE),
    DEFINE(cuStreamGetId, [](CUstream stream, auto* id) { return give(id, stream); }),
    DEFINE(cuStreamQuery, [](CUstream) { return GetTickCount64() < busy_until ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS; }),
    SUCCEEDS(cuStreamSynchronize),
    SUCCEEDS(cuStreamWaitEvent),
    SUCCEEDS(cuStreamDestroy),
    GIVES(cuEventCreate, ++last_handle),
    SUCCEEDS(cuEventRecord),
    SUCCEEDS(cuEventQuery),
    SUCCEEDS(cuEventSynchronize),
    SUCCEEDS(cuEventDestroy),

    GIVES(cuDeviceGetMemPool, primary),
    SUCCEEDS(cuMemPoolGetAttribute),
    SUCCEEDS(cuMemPoolSetAttribute),
    DEFINE(cuMemAllocFromPoolAsync, [](CUdeviceptr* start, size_t size, auto...) {
      return give(start, VirtualAlloc(nullptr, size, MEM_COMMIT | MEM_RESERVE | MEM_TOP_DOWN, PAGE_READWRITE));
    }),
    DEFINE(cuMemFreeAsync, [](CUdeviceptr start, CUstream) {
      return VirtualFree(reinterpret_cast<void*>(start), 0, MEM_RELEASE) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
    }),
    // Every address is in the memory of device 0.
    DEFINE(cuPointerGetAttributes, [](unsigned count, CUpointer_attribute* asked, void** answers, CUdeviceptr) {
      for (unsigned i = 0; i < count; ++i)
        give(static_cast<int*>(answers[i]), asked[i] == CU_POINTER_ATTRIBUTE_MEMORY_TYPE ? CU_MEMORYTYPE_DEVICE : 0);
      return CUDA_SUCCESS;
    }),
    SUCCEEDS(cuMemHostRegister),
    DEFINE(cuMemHostGetDevicePointer, [](CUdeviceptr* start, void* host, unsigned) { return give(start, host); }),
    DEFINE(cuMemcpyAsync, [](auto to, auto from, size_t size, auto) { return copy(to, from, size); }),
    DEFINE(cuMemcpyDtoH, [](auto to, auto from, size_t size) { return copy(uintptr_t(to), from, size); }),
    DEFINE(cuMemcpyHtoDAsync, [](auto to, auto from, size_t size, auto) { return copy(to, uintptr_t(from), size); }),
    DEFINE(cuMemsetD8Async, fill),
    DEFINE(cuMemsetD16Async, fill),
    DEFINE(cuMemsetD32Async, fill),

    DEFINE(cuLibraryLoadData, [](CUlibrary* library, const void* code, auto...) {
      if (std::memcmp(code, "\177ELF", 4)) return CUDA_ERROR_INVALID_IMAGE;
      return give(library, read_cubin(static_cast<const char*>(code)));
    }),
    SUCCEEDS(cuLibraryUnload),
    DEFINE(cuLibraryGetKernel, [](CUkernel* kernel, CUlibrary library, const char* name) {
      Library& kernels = *reinterpret_cast<Library*>(library);
      return kernels.count(name) ? give(kernel, &kernels[name]) : CUDA_ERROR_NOT_FOUND;
    }),
    DEFINE(cuKernelGetFunction, [](CUfunction* function, CUkernel kernel) { return give(function, kernel); }),
    DEFINE(cuKernelGetAttribute, [](int* value, auto which, auto...) {
      return give(value, which == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK ? 1024 : 0);
    }),
    SUCCEEDS(cuKernelSetAttribute),
    DEFINE(cuKernelGetParamInfo, [](CUkernel kernel, size_t position, size_t* offset, size_t* size) {
      auto& parameters = reinterpret_cast<Kernel*>(kernel)->parameters;
      if (!parameters.count(position)) return CUDA_ERROR_INVALID_VALUE;
      return give(offset, parameters[position].first), give(size, parameters[position].second);
    }),

    DEFINE(cuLaunchKernelEx, [](const CUlaunchConfig* config, CUfunction kernel, void** arguments, void**) {
      return run(describe(kernel, &config->gridDimX, arguments), config->hStream, false);
    }),
    DEFINE(cuLaunchKernel, [](auto kernel, auto a, auto b, auto c, auto x, auto y, auto z, auto shared, auto stream,
                              void** arguments, void**) {
      const unsigned shape[] = {a, b, c, x, y, z, shared};
      return run(describe(kernel, shape, arguments), stream, false);
    }),
    GIVES(cuGraphCreate, new Launch),
    DEFINE(cuGraphAddKernelNode, [](auto* node, CUgraph graph, auto, auto, auto* launch) {
      return give(node, graph), set_node(graph, launch);
    }),
    DEFINE(cuGraphInstantiate, [](auto* executable, CUgraph graph, auto) { return give(executable, graph); }),
    DEFINE(cuGraphExecKernelNodeSetParams, [](CUgraphExec graph, auto, auto* launch) { return set_node(graph, launch); }),
    DEFINE(cuGraphLaunch, [](CUgraphExec graph, CUstream stream) {
      return run(*reinterpret_cast<Launch*>(graph), stream, true);
    }),
    SUCCEEDS(cuGraphExecDestroy),
    SUCCEEDS(cuGraphDestroy),

    // Windows passes a large struct by the address of a copy, where Linux puts it on the stack.
    DEFINE(cuIpcOpenMemHandle, [](CUdeviceptr* start, CUipcMemHandle handle, unsigned flags) {
      return give(start, read<uint64_t>(handle.reserved + 56) + flags);
    }),
};

}  // namespace

// The test's view of it.
EXPORTED Launch* stand_in_last_launch() { return &last_launch; }
EXPORTED void stand_in_stay_busy(unsigned milliseconds) { busy_until = GetTickCount64() + milliseconds; }

EXPORTED CUresult cuDriverGetVersion(int* version) { return give(version, 13000); }

EXPORTED CUresult cuGetProcAddress_v2(const char* symbol, void** address, int version, cuuint64_t, void*) {
#define DECLARATION(name, symbol, first_version) {#name, symbol, first_version},
  static const struct { const char *name, *symbol; int version; } declarations[] = {CUDAKIT_DRIVER_FUNCTIONS(DECLARATION)};
  *address = nullptr;
  for (const auto& each : declarations)
    if (!std::strcmp(each.symbol, symbol) && each.version <= version && functions.count(each.name))
      *address = functions.at(each.name);
  return CUDA_SUCCESS;
}

EXPORTED int nvmlDeviceGetCpuAffinity(void*, unsigned count, unsigned long* words) {
  for (unsigned i = 0; i < count; ++i) words[i] = 0x80000000 + i;
  return 0;
}

// With this variable, the machine has no driver.
extern "C" BOOL WINAPI DllMain(HINSTANCE, DWORD, void*) { return !GetEnvironmentVariableA("WITHOUT_A_DRIVER", nullptr, 0); }
