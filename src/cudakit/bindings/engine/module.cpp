// The extension module cudakit.bindings._engine.
#include "engine.h"

PyTypeObject* add_type(PyObject* module, const char* name, int size, PyType_Slot* slots, PyTypeObject* base) {
  PyType_Spec spec = {name, size, 0, Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots};
  auto* type = reinterpret_cast<PyTypeObject*>(PyType_FromSpecWithBases(&spec, as_object(base)));
  return type && PyModule_AddType(module, type) == 0 ? type : nullptr;
}

namespace {

// The interpreter takes its slow path for any module with a __getattr__. This looks in the namespace first.
PyObject* module_attribute(PyObject* module, PyObject* name) {
  PyObject* found = PyDict_GetItemWithError(PyModule_GetDict(module), name);
  return found ? Py_NewRef(found) : PyErr_Occurred() ? nullptr : PyModule_Type.tp_getattro(module, name);
}

bool add_module_type(PyObject* module) {
  PyType_Slot slots[] = {slot(Py_tp_getattro, module_attribute), {}};
  return add_type(module, "cudakit.bindings._engine.LazyModule", 0, slots, &PyModule_Type);
}

}  // namespace

PyMODINIT_FUNC PyInit__engine() {
  static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "cudakit.bindings._engine", nullptr, -1};
  Ref module = PyModule_Create(&definition);
  bool is_whole = module && add_codec_type(module) && add_memory_types(module) && add_field_type(module) &&
                  add_function_maker(module) && add_module_type(module);
  return is_whole ? module.release() : nullptr;
}
