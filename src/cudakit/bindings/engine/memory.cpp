// Python objects with C storage: the bases of every handle and struct class.
#include "engine.h"
#include "structmember.h"

PyTypeObject *MemoryType, *HandleType, *StructType;

namespace {

// Calls create and destroy handles and structs all the time, so a few are kept on a free list.
constexpr int most_spares = 16;
Memory* spares[most_spares];
int spare_count;

bool is_plain(PyTypeObject* cls) { return cls->tp_dealloc == destructor(memory_dealloc); }

inline Memory* make_empty(PyTypeObject* cls) {
  if (!spare_count || !is_plain(cls)) return reinterpret_cast<Memory*>(cls->tp_alloc(cls, 0));
  Memory* memory = spares[--spare_count];
  // Clear it in two parts. For one memset, GCC emits an instruction whose start-up costs more than the rest.
  std::memset(&memory->data, 0, offsetof(Memory, cell) - offsetof(Memory, data));
  std::memset(memory->cell, 0, sizeof memory->cell);
  PyObject_Init(as_object(memory), cls);
  return memory;
}

}  // namespace

Memory* allocate(PyTypeObject* cls, Py_ssize_t size, Py_ssize_t alignment) {
  Ref self = as_object(make_empty(cls));
  if (!self) return nullptr;
  Memory& memory = *self.as<Memory>();
  memory.size = size;
  memory.data = memory.cell;
  if (size > Py_ssize_t{sizeof memory.cell}) {
    uintptr_t slack = alignment > 16 ? alignment - 1 : 0;
    if (!(memory.allocation = PyMem_Calloc(1, size + slack))) return PyErr_NoMemory(), nullptr;
    memory.data = reinterpret_cast<char*>((reinterpret_cast<uintptr_t>(memory.allocation) + slack) & ~slack);
  }
  return reinterpret_cast<Memory*>(self.release());
}

void memory_dealloc(Memory* memory) {
  Py_XDECREF(memory->owner);
  Py_XDECREF(memory->kept);
  if (memory->allocation) PyMem_Free(memory->allocation);
  Ref type = as_object(Py_TYPE(memory));
  if (spare_count < most_spares && is_plain(Py_TYPE(memory))) spares[spare_count++] = memory;
  else Py_TYPE(memory)->tp_free(memory);
}

Memory* make_view(PyTypeObject* cls, char* data, Py_ssize_t size, PyObject* owner) {
  Memory* view = make_empty(cls);
  if (!view) return nullptr;
  view->data = data;
  view->size = size;
  view->owner = Py_XNewRef(owner);
  view->readonly = owner && is_memory(owner) && reinterpret_cast<Memory*>(owner)->readonly;
  return view;
}

Memory* root_of(Memory* memory) {
  while (memory->owner && is_memory(memory->owner))
    memory = reinterpret_cast<Memory*>(memory->owner);
  return memory;
}

// Returns a borrowed reference to the Memory that was assigned to a pointer inside `memory`, or null if there
// is none or the pointer has changed since.
Memory* pointee_of(Memory* memory, const char* pointer) {
  PyObject* kept = root_of(memory)->kept;
  Ref key = kept ? PyLong_FromVoidPtr(const_cast<char*>(pointer)) : nullptr;
  PyObject* target = key ? PyDict_GetItem(kept, key) : nullptr;
  if (!target || !is_memory(target)) return nullptr;
  auto* pointee = reinterpret_cast<Memory*>(target);
  return pointee->data == read_as<char*>(pointer) ? pointee : nullptr;
}

// An object that keeps a buffer in place while it lives. A memoryview would refuse dtypes such as bfloat16.
PyObject* pin_buffer(PyObject* exporter, Py_buffer*& buffer) {
  buffer = new Py_buffer{};
  Ref pin = PyCapsule_New(buffer, nullptr, [](PyObject* capsule) {
    auto* held = static_cast<Py_buffer*>(PyCapsule_GetPointer(capsule, nullptr));
    PyBuffer_Release(held);
    delete held;
  });
  return pin && PyObject_GetBuffer(exporter, buffer, PyBUF_ANY_CONTIGUOUS) == 0 ? pin.release() : nullptr;
}

