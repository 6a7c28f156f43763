// Initialisation, failures and their text, and fault injection.
#include "call.h"

#include <pthread.h>

#include <atomic>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace cudakit::cpu {
namespace {

std::atomic<bool> is_initialized, is_forked;
thread_local Failure last_failure;

struct Injection {
  int calls_left = 0;
  CUresult status = CUDA_SUCCESS;
  const char* failed_call = nullptr;
};
thread_local Injection injection;

// A whole number from the environment, read once.
struct Setting {
  const char* name;
  int lowest, highest, value;
  bool is_valid = true;

  Setting(const char* name, int lowest, int highest, int standard)
      : name(name), lowest(lowest), highest(highest), value(standard) {
    const char* text = std::getenv(name);
    if (!text || !*text) return;
    char* end;
    long number = std::strtol(text, &end, 10);
    is_valid = !*end && lowest <= number && number <= highest;
    if (is_valid) value = number;
  }
};
const Setting devices_setting("CUDAKIT_CPU_DEVICES", 0, 16, 1);
// The standard is the version of NVIDIA's driver that this one was compared with.
const Setting version_setting("CUDAKIT_CPU_DRIVER_VERSION", 12000, CUDA_VERSION, 13000);

[[noreturn]] void fail_with(CUresult status, const char* format, va_list arguments) {
  char message[2048];
  std::vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  throw Failure{status, message};
}

// The caller cannot try these again, so an injected failure lets them take effect first.
bool releases(const char* name) {
  for (const char* verb :
       {"Destroy", "Free", "Unload", "Release", "Unmap", "Unregister", "Pop", "EndCapture"})
    if (std::strstr(name, verb) && !std::strstr(name, "Node")) return true;
  return false;
}

bool works_in_callback(const char* name) {
  for (const char* allowed : {"cuEventQuery", "cuEventRecord", "cuStreamQuery", "cuStreamIsCapturing",
                              "cuStreamGetCtx", "cuThreadExchangeStreamCaptureMode"})
    if (!std::strcmp(name, allowed)) return true;
  return false;
}

bool is_chosen_to_fail(const char* name) {
  // The exchange only swaps a thread's variable, and has no way to fail in NVIDIA's driver.
  if (!injection.calls_left || !std::strcmp(name, "cuThreadExchangeStreamCaptureMode")) return false;
  if (--injection.calls_left) return false;
  injection.failed_call = name;
  return true;
}

void run_call(const char* name, void (*run)(void*), void* closure) {
  require(!is_forked, CUDA_ERROR_NOT_INITIALIZED, "this process was forked after CUDA was initialised");
  require(is_initialized || !std::strcmp(name, "cuInit"), CUDA_ERROR_NOT_INITIALIZED,
          "cuInit has not been called");
  require(!current_call.is_in_callback || works_in_callback(name), CUDA_ERROR_NOT_PERMITTED,
          "a host callback must not call CUDA");
  current_call.is_doomed = is_chosen_to_fail(name);
  if (!current_call.is_doomed || releases(name)) {
    std::lock_guard<std::mutex> held(driver_lock);
    run(closure);
  }
  require(!current_call.is_doomed, injection.status, "an injected failure");
}

const char* name_of(CUresult status) {
#define CASE(name) \
  case name: return #name;
  switch (status) {
#include "statuses.inc"
  }
#undef CASE
  return nullptr;
}

CUresult get_error_name(CUresult status, const char** name) {
  if (name) *name = name_of(status);
  return name && *name ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

// Gives the detail of this thread's last failure if it had this status, so that callers need not know
// which driver they are on. That text lasts until the thread's next failure.
CUresult get_error_string(CUresult status, const char** text) {
  CUresult result = get_error_name(status, text);
  if (result == CUDA_SUCCESS && status == CUDA_SUCCESS)
    *text = "no error";
  else if (result == CUDA_SUCCESS && status == last_failure.status)
    *text = last_failure.message.c_str();
  return result;
}

CUresult get_version(int* version) {
  set_if_asked(version, driver_version());
  return version ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

// These work before cuInit, after a fork and in a callback.
template <class Function>
bool offer_unguarded(const char* name, Function* function) {
  return offer(name, reinterpret_cast<void*>(function), reinterpret_cast<void*>(function));
}
const bool are_offered = offer_unguarded("cuGetErrorName", get_error_name) &&
                         offer_unguarded("cuGetErrorString", get_error_string) &&
                         offer_unguarded("cuDriverGetVersion", get_version);

}  // namespace

int driver_version() { return version_setting.value; }
int device_count() { return devices_setting.value; }

void fail(CUresult status, const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  fail_with(status, format, arguments);
}

void require(bool holds, CUresult status, const char* format, ...) {
  if (holds) return;
  va_list arguments;
  va_start(arguments, format);
  fail_with(status, format, arguments);
}

void require(bool holds, const char* format, ...) {
  if (holds) return;
  va_list arguments;
  va_start(arguments, format);
  fail_with(CUDA_ERROR_INVALID_VALUE, format, arguments);
}

void lack(const char* feature) { fail(CUDA_ERROR_NOT_SUPPORTED, "the CPU device lacks %s", feature); }

void require_flags(unsigned long long flags, unsigned long long known) {
  require(!(flags & ~known), "the flags %#llx are unknown", flags & ~known);
}

CUresult enter(const char* name, bool uses_per_thread_stream, void (*run)(void*), void* closure) {
  current_call.name = name;
  current_call.uses_per_thread_stream = uses_per_thread_stream;
  try {
    run_call(name, run, closure);
    return CUDA_SUCCESS;
  } catch (Failure& failure) {
    last_failure = std::move(failure);
  } catch (const std::exception& error) {  // the host has run out of memory or threads
    last_failure = {CUDA_ERROR_OUT_OF_MEMORY, error.what()};
  }
  return last_failure.status;
}

ENTRY(cuInit, unsigned flags) {
  require_flags(flags, 0);
  for (const Setting& setting : {devices_setting, version_setting})
    require(setting.is_valid, "%s must be a whole number from %d to %d", setting.name, setting.lowest,
            setting.highest);
  require(device_count(), CUDA_ERROR_NO_DEVICE, "CUDAKIT_CPU_DEVICES is 0");
  if (!is_initialized.exchange(true)) pthread_atfork(nullptr, nullptr, [] { is_forked = true; });
}

// Makes this thread's nth call from now fail, or none if nth is 0.
EXPORTED void cudakitFailCall(int nth, CUresult status) { injection = {nth, status}; }

// The function that has been made to fail since cudakitFailCall, or null.
EXPORTED const char* cudakitFailedCall() { return injection.failed_call; }

}  // namespace cudakit::cpu
