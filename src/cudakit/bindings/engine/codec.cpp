// Converts between Python objects and C values.
#include "engine.h"
#include "structmember.h"

PyTypeObject* CodecType;

bool wrong_type(const char* expected, PyObject* value, PyObject* kind) {
  return fail(kind, "expected %s, not %s", expected, Py_TYPE(value)->tp_name);
}

// Converts a number as int() does. CUDA programs often compute a size with `/`, and rely on truncation.
PyObject* whole_number(const char* expected, PyObject* value, bool is_exact) {
  PyNumberMethods* methods = Py_TYPE(value)->tp_as_number;
  if (!methods || !(methods->nb_index || methods->nb_int))
    return wrong_type(expected, value, NumberError), nullptr;
  Ref number = PyNumber_Long(value);
  if (number && (!is_exact || !methods->nb_float || PyObject_RichCompareBool(number, value, Py_EQ) > 0))
    return number.release();
  PyObject* raised = PyErr_Occurred();
  bool is_infinite = raised == PyExc_OverflowError;
  if (raised && raised != PyExc_ValueError && raised != PyExc_TypeError && !is_infinite) return nullptr;
  PyErr_Clear();
  return PyErr_Format(is_infinite ? RangeError : NumberError, "expected %s, not %R", expected, value);
}

// Prefixes the pending exception's message with the argument or member whose conversion failed.
void name_the_culprit(const char* format, PyObject* owner, PyObject* member) {
  PyObject* kind = PyErr_Occurred();
  if (kind == PyExc_BufferError) kind = PyExc_ValueError;
  if (kind != PyExc_TypeError && kind != PyExc_ValueError && kind != PyExc_OverflowError &&
      kind != RangeError && kind != LengthError && kind != NumberError)
    return;
  Ref type, error, traceback;
  PyErr_Fetch(type.slot(), error.slot(), traceback.slot());
  PyErr_NormalizeException(type.slot(), error.slot(), traceback.slot());
  PyErr_Format(kind, format, owner, member, error.as<PyObject>());
}

bool Stored::keep(const void* where, PyObject* target) {
  if (!*kept && !(*kept = PyDict_New())) return false;
  Ref key = PyLong_FromVoidPtr(const_cast<void*>(where));
  return key && PyDict_SetItem(*kept, key, target) == 0;
}

uint64_t read_bits(const void* where, Py_ssize_t size, bool is_signed) {
  switch (size) {
    case 1: return is_signed ? int64_t{read_as<int8_t>(where)} : read_as<uint8_t>(where);
    case 2: return is_signed ? int64_t{read_as<int16_t>(where)} : read_as<uint16_t>(where);
    case 4: return is_signed ? int64_t{read_as<int32_t>(where)} : read_as<uint32_t>(where);
    default: return read_as<uint64_t>(where);
  }
}

bool write_bits(void* where, Py_ssize_t size, uint64_t bits) {
  switch (size) {
    case 1: return write_as<uint8_t>(where, bits);
    case 2: return write_as<uint16_t>(where, bits);
    case 4: return write_as<uint32_t>(where, bits);
    default: return write_as<uint64_t>(where, bits);
  }
}

