// What XLA calls to run a kernel, on its own threads and without the GIL. Tracing has packed all but the buffers.
#pragma once

#include <cstring>
#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

#include "driver.h"
#include "xla_ffi.h"

namespace handler {

// Where one of XLA's buffers goes among the parameters: its address, or the bytes that it holds.
struct Binding {
  size_t parameter, index, size;
  bool is_result, is_by_value;
  // JAX may have no 64-bit types, so these say how to widen each word: 'f', 'i' or 'u'. Otherwise they are 0.
  char from, to;
};

struct Launch {
  std::string title;
  CUfunction function;
  CUlaunchConfig config;
  std::vector<CUlaunchAttribute> attributes;
  std::vector<std::string> parameters;
  std::vector<Binding> bindings;
  std::vector<uintptr_t> reports;  // The addresses of flags, each of which a failed bounds check sets.
  CUcontext context;               // Only on the CPU device, where XLA has none.
};

// Found beforehand, since finding one takes the GIL.
inline struct {
  decltype(&cuLaunchKernelEx) launch;
  decltype(&cuMemcpyDtoHAsync) copy_to_host;
  decltype(&cuStreamSynchronize) synchronize;
  decltype(&cuCtxPushCurrent) push_context;
  decltype(&cuCtxPopCurrent) pop_context;
  decltype(&cuGetErrorName) error_name;
  decltype(&cuGetErrorString) error_string;
  void (*lend)(uintptr_t, size_t);
  void (*take_back)(uintptr_t, size_t);
  std::string (*take_reports)();
} driver;

inline std::mutex lock;
// Never emptied, since nothing tells when XLA has dropped the last program that has a key.
inline auto& launches = *new std::unordered_map<uint64_t, Launch>;

inline void add(uint64_t key, const Launch& launch) {
  std::lock_guard held(lock);
  launches.emplace(key, launch);
}

inline const Launch* find(uint64_t key) {
  std::lock_guard held(lock);
  auto found = launches.find(key);
  return found == launches.end() ? nullptr : &found->second;
}

inline xla::Error* error(const xla::CallFrame& frame, const std::string& message) {
  xla::ErrorRequest request{{sizeof request}, message.c_str(), xla::internal_error};
  return frame.api->create_error(&request);
}

inline void* data_of(const xla::CallFrame& frame, const Binding& binding) {
  return (binding.is_result ? frame.results : frame.operands).items[binding.index]->data;
}

template <class Narrow>
void widen(const Binding& binding, char* value) {
  for (size_t word = binding.size / sizeof(Narrow); word--;) {
    Narrow narrow;
    std::memcpy(&narrow, value + word * sizeof narrow, sizeof narrow);
    if (binding.to == 'f') std::memcpy(value + word * 8, &static_cast<const double&>(narrow), 8);
    else std::memcpy(value + word * 8, &static_cast<const int64_t&>(narrow), 8);
  }
}

inline CUresult queue(const Launch& launch, const xla::CallFrame& frame, CUstream stream) {
  std::vector<std::string> values = launch.parameters;
  for (const Binding& binding : launch.bindings) {
    void* data = data_of(frame, binding);
    char* value = values[binding.parameter].data();
    if (!binding.is_by_value) {
      std::memcpy(value, &data, sizeof data);  // A tensor starts with its address too.
    } else if (launch.context) {
      std::memcpy(value, data, binding.size);
    } else {
      if (CUresult status = driver.copy_to_host(value, CUdeviceptr(data), binding.size, stream)) return status;
      if (CUresult status = driver.synchronize(stream)) return status;
    }
    if (binding.from == 'f') widen<float>(binding, value);
    if (binding.from == 'i') widen<int32_t>(binding, value);
    if (binding.from == 'u') widen<uint32_t>(binding, value);
  }
  std::vector<void*> pointers;
  pointers.reserve(values.size());
  for (std::string& value : values) pointers.push_back(value.data());
  CUlaunchConfig config = launch.config;
  config.hStream = stream;
  config.attrs = const_cast<CUlaunchAttribute*>(launch.attributes.data());
  CUresult status = driver.launch(&config, launch.function, pointers.data(), nullptr);
  return status || (!launch.context && launch.reports.empty()) ? status : driver.synchronize(stream);
}

inline xla::Error* run(const Launch& launch, const xla::CallFrame& frame, CUstream stream) {
  if (CUresult status = queue(launch, frame, stream)) {
    const char *name = nullptr, *meaning = nullptr;
    driver.error_name(status, &name);
    driver.error_string(status, &meaning);
    return error(frame, launch.title + ": " + (name ? name : "unknown status") + ": " + (meaning ? meaning : ""));
  }
  for (uintptr_t report : launch.reports)
    if (*reinterpret_cast<volatile unsigned*>(report)) return error(frame, driver.take_reports());
  return nullptr;
}

inline xla::Error* run_on_cpu_device(const Launch& launch, const xla::CallFrame& frame) {
  CUcontext context = launch.context;
  if (driver.push_context(context)) return error(frame, launch.title + ": its context has been destroyed");
  for (const Binding& binding : launch.bindings) driver.lend(uintptr_t(data_of(frame, binding)), binding.size);
  xla::Error* outcome = run(launch, frame, nullptr);
  for (const Binding& binding : launch.bindings) driver.take_back(uintptr_t(data_of(frame, binding)), binding.size);
  driver.pop_context(&context);
  return outcome;
}

inline xla::Error* handle(xla::CallFrame* frame) {
  if (xla::Extension* asked = frame->header.extension; asked && asked->type == xla::metadata_extension) {
    xla::Metadata& metadata = *reinterpret_cast<xla::MetadataRequest*>(asked)->metadata;
    metadata.version = {{sizeof(xla::Version)}, xla::major_version, xla::minor_version};
    metadata.traits = 0;
    return nullptr;
  }
  const Launch* launch = find(*static_cast<uint64_t*>(frame->attributes.values[0]->value));
  if (!launch) return error(*frame, "this process has not traced the cudakit.jax.call that this program runs");
  if (launch->context) return run_on_cpu_device(*launch, *frame);
  xla::StreamRequest request{{sizeof request}, frame->context};
  if (xla::Error* failure = frame->api->get_stream(&request)) return failure;
  return run(*launch, *frame, static_cast<CUstream>(request.stream));
}

}  // namespace handler