char* span_of(PyObject* object, Py_ssize_t offset, Py_ssize_t size) {
  if (!is_memory(object)) return wrong_type("a struct", object), nullptr;
  auto* memory = reinterpret_cast<Memory*>(object);
  if (offset >= 0 && size >= 0 && size <= memory->size - offset) return memory->data + offset;
  return fail(PyExc_ValueError, "%zd bytes at %zd lie outside %zd bytes", size, offset, memory->size),
         nullptr;
}

bool store_in(Memory* memory, Py_ssize_t offset, const Codec& codec, PyObject* value) {
  if (memory->readonly) return fail(PyExc_ValueError, "the struct is read-only");
  char* where = span_of(as_object(memory), offset, codec.size);
  Stored stored{&root_of(memory)->kept};
  return where && store(codec, value, where, stored);
}

namespace {

PyTypeObject* RecordType;
PyObject* codec_attribute;

const Codec* codec_of(PyTypeObject* cls) {
  PyObject* codec = _PyType_Lookup(cls, codec_attribute);
  if (codec && Py_TYPE(codec) == CodecType) return reinterpret_cast<Codec*>(codec);
  return fail(PyExc_TypeError, "%s is only a base class", cls->tp_name), nullptr;
}

PyObject* memory_address(Memory* memory, void*) { return PyLong_FromVoidPtr(memory->data); }

PyObject* memory_is_code(Memory* memory, void*) { return PyBool_FromLong(is_code(memory->data)); }

PyObject* memory_pointee(Memory* memory, PyObject* offset) {
  char* pointer = span_of(as_object(memory), PyLong_AsSsize_t(offset), sizeof(void*));
  if (!pointer) return nullptr;
  Memory* pointee = pointee_of(memory, pointer);
  return Py_NewRef(pointee ? as_object(pointee) : Py_None);
}

int to_address(PyObject* value, void* address) { return store_raw_address(value, address); }

// A zeroed or initialised value of the class; or, given an address, a view of the one that is there.
PyObject* make_one(PyTypeObject* cls, PyObject* initial, char* address) {
  const Codec* codec = codec_of(cls);
  if (!codec) return nullptr;
  Ref self = as_object(address ? make_view(cls, address, codec->size, nullptr)
                               : allocate(cls, codec->size, codec->alignment));
  if (!self || !initial) return self.release();
  // A view's existing value is overwritten only by a nonzero initial value, and never if it is a pointer.
  if (address && (codec->is_exact || PyObject_Not(initial))) return PyErr_Occurred() ? nullptr : self.release();
  Stored stored{&self.as<Memory>()->kept};
  return store(*codec, initial, self.as<Memory>()->data, stored) ? self.release() : nullptr;
}

PyObject* handle_new(PyTypeObject* cls, PyObject* arguments, PyObject* keywords) {
  static const char* names[] = {"init_value", "_ptr", nullptr};
  PyObject* initial = nullptr;
  char* address = nullptr;
  if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "|OO&", const_cast<char**>(names), &initial,
                                   to_address, &address))
    return nullptr;
  return make_one(cls, initial, address);
}

PyObject* struct_new(PyTypeObject* cls, PyObject* arguments, PyObject* keywords) {
  static const char* names[] = {"_ptr", nullptr};
  char* address = nullptr;
  if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "|O&", const_cast<char**>(names), to_address,
                                   &address))
    return nullptr;
  return make_one(cls, nullptr, address);
}

PyObject* record_new(PyTypeObject* cls, PyObject* arguments, PyObject* keywords) {
  static const char* names[] = {"size", nullptr};
  Py_ssize_t count = 1;
  const Codec* codec = codec_of(cls);
  if (!codec || !PyArg_ParseTupleAndKeywords(arguments, keywords, "|n", const_cast<char**>(names), &count))
    return nullptr;
  if (count != 1 && !PyType_GetSlot(cls, Py_sq_length))
    return PyErr_Format(PyExc_TypeError, "%U is one struct, and takes no size", codec->name);
  if (count < 0 || (codec->size && count > PY_SSIZE_T_MAX / codec->size))
    return fail(PyExc_ValueError, "cannot make %zd of %U", count, codec->name), nullptr;
  return as_object(allocate(cls, count * codec->size, codec->alignment));
}

