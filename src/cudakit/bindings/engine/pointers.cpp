// Stores the values that C takes by pointer, and keeps alive what they point into.
#include "engine.h"

bool store_raw_address(PyObject* value, void* where) {
  Ref number = PyLong_Check(value) ? Py_NewRef(value) : whole_number("an address", value, true);
  if (!number) return false;
  void* address = PyLong_AsVoidPtr(number);
  if (address || !PyErr_Occurred()) return write_as(where, address);
  PyErr_Clear();
  return fail(RangeError, "%S is too large for an address", number.as<PyObject>());
}

namespace {

bool let_go(void* where, Stored& stored) { return !*stored.kept || stored.keep(where, Py_None); }

bool store_null(void* where, Stored& stored) {
  return write_as<void*>(where, nullptr) && let_go(where, stored);
}

bool point_into(Memory* memory, void* where, Stored& stored) {
  stored.pointee = memory;
  return memory && stored.keep(where, as_object(memory)) && write_as(where, memory->data);
}

bool is_list(PyObject* value) { return PyTuple_Check(value) || PyList_Check(value); }

bool store_buffer(PyObject* value, void* where, Stored& stored, bool writable) {
  Py_buffer* buffer;
  Ref pin = pin_buffer(value, buffer);
  if (!pin) return false;
  stored.length = buffer->len;
  if (writable && buffer->readonly) {
    // NVIDIA's own examples let C fill `b" " * size`, so bytes objects are accepted.
    if (!PyBytes_Check(value)) return fail(PyExc_ValueError, "the buffer is read-only");
    // But the interpreter shares bytes objects this short across the process, so C gets a scratch byte.
    if (buffer->len <= 1)
      return point_into(Ref(as_object(allocate(StructType, 1))).as<Memory>(), where, stored);
  }
  return stored.keep(where, pin) && write_as(where, buffer->buf);
}

// C passes options of any type in a list of void*: a float goes as an integer, and a list by pointer.
// The one option that is a float, the wall time, is an output.
bool store_item(const Codec& codec, PyObject* value, Memory* block, Py_ssize_t offset) {
  if (codec.item->kind == Kind::StrPointer && PyLong_Check(value) && PyObject_IsTrue(value))
    return store_raw_address(value, block->data + offset);
  if (codec.item->kind != Kind::Address || !(PyFloat_Check(value) || is_list(value)))
    return store_in(block, offset, *codec.item, value);
  if (PyFloat_Check(value)) {
    Ref number = whole_number("a number", value, false);
    return number && store_raw_address(number, block->data + offset);
  }
  if (Py_EnterRecursiveCall(" in a list of options")) return false;
  bool is_stored = store_in(block, offset, codec, value);
  Py_LeaveRecursiveCall();
  return is_stored;
}

// A ctypes struct can look like a sequence, as a dim3 with __getitem__ does, but its buffer has no dimension.
bool is_one_value(PyObject* value) {
  if (!PyObject_CheckBuffer(value)) return false;
  if (!PySequence_Check(value)) return true;
  Py_buffer buffer;
  if (PyObject_GetBuffer(value, &buffer, PyBUF_FULL_RO) < 0) return PyErr_Clear(), false;
  bool has_no_dimension = buffer.ndim == 0;
  PyBuffer_Release(&buffer);
  return has_no_dimension;
}

// Gives the address of an argument that has C storage of its own: a handle, a struct or a ctypes value.
bool point_at_argument(PyObject* value, void* where, Stored& stored) {
  if (is_memory(value)) return point_into(reinterpret_cast<Memory*>(value), where, stored);
  if (is_one_value(value)) return store_buffer(value, where, stored, false);
  if (!PyObject_HasAttrString(value, "getPtr"))
    return wrong_type("a handle, a struct, an enum or a ctypes value where the type is None", value);
  Ref address = PyObject_CallMethod(value, "getPtr", nullptr);
  return address && store_raw_address(address, where) && stored.keep(where, value);
}

bool store_kernel_argument(const Codec& codec, PyObject* value, PyObject* type, char* pointer, char* cell,
                           Stored& stored) {
  bool is_enum = PyLong_Check(value) && !PyLong_CheckExact(value) && !PyBool_Check(value);
  if (type == Py_None && !is_enum) return point_at_argument(value, pointer, stored);
  if (PyType_Check(type) && PyObject_TypeCheck(value, reinterpret_cast<PyTypeObject*>(type)) &&
      !PyLong_Check(value))
    return PyObject_CheckBuffer(value) ? store_buffer(value, pointer, stored, false)
                                       : point_at_argument(value, pointer, stored);
  Ref scalar = PyObject_GetItem(codec.lookup, type);
  if (scalar && store(*scalar.as<Codec>(), value, cell, stored)) return write_as(pointer, cell);
  if (!PyErr_ExceptionMatches(PyExc_TypeError)) return false;
  PyErr_Clear();
  Ref converted = PyObject_CallMethod(codec.lookup, "convert", "OO", value, type);
  return converted && store_buffer(converted, pointer, stored, false);
}

}  // namespace

