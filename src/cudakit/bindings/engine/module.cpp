// The extension module cudakit.bindings._engine.
#include "engine.h"

PyTypeObject* add_type(PyObject* module, const char* name, int size, PyType_Slot* slots, PyTypeObject* base) {
  PyType_Spec spec = {name, size, 0, Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots};
  auto* type = reinterpret_cast<PyTypeObject*>(PyType_FromSpecWithBases(&spec, as_object(base)));
  return type && PyModule_AddType(module, type) == 0 ? type : nullptr;
}

PyObject *RangeError, *LengthError, *NumberError;

namespace {

template <class... Bases>
bool add_error(PyObject* module, PyObject*& error, const char* name, const char* doc, Bases... bases) {
  Ref tuple = PyTuple_Pack(sizeof...(bases), bases...);
  return tuple && (error = PyErr_NewExceptionWithDoc(name, doc, tuple, nullptr)) &&
         PyModule_AddType(module, reinterpret_cast<PyTypeObject*>(error)) == 0;
}

// NVIDIA's bindings report each of these mistakes with several types, and programs catch any of them.
bool add_errors(PyObject* module) {
  return add_error(module, RangeError, "cudakit.bindings._engine.RangeError",
                   "A number is infinite, or too large for a handle.", PyExc_OverflowError,
                   PyExc_TypeError, PyExc_ValueError) &&
         add_error(module, LengthError, "cudakit.bindings._engine.LengthError",
                   "A list, text or buffer has the wrong length.", PyExc_ValueError, PyExc_IndexError,
                   PyExc_RuntimeError, PyExc_TypeError) &&
         add_error(module, NumberError, "cudakit.bindings._engine.NumberError",
                   "A value stands for no integer or address.", PyExc_TypeError, PyExc_ValueError);
}

}  // namespace

PyMODINIT_FUNC PyInit__engine() {
  static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "cudakit.bindings._engine", nullptr, -1};
  Ref module = PyModule_Create(&definition);
  bool is_whole = module && add_errors(module) && add_codec_type(module) && add_memory_types(module) &&
                  add_field_type(module) && add_function_maker(module);
  return is_whole ? module.release() : nullptr;
}