CUDAKIT_NOINLINE PyObject* call_class(PyObject* cls, PyObject* const* given, Py_ssize_t count,
                                      PyObject* keywords) {
  Ref arguments = PyTuple_New(count), named = PyDict_New();
  if (!arguments || !named) return nullptr;
  for (Py_ssize_t i = 0; i < count; ++i) PyTuple_SET_ITEM(arguments.as<PyObject>(), i, Py_NewRef(given[i]));
  for (Py_ssize_t i = 0; keywords && i < PyTuple_GET_SIZE(keywords); ++i)
    if (PyDict_SetItem(named, PyTuple_GET_ITEM(keywords, i), given[count + i]) < 0) return nullptr;
  return PyType_Type.tp_call(cls, arguments, named);
}

// Calling a class: the two common cases skip the argument tuple, __new__ and __init__.
PyObject* construct(PyObject* callable, PyObject* const* given, size_t flagged_count, PyObject* keywords) {
  auto* cls = reinterpret_cast<PyTypeObject*>(callable);
  Py_ssize_t count = PyVectorcall_NARGS(flagged_count);
  if (!keywords && cls->tp_init == PyBaseObject_Type.tp_init && count <= (cls->tp_new == handle_new))
    return make_one(cls, count ? given[0] : nullptr, nullptr);
  return call_class(callable, given, count, keywords);
}

PyObject* handle_value(Memory* handle) {
  const Codec* codec = codec_of(Py_TYPE(handle));
  if (!codec) return nullptr;
  uint64_t bits = read_bits(handle->data, handle->size, codec->is_signed);
  return codec->is_signed ? PyLong_FromLongLong(bits) : PyLong_FromUnsignedLongLong(bits);
}

Py_hash_t handle_hash(Memory* handle) {
  Ref value = handle_value(handle);
  return value ? PyObject_Hash(value) : -1;
}

PyObject* handle_compare(PyObject* left, PyObject* right, int operation) {
  if ((operation != Py_EQ && operation != Py_NE) || !PyObject_TypeCheck(right, Py_TYPE(left)))
    Py_RETURN_NOTIMPLEMENTED;
  auto *a = reinterpret_cast<Memory*>(left), *b = reinterpret_cast<Memory*>(right);
  return PyBool_FromLong((std::memcmp(a->data, b->data, a->size) == 0) == (operation == Py_EQ));
}

int struct_buffer(Memory* memory, Py_buffer* buffer, int flags) {
  return PyBuffer_FillInfo(buffer, as_object(memory), memory->data, memory->size, memory->readonly, flags);
}

// Before Python 3.12, a class written in Python needs this base for its __buffer__ to be called.
int forward_buffer(PyObject* self, Py_buffer* buffer, int flags) {
  Ref exported = PyObject_CallMethod(self, "__buffer__", "i", flags);
  return exported ? PyObject_GetBuffer(exported, buffer, flags) : (buffer->obj = nullptr, -1);
}

// A class statement would add garbage collection and a slow deallocator, and double the cost of an instance.
PyObject* make_class(PyObject*, PyObject* arguments) {
  const char *name, *doc;
  PyObject* base;
  if (!PyArg_ParseTuple(arguments, "ssO!", &name, &doc, &PyType_Type, &base)) return nullptr;
  PyType_Slot slots[] = {slot(Py_tp_dealloc, memory_dealloc), {Py_tp_doc, const_cast<char*>(doc)}, {}};
  PyType_Spec spec = {name, 0, 0, Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots};
  return PyType_FromSpecWithBases(&spec, base);
}

// The interpreter uses its fast path for calling a class only if the class is immutable.
PyObject* seal(PyObject*, PyTypeObject* cls) {
  cls->tp_vectorcall = construct;
  cls->tp_flags |= Py_TPFLAGS_IMMUTABLETYPE;
  return Py_NewRef(cls);
}

