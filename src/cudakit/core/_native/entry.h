// The driver's functions as `cu::NAME`, each found on its first call. They can be called without the GIL.
#pragma once

#include <Python.h>

#include <atomic>

#include "driver.h"
#include "platform.h"

namespace cu {

class Address {
 public:
  constexpr explicit Address(const char* name) : name_(name) {}

 protected:
  void* get() {
    void* address = address_.load(std::memory_order_relaxed);
    return CUDAKIT_LIKELY(address != nullptr) ? address : find();
  }

 private:
  // A failure is dropped here: `raise_for` looks again, and raises it.
  CUDAKIT_COLD void* find() {
    PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    PyObject* module = PyImport_ImportModule("cudakit.core._native.driver");
    PyObject* number = module ? PyObject_CallMethod(module, "address_of", "s", name_) : nullptr;
    void* address = number ? PyLong_AsVoidPtr(number) : nullptr;
    Py_XDECREF(number);
    Py_XDECREF(module);
    PyErr_Restore(type, value, traceback);
    if (address && !address_.exchange(address)) {
      if (!found_) platform::after_fork_in_child(forget_all);
      next_ = found_;
      found_ = this;
    }
    PyGILState_Release(gil);
    return address;
  }

  // The driver can crash in a forked child. Looking up again there fails, at no cost to other calls.
  static void forget_all() {
    for (; found_; found_ = found_->next_) found_->address_ = nullptr;
  }

  static inline Address* found_ = nullptr;
  Address* next_ = nullptr;
  const char* name_;
  std::atomic<void*> address_{nullptr};
};

template <class Function>
struct Entry;

template <class... Parameters>
struct Entry<CUresult(Parameters...)> : Address {
  using Address::Address;

  CUresult operator()(Parameters... arguments) {
    auto function = reinterpret_cast<CUresult (*)(Parameters...)>(get());
    return function ? function(arguments...) : CUDA_ERROR_NOT_INITIALIZED;
  }
};

#define CUDAKIT_ENTRY(name, symbol, version) inline Entry<decltype(::name)> name{#name};
CUDAKIT_DRIVER_FUNCTIONS(CUDAKIT_ENTRY)
#undef CUDAKIT_ENTRY

}  // namespace cu
