// See vectorcall.pxd.
#pragma once

#include <Python.h>

// A function with the name and docstring of one that takes *args, for which Cython would build two tuples a call.
inline PyObject* with_fast_entry(PyObject* function, vectorcallfunc entry) {
  auto* slow = reinterpret_cast<PyCFunctionObject*>(function);
  auto* definition = new PyMethodDef(*slow->m_ml);
  definition->ml_meth = reinterpret_cast<PyCFunction>(entry);
  definition->ml_flags = METH_FASTCALL | METH_KEYWORDS;
  return PyCFunction_NewEx(definition, slow->m_self, slow->m_module);
}

inline void call_type_through(PyTypeObject* kind, vectorcallfunc entry) { kind->tp_vectorcall = entry; }

// Calling an instance then calls the function in its `member`, with no tuple.
inline void call_instances_through(PyTypeObject* kind, PyObject* instance, vectorcallfunc* member) {
  kind->tp_vectorcall_offset = reinterpret_cast<char*>(member) - reinterpret_cast<char*>(instance);
  kind->tp_flags |= Py_TPFLAGS_HAVE_VECTORCALL;
}

// The interpreter calls a C method directly only on an instance of the very class that has the method.
inline int own_inherited_methods(PyTypeObject* kind) {
  for (PyTypeObject* base = kind->tp_base; base != &PyBaseObject_Type; base = base->tp_base) {
    for (PyMethodDef* method = base->tp_methods; method && method->ml_name; ++method) {
      if (method->ml_name[0] == '_' || method->ml_flags & (METH_CLASS | METH_STATIC)) continue;
      if (PyDict_GetItemString(kind->tp_dict, method->ml_name)) continue;
      PyObject* own = PyDescr_NewMethod(kind, method);
      const int status = own ? PyDict_SetItemString(kind->tp_dict, method->ml_name, own) : -1;
      Py_XDECREF(own);
      if (status) return status;
    }
  }
  PyType_Modified(kind);
  return 0;
}