PyObject* block(PyObject*, PyObject* size) {
  Py_ssize_t bytes = PyNumber_AsSsize_t(size, PyExc_OverflowError);
  if (bytes < 0 && !PyErr_Occurred()) fail(PyExc_ValueError, "a size of %zd bytes is negative", bytes);
  return bytes < 0 ? nullptr : as_object(allocate(StructType, bytes, 128));
}

PyObject* view(PyObject*, PyObject* arguments) {
  PyTypeObject* cls;
  PyObject *source, *owner = nullptr;
  Py_ssize_t offset, size;
  int readonly = false;
  if (!PyArg_ParseTuple(arguments, "O!Onn|pO", &PyType_Type, &cls, &source, &offset, &size, &readonly,
                        &owner))
    return nullptr;
  if (!PyType_IsSubtype(cls, StructType)) return wrong_type("a struct class", as_object(cls)), nullptr;
  char* data;
  Ref pin;
  if (PyLong_Check(source)) {
    if (!to_address(source, &data)) return nullptr;
    if (!data) return fail(PyExc_ValueError, "the address is null"), nullptr;
    data += offset;
  } else if (is_memory(source)) {
    if (!(data = span_of(owner = source, offset, size))) return nullptr;
  } else {
    Py_buffer* buffer;
    if (!(owner = pin = pin_buffer(source, buffer))) return nullptr;
    if (offset < 0 || size > buffer->len - offset)
      return fail(PyExc_ValueError, "the buffer is too short"), nullptr;
    data = static_cast<char*>(buffer->buf) + offset;
    readonly |= buffer->readonly;
  }
  Memory* made = make_view(cls, data, size, owner);
  if (made) made->readonly |= readonly;
  return as_object(made);
}

}  // namespace

bool add_memory_types(PyObject* module) {
  static PyMethodDef functions[] = {
      {"make_class", make_class, METH_VARARGS}, {"seal", PyCFunction(seal), METH_O},
      {"block", block, METH_O}, {"view", view, METH_VARARGS}, {}};
  static PyMethodDef methods[] = {{"getPtr", PyCFunction(memory_address), METH_NOARGS,
                                   "getPtr($self)\n--\n\nThe address of the C storage."},
                                  {"_pointee", PyCFunction(memory_pointee), METH_O},
                                  {"_is_code", PyCFunction(memory_is_code), METH_NOARGS},
                                  {}};
  static PyMemberDef members[] = {{"_size", T_PYSSIZET, offsetof(Memory, size), READONLY}, {}};
  PyType_Slot memory[] = {slot(Py_tp_new, struct_new), slot(Py_tp_dealloc, memory_dealloc),
                          slot(Py_tp_methods, methods), slot(Py_tp_members, members), {}};
  PyType_Slot handle[] = {
      slot(Py_tp_new, handle_new),   slot(Py_nb_int, handle_value),           slot(Py_nb_index, handle_value),
      slot(Py_tp_hash, handle_hash), slot(Py_tp_richcompare, handle_compare), {}};
  PyType_Slot structure[] = {slot(Py_tp_dealloc, memory_dealloc), slot(Py_bf_getbuffer, struct_buffer), {}};
  PyType_Slot record[] = {slot(Py_tp_new, record_new), {}};
  PyType_Slot exporter[] = {slot(Py_bf_getbuffer, forward_buffer), {}};
  return add_type(module, "cudakit.bindings._engine.Exporter", 0, exporter) &&
         (codec_attribute = PyUnicode_InternFromString("_codec")) &&
         PyModule_AddFunctions(module, functions) == 0 &&
         (MemoryType = add_type(module, "cudakit.bindings._engine.Memory", sizeof(Memory), memory)) &&
         (HandleType = add_type(module, "cudakit.bindings._engine.Handle", 0, handle, MemoryType)) &&
         (StructType = add_type(module, "cudakit.bindings._engine.Struct", 0, structure, MemoryType)) &&
         (RecordType = add_type(module, "cudakit.bindings._engine.Record", 0, record, StructType));
}
