// The descriptor of one member of a struct.
#include "engine.h"

namespace {

struct Field {
  PyObject_HEAD
  PyObject* name;
  Codec* codec;
  Py_ssize_t offset, struct_size;
  Py_ssize_t count_offset;  // for a pointer to several items: the member that counts them
  int count_size;           // 0 if there is none
  int is_output;            // C sets the pointer, and until then the items read as zeros
};

// A list whose structs are copies, so that changing one leaves the member as it was.
PyObject* load_copies(const Codec& item, const char* first, Py_ssize_t count, Memory* owner) {
  Ref list = load_list(item, first, count, owner);
  for (Py_ssize_t i = 0; list && item.kind == Kind::Struct && i < count; ++i) {
    Ref copy = as_object(allocate(item.cls, item.size, item.alignment));
    if (!copy || !store_in(copy.as<Memory>(), 0, item, PyList_GetItem(list, i))) return nullptr;
    PyList_SetItem(list, i, copy.release());
  }
  return list.release();
}

PyObject* load_pointees(const Field& field, Memory* memory, const char* pointer) {
  const Codec& item = *field.codec->item;
  if (Memory* ours = pointee_of(memory, pointer))
    return load_copies(item, ours->data, ours->size / item.size, ours);
  // We did not set this pointer, so C did. In a union, though, it and its count may be another member's
  // bytes.
  auto* first = read_as<char*>(pointer);
  uint64_t count =
      field.count_size ? read_bits(memory->data + field.count_offset, field.count_size, false) : 1;
  if (!count || !(first || field.is_output)) return PyList_New(0);
  if (count <= most_items / item.size) {
    Ref owner = as_object(allocate(StructType, count * item.size, item.alignment));
    if (!owner) return nullptr;
    Memory* copy = owner.as<Memory>();
    if (!first || copy_if_readable(copy->data, first, copy->size))
      return load_list(item, copy->data, count, copy);
  }
  return PyErr_Format(PyExc_ValueError, "%U points to no list of %llu items. If it is in a union, %s",
                      field.name, count, "another member is the one in use");
}

PyObject* field_get(Field* field, PyObject* instance, PyObject*) {
  if (!instance) return Py_NewRef(field);
  if (!is_memory(instance)) return wrong_type("a struct", instance), nullptr;
  auto* memory = reinterpret_cast<Memory*>(instance);
  if (memory->size != field->struct_size)
    return PyObject_GetItem(instance, field->name);  // a column of an array
  char* where = memory->data + field->offset;
  const Codec& codec = *field->codec;
  if (codec.kind < Kind::Array || codec.kind == Kind::KernelArguments) return load(codec, where, memory);
  if (codec.kind == Kind::Array) return load_copies(*codec.item, where, codec.size / codec.item->size, memory);
  return load_pointees(*field, memory, where);
}

// Whether `value` is a column for an array of structs that happens to have length 1.
bool is_column(PyObject* instance, PyObject* value) {
  if (!PySequence_Check(instance) || is_memory(value)) return false;
  if (PyList_Check(value) || PyTuple_Check(value)) return true;
  if (!PySequence_Check(value) || !PyIndex_Check(value)) return false;  // only a NumPy array is both
  Py_ssize_t length = PySequence_Size(value);
  return PyErr_Clear(), length == 1;
}

// The reference sets the members of an array of structs through NumPy, which takes digits and ctypes numbers.
// Returns the int that such a value stands for, or else the value.
PyObject* as_number(const Codec& codec, PyObject* instance, PyObject* value) {
  if (!PySequence_Check(instance)) return Py_NewRef(value);
  bool is_number = codec.kind <= Kind::Handle;
  bool is_address = codec.kind == Kind::Address || codec.kind == Kind::WritableAddress;
  Ref number;
  if (PyUnicode_Check(value) ? is_number || is_address : is_number && PyBytes_Check(value)) {
    number = PyNumber_Long(value);
  } else if (is_number && PyObject_CheckBuffer(value)) {
    Ref letter = PyObject_GetAttrString(value, "_type_");
    if (letter && PyUnicode_Check(letter.as<PyObject>()) && PyUnicode_CompareWithASCIIString(letter, "P"))
      number = PyObject_GetAttrString(value, "value");
  }
  return number && PyLong_Check(number.as<PyObject>()) ? number.release() : (PyErr_Clear(), Py_NewRef(value));
}

int field_set(Field* field, PyObject* instance, PyObject* value) {
  if (!value) return fail(PyExc_AttributeError, "cannot delete the member %U", field->name), -1;
  if (!is_memory(instance)) return wrong_type("a struct", instance), -1;
  auto* memory = reinterpret_cast<Memory*>(instance);
  if (memory->size != field->struct_size) return PyObject_SetItem(instance, field->name, value);
  if (uint64_t bits; !memory->readonly && take_int(*field->codec, value, bits))
    return write_bits(memory->data + field->offset, field->codec->size, bits), 0;
  if (is_column(instance, value)) return PyObject_SetItem(instance, field->name, value);
  // One item for a counted pointer becomes a list of one, which then knows its count.
  bool is_single = field->count_size && is_memory(value);
  Ref given = is_single ? PyTuple_Pack(1, value) : as_number(*field->codec, instance, value);
  if (!given || !store_in(memory, field->offset, *field->codec, given)) {
    Ref owner = Py_NewRef(reinterpret_cast<PyHeapTypeObject*>(Py_TYPE(instance))->ht_name);
    return name_the_culprit("%U.%U: %S", owner, field->name), -1;
  }
  Memory* list = field->count_size ? pointee_of(memory, memory->data + field->offset) : nullptr;
  if (list) {
    list->count_size = field->count_size;
    list->count_offset = field->count_offset - field->offset;
    list->count_limit = list->size / field->codec->item->size;
  }
  return 0;
}

PyObject* field_new(PyTypeObject* type, PyObject* arguments, PyObject*) {
  Ref self = type->tp_alloc(type, 0);
  if (!self) return nullptr;
  Field& field = *self.as<Field>();
  PyObject *name, *codec;
  if (!PyArg_ParseTuple(arguments, "UO!nn|nip", &name, CodecType, &codec, &field.offset, &field.struct_size,
                        &field.count_offset, &field.count_size, &field.is_output))
    return nullptr;
  field.name = Py_NewRef(name);
  field.codec = reinterpret_cast<Codec*>(Py_NewRef(codec));
  return self.release();
}

void field_dealloc(Field* field) {
  Ref name = field->name, codec = as_object(field->codec), type = as_object(Py_TYPE(field));
  PyObject_Free(field);
}

PyObject* field_doc(Field* field, void*) { return Py_NewRef(field->codec->name); }

}  // namespace

