// How a call enters the driver, and how tests make one fail.
//
// One lock guards all of the driver's state. Each function that is offered holds it, and so does a
// stream's thread, except inside an Unlocked scope and while it waits.
#pragma once

#include <atomic>
#include <cstring>
#include <map>
#include <mutex>

#include "arguments.h"

#define EXPORTED extern "C" __attribute__((visibility("default")))

std::mutex& driver_lock = immortal<std::mutex>();

struct Unlocked {
  Unlocked() { driver_lock.unlock(); }
  Unlocked(const Unlocked&) = delete;
  ~Unlocked() { driver_lock.lock(); }
};

std::atomic<bool> is_initialized, is_forked;
thread_local Failure last_failure;

thread_local struct {
  const char* name = "";
  bool uses_per_thread_stream = false;  // what a null stream means
  bool is_doomed = false;               // fault injection has chosen this call to fail
  bool is_in_callback = false;
} current_call;

thread_local struct {
  int calls_left = 0;
  CUresult status = CUDA_SUCCESS;
  const char* failed_call = nullptr;
} injection;

// Makes this thread's nth call from now fail, or none if nth is 0.
EXPORTED void cudakitFailCall(int nth, CUresult status) { injection = {nth, status}; }

// The function that has been made to fail since cudakitFailCall, or null.
EXPORTED const char* cudakitFailedCall() { return injection.failed_call; }

// The kind of each handle that the user has yet to release, one a line.
EXPORTED const char* cudakitLiveHandles() {
  static thread_local std::string kinds;
  std::lock_guard held(driver_lock);
  kinds.clear();
  for (auto [id, object] : objects)
    if (object->claimed_as) kinds.append(object->claimed_as).append("\n");
  return kinds.c_str();
}

bool is_chosen_to_fail(const char* name) {
  // The exchange only swaps a thread's variable, and has no way to fail in NVIDIA's driver.
  if (!injection.calls_left || !std::strcmp(name, "cuThreadExchangeStreamCaptureMode")) return false;
  if (--injection.calls_left) return false;
  injection.failed_call = name;
  return true;
}

// The caller cannot try these again, so an injected failure lets them take effect first.
bool releases(const char* name) {
  for (auto* verb : {"Destroy", "Free", "Unload", "Release", "Unmap", "Unregister", "Pop", "EndCapture"})
    if (std::strstr(name, verb) && !std::strstr(name, "Node")) return true;
  return false;
}

bool works_in_callback(const char* name) {
  for (auto* allowed : {"cuEventQuery", "cuEventRecord", "cuStreamQuery", "cuStreamIsCapturing",
                        "cuStreamGetCtx", "cuThreadExchangeStreamCaptureMode"})
    if (!std::strcmp(name, allowed)) return true;
  return false;
}

CUresult enter(const char* name, bool uses_per_thread_stream, void (*run)(void*), void* closure) {
  current_call.name = name;
  current_call.uses_per_thread_stream = uses_per_thread_stream;
  try {
    REQUIRE_ELSE(!is_forked, NOT_INITIALIZED, "this process was forked after CUDA was initialised");
    REQUIRE_ELSE(is_initialized || !std::strcmp(name, "cuInit"), NOT_INITIALIZED,
                 "cuInit has not been called");
    REQUIRE_ELSE(!current_call.is_in_callback || works_in_callback(name), NOT_PERMITTED,
                 "a host callback must not call CUDA");
    current_call.is_doomed = is_chosen_to_fail(name);
    if (!current_call.is_doomed || releases(name)) {
      std::lock_guard held(driver_lock);
      run(closure);
    }
    if (current_call.is_doomed) fail(injection.status, "an injected failure");
    return CUDA_SUCCESS;
  } catch (Failure& failure) {
    last_failure = std::move(failure);
  } catch (const std::exception& error) {  // the host has run out of memory or threads
    last_failure = {CUDA_ERROR_OUT_OF_MEMORY, error.what()};
  }
  return last_failure.status;
}

struct Variants {
  void *legacy, *per_thread;
};
auto& offered = immortal<std::map<std::string_view, Variants>>();

template <class Function>
bool offer(const char* name, Function* legacy, Function* per_thread) {
  offered[name] = {reinterpret_cast<void*>(legacy), reinterpret_cast<void*>(per_thread)};
  return true;
}

template <const char* name, bool uses_per_thread_stream, auto function, class... Given>
CUresult entry_point(Given... given) {
  auto closure = [&] { call_with(function, given...); };
  auto run = [](void* erased) { (*static_cast<decltype(closure)*>(erased))(); };
  return enter(name, uses_per_thread_stream, run, &closure);
}

// Registers a function as the implementation of a driver function that driver.h declares.
#define OFFER(name, ...)                                  \
  constexpr char name##_name[] = #name;                   \
  const bool name##_is_offered = offer<decltype(::name)>( \
      #name, entry_point<name##_name, false, __VA_ARGS__>, entry_point<name##_name, true, __VA_ARGS__>);

// Begins the definition of a driver function, which other code knows as NAME_body.
#define ENTRY(name, ...)         \
  void name##_body(__VA_ARGS__); \
  OFFER(name, name##_body)       \
  void name##_body(__VA_ARGS__)
