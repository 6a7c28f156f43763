// The extension module cudakit.bindings._stubs: C functions that stand for a library's until it is loaded.
// Compiled clients take a function's address when they are imported, which must work with no library.
#include <atomic>

#include "engine.h"
#include "signatures.h"

namespace {

struct Slot {
  std::atomic<void*> address;
  PyObject* resolve;          // gives the address, or 0 if the library lacks the function
  long long missing, raised;  // what to return if the function is missing, and if `resolve` raises
};

// Returns the real function. If there is none, returns null and sets `status` to the stub's result.
CUDAKIT_NOINLINE void* find(Slot& slot, long long& status) {
  status = slot.missing;
  if (!Py_IsInitialized()) return nullptr;
  PyGILState_STATE state = PyGILState_Ensure();
  PyObject *type, *pending, *traceback;  // a destructor may call while an exception is on its way up
  PyErr_Fetch(&type, &pending, &traceback);
  void* address = nullptr;
  if (Ref number = PyObject_CallNoArgs(slot.resolve)) slot.address = address = PyLong_AsVoidPtr(number);
  else status = slot.raised;
  if (type) PyErr_Restore(type, pending, traceback);
  PyGILState_Release(state);
  return address;
}

template <size_t count, class Result, class... Parameters>
struct Pool {
  static inline Slot slots[count];

  CUDAKIT_NOINLINE static Result forward(Parameters... arguments, Slot& slot) {
    void* address = slot.address.load(std::memory_order_acquire);
    long long status[8] = {};
    if (address || (address = find(slot, status[0])))
      return reinterpret_cast<Result (*)(Parameters...)>(address)(arguments...);
    if constexpr (!std::is_void_v<Result>) return read_as<Result>(status);
  }

  template <size_t index>
  static Result stub(Parameters... arguments) { return forward(arguments..., slots[index]); }

  template <size_t... index>
  static void* stub_at(size_t wanted, std::index_sequence<index...>) {
    static constexpr Result (*stubs[])(Parameters...) = {stub<index>...};
    return reinterpret_cast<void*>(stubs[wanted]);
  }

  static void* take(Slot*& slot) {
    static size_t taken;
    if (taken == count) return nullptr;
    slot = &slots[taken];
    return stub_at(taken++, std::make_index_sequence<count>{});
  }
};

#define STUBS(count, ...) {#__VA_ARGS__, Pool<count, __VA_ARGS__>::take},
const std::pair<const char*, void* (*)(Slot*&)> pools[] = {
#include "stubs.inc"
};

// Clients keep a capsule's function for good, so its name and its slot are never freed.
PyObject* make_capsule(void* function, const char* name) { return PyCapsule_New(function, strdup(name), nullptr); }

PyObject* stub_capsule(PyObject*, PyObject* arguments) {
  const char *name, *signature;
  PyObject* resolve;
  long long missing, raised;
  if (!PyArg_ParseTuple(arguments, "ssOLL", &name, &signature, &resolve, &missing, &raised)) return nullptr;
  for (auto [served, take] : pools) {
    Slot* slot;
    void* stub = std::strcmp(served, signature) ? nullptr : take(slot);
    if (!stub) continue;
    slot->resolve = Py_NewRef(resolve), slot->missing = missing, slot->raised = raised;
    return make_capsule(stub, name);
  }
  return PyErr_Format(PyExc_ImportError, "no stub is left for %s: rebuild cudakit", name);
}

words<u64, 3> three_words(u64 a, u64 b, u64 c) { return {a, b, c}; }
words<u64, 4> four_words(u64 a, u64 b, u64 c, u64 d) { return {a, b, c, d}; }

PyObject* maker_capsule(PyObject*, PyObject* arguments) {
  const char* name;
  int count;
  if (!PyArg_ParseTuple(arguments, "si", &name, &count)) return nullptr;
  return make_capsule(count == 3 ? reinterpret_cast<void*>(three_words) : reinterpret_cast<void*>(four_words), name);
}

}  // namespace

PyMODINIT_FUNC PyInit__stubs() {
  static PyMethodDef functions[] = {
      {"stub_capsule", stub_capsule, METH_VARARGS}, {"maker_capsule", maker_capsule, METH_VARARGS}, {}};
  static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "cudakit.bindings._stubs", nullptr, -1, functions};
  return PyModule_Create(&definition);
}
