// The extension module cudakit.bindings._engine.
#include "engine.h"

PyTypeObject* add_type(PyObject* module, const char* name, int size, PyType_Slot* slots, PyTypeObject* base) {
  PyType_Spec spec = {name, size, 0, Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots};
  auto* type = reinterpret_cast<PyTypeObject*>(PyType_FromSpecWithBases(&spec, as_object(base)));
  return type && PyModule_AddType(module, type) == 0 ? type : nullptr;
}

PyMODINIT_FUNC PyInit__engine() {
  static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "cudakit.bindings._engine", nullptr, -1};
  Ref module = PyModule_Create(&definition);
  bool is_whole = module && add_codec_type(module) && add_memory_types(module) && add_field_type(module) &&
                  add_function_maker(module);
  return is_whole ? module.release() : nullptr;
}