namespace {

bool store_long(const Codec& codec, PyObject* number, void* where) {
  if (uint64_t bits; take_int(codec, number, bits)) return write_bits(where, codec.size, bits);
  if (codec.high == UINT64_MAX) {
    uint64_t large = PyLong_AsUnsignedLongLong(number);
    if (!PyErr_Occurred()) return write_as(where, large);
    PyErr_Clear();
  }
  PyObject* kind = codec.kind == Kind::Handle ? RangeError : PyExc_OverflowError;
  return fail(kind, "%S is outside the range %lld to %llu", number, codec.low, codec.high);
}

// Copies bytes, along with the references that keep the targets of their pointers alive.
bool copy_memory(Memory* source, Py_ssize_t size, void* where, Stored& stored) {
  std::memmove(where, source->data, size);
  if (!root_of(source)->kept) return true;
  Ref kept = PyDict_Copy(root_of(source)->kept);
  if (!kept) return false;
  PyObject *key, *target;
  for (Py_ssize_t position = 0; PyDict_Next(kept, &position, &key, &target);) {
    Py_ssize_t offset = static_cast<char*>(PyLong_AsVoidPtr(key)) - source->data;
    if (offset >= 0 && offset < size && !stored.keep(static_cast<char*>(where) + offset, target))
      return false;
  }
  return true;
}

// A ctypes callback or c_void_p stands for the pointer that it holds.
bool copy_ctypes_pointer(PyObject* value, void* where) {
  Py_buffer buffer;
  if (PyObject_GetBuffer(value, &buffer, PyBUF_FULL_RO) < 0) return PyErr_Clear(), false;
  bool is_pointer = buffer.ndim == 0 && buffer.format &&
                    (!std::strcmp(buffer.format, "X{}") || !std::strcmp(buffer.format, "<P"));
  if (is_pointer) std::memcpy(where, buffer.buf, sizeof(void*));
  PyBuffer_Release(&buffer);
  return is_pointer;
}

bool store_integer(const Codec& codec, PyObject* value, void* where, Stored& stored) {
  if (PyLong_Check(value)) return store_long(codec, value, where);
  if (Py_TYPE(value) == codec.cls)
    return copy_memory(reinterpret_cast<Memory*>(value), codec.size, where, stored);
  if (codec.kind == Kind::Handle) {
    if (value == Py_None) return write_bits(where, codec.size, 0);
    if (PyObject_TypeCheck(value, StructType)) return wrong_type(PyUnicode_AsUTF8(codec.name), value);
    if (codec.size == sizeof(void*) && PyObject_CheckBuffer(value) && copy_ctypes_pointer(value, where))
      return stored.keep(where, value);
  }
  if (codec.kind == Kind::Enum && (PyUnicode_Check(value) || PyBytes_Check(value))) {
    // The reference calls int() on an enum's value, so digits work.
    if (Ref digits = PyNumber_Long(value)) return store_long(codec, digits, where);
    PyErr_Clear();
  }
  Ref number = whole_number(PyUnicode_AsUTF8(codec.name), value, codec.is_exact);
  return number && store_long(codec, number, where);
}

bool store_bool(const Codec& codec, PyObject* value, void* where) {
  int truth = PyObject_IsTrue(value);
  return truth >= 0 && write_bits(where, codec.size, truth);
}

bool store_float(const Codec& codec, PyObject* value, void* where) {
  if (is_memory(value)) return wrong_type("a float", value, NumberError);
  double real = PyFloat_AsDouble(value);
  if (real == -1 && PyErr_Occurred())
    return PyErr_ExceptionMatches(PyExc_TypeError) && wrong_type("a float", value, NumberError);
  return codec.size == sizeof(float) ? write_as<float>(where, real) : write_as(where, real);
}

bool store_chars(const Codec& codec, PyObject* value, void* where) {
  if (codec.kind == Kind::StrChars && !PyUnicode_Check(value) && !PyObject_CheckBuffer(value))
    return wrong_type("str or bytes", value);
  Ref bytes = PyUnicode_Check(value) ? PyUnicode_AsUTF8String(value) : PyBytes_FromObject(value);
  if (!bytes) return false;
  Py_ssize_t length = PyBytes_GET_SIZE(bytes.as<PyObject>()),
             room = codec.size - (codec.kind == Kind::StrChars);
  if (length > room) return fail(LengthError, "%zd bytes do not fit in %zd", length, room);
  std::memset(where, 0, codec.size);
  return std::memcpy(where, PyBytes_AS_STRING(bytes.as<PyObject>()), length);
}

bool store_struct(const Codec& codec, PyObject* value, void* where, Stored& stored) {
  if (!PyObject_TypeCheck(value, codec.cls)) return wrong_type(PyUnicode_AsUTF8(codec.name), value);
  return span_of(value, 0, codec.size) &&
         copy_memory(reinterpret_cast<Memory*>(value), codec.size, where, stored);
}

bool store_array(const Codec& codec, PyObject* value, void* where, Stored& stored) {
  Ref items = PySequence_Tuple(value);
  if (!items) return false;
  Py_ssize_t count = PyTuple_GET_SIZE(items.as<PyObject>()), step = codec.item->size;
  if (count * step != codec.size)
    return fail(LengthError, "expected %zd items, not %zd", codec.size / step, count);
  // Convert into a temporary, so that a bad item leaves the array unchanged.
  Ref draft = as_object(allocate(StructType, codec.size));
  for (Py_ssize_t i = 0; draft && i < count; ++i)
    if (!store_in(draft.as<Memory>(), i * step, *codec.item, PyTuple_GET_ITEM(items.as<PyObject>(), i)))
      return false;
  return draft && copy_memory(draft.as<Memory>(), codec.size, where, stored);
}

PyObject* load_integer(const Codec& codec, const void* where) {
  uint64_t bits = read_bits(where, codec.size, codec.is_signed);
  return codec.is_signed ? PyLong_FromLongLong(bits) : PyLong_FromUnsignedLongLong(bits);
}

PyObject* load_copy(const Codec& codec, const void* where) {
  Memory* copy = allocate(codec.cls, codec.size, codec.alignment);
  if (copy) std::memcpy(copy->data, where, codec.size);
  return as_object(copy);
}

PyObject* load_text(const char* text, size_t length, bool as_str) {
  return as_str ? PyUnicode_DecodeUTF8(text, length, "replace") : PyBytes_FromStringAndSize(text, length);
}

}  // namespace