// Refuses a struct that says it has more items than the list that it was given.
bool check_counts(Memory* memory) {
  PyObject *kept = root_of(memory)->kept, *key, *target;
  for (Py_ssize_t position = 0; kept && PyDict_Next(kept, &position, &key, &target);) {
    if (!PyObject_TypeCheck(target, StructType)) continue;
    auto* list = reinterpret_cast<Memory*>(target);
    auto* pointer = static_cast<char*>(PyLong_AsVoidPtr(key));
    if (!list->count_size || read_as<char*>(pointer) != list->data) continue;
    uint64_t count = read_bits(pointer + list->count_offset, list->count_size, false);
    if (count > static_cast<uint64_t>(list->count_limit))
      return fail(LengthError, "a member counts %llu items, but its list has %zd", count, list->count_limit);
  }
  return true;
}

bool add_field_type(PyObject* module) {
  static PyGetSetDef properties[] = {{"__doc__", getter(field_doc)}, {}};
  PyType_Slot slots[] = {slot(Py_tp_new, field_new),       slot(Py_tp_dealloc, field_dealloc),
                         slot(Py_tp_getset, properties),   slot(Py_tp_descr_get, field_get),
                         slot(Py_tp_descr_set, field_set), {}};
  return add_type(module, "cudakit.bindings._engine.Field", sizeof(Field), slots);
}