bool store_address(PyObject* value, void* where, Stored& stored, bool writable, bool is_data) {
  if (value == Py_None) return store_null(where, stored);
  // NumPy's integers and arrays are all both indices and buffers; only the arrays are sequences.
  bool is_buffer = PyObject_CheckBuffer(value);
  if (is_buffer ? !is_data && PyIndex_Check(value) && !PySequence_Check(value) : PyNumber_Check(value))
    return store_raw_address(value, where) && let_go(where, stored);
  if (!is_buffer) return wrong_type("None, an address or a buffer", value, NumberError);
  return store_buffer(value, where, stored, writable);
}

bool store_text(PyObject* value, void* where, Stored& stored, bool refuses_inner_zero) {
  Ref text;
  if (PyBytes_Check(value)) {
    text = Py_NewRef(value);
  } else if (PyByteArray_Check(value)) {
    text = PyBytes_FromObject(value);
  } else if (PyUnicode_Check(value) || PyObject_HasAttrString(value, "__fspath__")) {
    PyUnicode_FSConverter(value, text.slot());
  } else {
    return wrong_type("bytes or str", value);
  }
  if (!text) return false;
  char* chars = PyBytes_AS_STRING(text.as<PyObject>());
  // Zeros at the end are padding, but C would never see text that follows one.
  for (size_t i = std::strlen(chars); refuses_inner_zero && i < size_t(PyBytes_Size(text)); ++i)
    if (chars[i]) return fail(NumberError, "the text has a zero byte inside it");
  return stored.keep(where, text) && write_as(where, chars);
}

bool store_pointer(const Codec& codec, PyObject* value, void* where, Stored& stored) {
  const Codec& item = *codec.item;
  stored.length = 0;
  if (value == Py_None) return store_null(where, stored);
  if (item.cls && PyObject_TypeCheck(value, item.cls)) {
    auto* memory = reinterpret_cast<Memory*>(value);
    stored.length = memory->size / item.size;
    return stored.length ? point_into(memory, where, stored) : store_null(where, stored);
  }
  if (!is_list(value)) {
    bool is_address = PyLong_Check(value) || (PyObject_CheckBuffer(value) && !is_memory(value));
    // Bytes where C wants several strings would be read as pointers.
    bool holds_text = item.kind == Kind::BytesPointer || item.kind == Kind::StrPointer;
    if (codec.kind != Kind::PointerOrAddress || !is_address || (holds_text && PySequence_Check(value)))
      return wrong_type(PyUnicode_AsUTF8(codec.name), value);
    stored.length = -1;
    if (!store_address(value, where, stored, false)) return false;
    if (stored.length >= 0 && stored.length < item.size)
      return fail(LengthError, "a buffer of %zd bytes cannot hold %U", stored.length, item.name);
    if (stored.length > 0) stored.length /= item.size;
    if (!read_as<void*>(where)) stored.length = 0;
    return true;
  }
  Ref items = PySequence_Tuple(value);
  if (!items) return false;
  Py_ssize_t count = PyTuple_GET_SIZE(items.as<PyObject>());
  if (count == 0) return store_null(where, stored);
  Ref block = as_object(allocate(StructType, count * item.size, item.alignment));
  for (Py_ssize_t i = 0; block && i < count; ++i)
    if (!store_item(codec, PyTuple_GetItem(items, i), block.as<Memory>(), i * item.size)) return false;
  stored.length = count;
  return point_into(block.as<Memory>(), where, stored);
}

bool store_kernel_arguments(const Codec& codec, PyObject* value, void* where, Stored& stored) {
  if (!PyTuple_Check(value)) {
    if (!store_address(value, where, stored, false)) return false;
    if (stored.length <= 0 || stored.length >= Py_ssize_t{sizeof(void*)}) return true;
    store_null(where, stored);
    return fail(LengthError, "a buffer of %zd bytes cannot hold an argument's address", stored.length);
  }
  if (PyTuple_GET_SIZE(value) != 2 || !is_list(PyTuple_GET_ITEM(value, 0)) ||
      !is_list(PyTuple_GET_ITEM(value, 1)))
    return fail(PyExc_TypeError, "expected a pair of tuples, (values, types)");
  Ref values = PySequence_Tuple(PyTuple_GET_ITEM(value, 0)),
      types = PySequence_Tuple(PyTuple_GET_ITEM(value, 1));
  if (!values || !types) return false;
  Py_ssize_t count = PyTuple_Size(values);
  if (count != PyTuple_Size(types))
    return fail(LengthError, "%zd values, but %zd types", count, PyTuple_Size(types));
  if (count == 0) return store_null(where, stored);
  // The pointers that the driver reads, then a cell for each scalar.
  constexpr Py_ssize_t step = sizeof(void*);
  Ref block = as_object(allocate(StructType, 2 * count * step));
  if (!block) return false;
  char* data = block.as<Memory>()->data;
  Stored inner{&block.as<Memory>()->kept};
  for (Py_ssize_t i = 0; i < count; ++i)
    if (!store_kernel_argument(codec, PyTuple_GetItem(values, i), PyTuple_GetItem(types, i), data + i * step,
                               data + (count + i) * step, inner))
      return false;
  return point_into(block.as<Memory>(), where, stored);
}