bool store(const Codec& codec, PyObject* value, void* where, Stored& stored) {
  switch (codec.kind) {
    case Kind::Integer: case Kind::Enum: case Kind::Handle: return store_integer(codec, value, where, stored);
    case Kind::Bool: return store_bool(codec, value, where);
    case Kind::Float: return store_float(codec, value, where);
    case Kind::Address: case Kind::WritableAddress:
      return store_address(value, where, stored, codec.kind == Kind::WritableAddress, codec.is_exact);
    case Kind::BytesPointer: case Kind::StrPointer:
      return store_text(value, where, stored, codec.kind == Kind::StrPointer);
    case Kind::RawChars: case Kind::BytesChars: case Kind::StrChars: return store_chars(codec, value, where);
    case Kind::Struct: return store_struct(codec, value, where, stored);
    case Kind::Array: return store_array(codec, value, where, stored);
    case Kind::Pointer: case Kind::PointerOrAddress: return store_pointer(codec, value, where, stored);
    default: return store_kernel_arguments(codec, value, where, stored);
  }
}

PyObject* load(const Codec& codec, const void* where, Memory* owner) {
  if (codec.kind == Kind::Integer) return load_integer(codec, where);
  auto* chars = static_cast<const char*>(where);
  switch (codec.kind) {
    case Kind::Enum: {
      Ref number = load_integer(codec, where);
      return number ? PyObject_GetItem(codec.lookup, number) : nullptr;
    }
    case Kind::Handle: return codec.cls ? load_copy(codec, where) : load_integer(codec, where);
    case Kind::Bool: return PyBool_FromLong(read_bits(where, codec.size, false) != 0);
    case Kind::Float:
      return PyFloat_FromDouble(codec.size == sizeof(float) ? read_as<float>(where) : read_as<double>(where));
    case Kind::BytesPointer: case Kind::StrPointer: {
      auto* text = read_as<const char*>(where);
      if (!text && codec.kind == Kind::BytesPointer) Py_RETURN_NONE;
      return load_text(text, text ? std::strlen(text) : 0, codec.kind == Kind::StrPointer);
    }
    case Kind::RawChars: return load_text(chars, codec.size, false);
    case Kind::BytesChars: case Kind::StrChars:
      return load_text(chars, strnlen(chars, codec.size), codec.kind == Kind::StrChars);
    case Kind::Struct:
      if (!owner) return load_copy(codec, where);
      return as_object(make_view(codec.cls, const_cast<char*>(chars), codec.size, as_object(owner)));
    case Kind::Array: return load_list(*codec.item, chars, codec.size / codec.item->size, owner);
    default: return load_integer(codec, where);
  }
}

