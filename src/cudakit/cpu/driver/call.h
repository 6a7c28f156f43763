// How a call enters the driver, and how it fails.
//
// One lock guards all of the driver's state. Each function that ENTRY defines holds it, and so does a
// stream's thread, except inside an Unlocked scope and while it waits. A function fails by throwing.
#pragma once

#include <mutex>
#include <string>
#include <type_traits>

#include "driver.h"

#define EXPORTED extern "C" __attribute__((visibility("default")))
#define PRINTF_LIKE(position) __attribute__((format(printf, position, position + 1)))

namespace cudakit::cpu {

// State that is never destroyed, because streams may still be running when the process exits.
template <class T>
T& immortal() {
  return *new T();
}

inline std::mutex& driver_lock = immortal<std::mutex>();

struct Unlocked {
  Unlocked() { driver_lock.unlock(); }
  Unlocked(const Unlocked&) = delete;
  ~Unlocked() { driver_lock.lock(); }
};

struct Failure {
  CUresult status = CUDA_SUCCESS;
  std::string message;
};

[[noreturn]] PRINTF_LIKE(2) void fail(CUresult status, const char* format, ...);
PRINTF_LIKE(3) void require(bool holds, CUresult status, const char* format, ...);
// Fails with CUDA_ERROR_INVALID_VALUE.
PRINTF_LIKE(2) void require(bool holds, const char* format, ...);
// Fails with CUDA_ERROR_NOT_SUPPORTED.
[[noreturn]] void lack(const char* feature);
void require_flags(unsigned long long flags, unsigned long long known);

// What a pointer argument points to.
template <class T>
T& at(T* pointer) {
  require(pointer, "a pointer argument is null");
  return *pointer;
}

template <class T>
void set_if_asked(T* output, std::remove_cv_t<T> value) {
  if (output) *output = value;
}

// Fills an output whose type depends on the attribute that was asked for.
template <class T>
void store(void* output, T value) {
  at(static_cast<T*>(output)) = value;
}

struct CurrentCall {
  const char* name = "";
  bool uses_per_thread_stream = false;  // what a null stream means
  bool is_doomed = false;               // fault injection will fail it once it has released what it should
  bool is_in_callback = false;
};
inline thread_local CurrentCall current_call;

int driver_version();  // 1000 * major + 10 * minor
int device_count();

CUresult enter(const char* name, bool uses_per_thread_stream, void (*run)(void*), void* closure);
bool offer(const char* name, void* legacy_variant, void* per_thread_variant);

template <auto body, class Signature>
struct Entry;

template <auto body, class... Arguments>
struct Entry<body, CUresult(Arguments...)> {
  static_assert(std::is_same_v<decltype(body), void (*)(Arguments...)>, "driver.h has other parameters");
  static inline const char* name;

  static CUresult call(bool uses_per_thread_stream, Arguments... arguments) {
    auto closure = [&] { body(arguments...); };
    auto run = [](void* erased) { (*static_cast<decltype(closure)*>(erased))(); };
    return enter(name, uses_per_thread_stream, run, &closure);
  }
  static CUresult legacy(Arguments... arguments) { return call(false, arguments...); }
  static CUresult per_thread(Arguments... arguments) { return call(true, arguments...); }

  static bool offer_as(const char* public_name) {
    name = public_name;
    return offer(name, reinterpret_cast<void*>(legacy), reinterpret_cast<void*>(per_thread));
  }
};

// Begins the definition of a driver function, which other ones may call as NAME_body.
#define ENTRY(name, ...)                                                                       \
  static void name##_body(__VA_ARGS__);                                                        \
  static const bool name##_is_offered = Entry<name##_body, decltype(::name)>::offer_as(#name); \
  static void name##_body(__VA_ARGS__)

}  // namespace cudakit::cpu