PyObject* load_list(const Codec& item, const char* first, Py_ssize_t count, Memory* owner) {
  Ref list = PyList_New(count);
  for (Py_ssize_t i = 0; list && i < count; ++i) {
    PyObject* value = load(item, first + i * item.size, owner);
    if (!value) return nullptr;
    PyList_SET_ITEM(list.as<PyObject>(), i, value);
  }
  return list.release();
}

namespace {

PyObject* codec_new(PyTypeObject* type, PyObject* arguments, PyObject* keywords) {
  static const char* names[] = {"kind",         "name",   "size", "alignment", "low",      "high",
                                "python_class", "lookup", "item", "is_signed", "is_exact", nullptr};
  Ref self = type->tp_alloc(type, 0);
  if (!self) return nullptr;
  Codec parsed{}, &codec = *self.as<Codec>();
  parsed.alignment = 8;
  if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "iUn|nLKO!OO!pp", const_cast<char**>(names),
                                   &parsed.kind, &parsed.name, &parsed.size, &parsed.alignment, &parsed.low,
                                   &parsed.high, &PyType_Type, &parsed.cls, &parsed.lookup, CodecType,
                                   &parsed.item, &parsed.is_signed, &parsed.is_exact))
    return nullptr;
  parsed.ob_base = codec.ob_base;
  codec = parsed;
  for (PyObject* part : {codec.name, as_object(codec.cls), codec.lookup, as_object(codec.item)})
    Py_XINCREF(part);
  return self.release();
}

void codec_dealloc(Codec* codec) {
  for (PyObject* part : {codec->name, as_object(codec->cls), codec->lookup, as_object(codec->item)})
    Py_XDECREF(part);
  Ref type = as_object(Py_TYPE(codec));
  PyObject_Free(codec);
}

PyObject* codec_load(Codec* codec, PyObject* arguments) {
  PyObject* memory;
  Py_ssize_t offset = 0;
  if (!PyArg_ParseTuple(arguments, "O|n", &memory, &offset)) return nullptr;
  char* where = span_of(memory, offset, codec->size);
  return where ? load(*codec, where, reinterpret_cast<Memory*>(memory)) : nullptr;
}

PyObject* codec_store(Codec* codec, PyObject* arguments) {
  PyObject *memory, *value;
  Py_ssize_t offset;
  if (!PyArg_ParseTuple(arguments, "O!nO", MemoryType, &memory, &offset, &value)) return nullptr;
  return store_in(reinterpret_cast<Memory*>(memory), offset, *codec, value) ? Py_NewRef(Py_None) : nullptr;
}

}  // namespace

bool add_codec_type(PyObject* module) {
  static PyMethodDef methods[] = {
      {"load", PyCFunction(codec_load), METH_VARARGS}, {"store", PyCFunction(codec_store), METH_VARARGS}, {}};
  static PyMemberDef members[] = {{"size", T_PYSSIZET, offsetof(Codec, size), READONLY},
                                  {"name", T_OBJECT, offsetof(Codec, name), READONLY},
                                  {"python_class", T_OBJECT, offsetof(Codec, cls), READONLY},
                                  {}};
  PyType_Slot slots[] = {slot(Py_tp_new, codec_new), slot(Py_tp_dealloc, codec_dealloc),
                         slot(Py_tp_methods, methods), slot(Py_tp_members, members), {}};
  return (CodecType = add_type(module, "cudakit.bindings._engine.Codec", sizeof(Codec), slots));
}
