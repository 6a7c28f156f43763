// The engine behind every bindings module. It knows C's types and calling conventions, and no library.
#pragma once
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

#include "platform.h"

// No list or string in CUDA is nearly this long. A larger count is a mistake, and would exhaust memory.
constexpr uint64_t most_items = 1 << 26;

// Owns one reference.
class Ref {
 public:
  Ref(PyObject* object = nullptr) : object_(object) {}
  Ref(Ref&& other) noexcept : object_(other.release()) {}
  ~Ref() { Py_XDECREF(object_); }
  Ref& operator=(Ref other) { return std::swap(object_, other.object_), *this; }
  operator PyObject*() const { return object_; }
  PyObject* release() { return std::exchange(object_, nullptr); }
  PyObject** slot() { return &object_; }
  template <class T>
  T* as() const { return reinterpret_cast<T*>(object_); }

 private:
  PyObject* object_;
};

template <class T>
PyObject* as_object(T* pointer) { return reinterpret_cast<PyObject*>(pointer); }

template <class T>
T read_as(const void* where) {
  T value;
  std::memcpy(&value, where, sizeof value);
  return value;
}

template <class T>
bool write_as(void* where, T value) { return std::memcpy(where, &value, sizeof value); }

template <class... Details>
bool fail(PyObject* kind, const char* format, Details... details) {
  PyErr_Format(kind, format, details...);
  return false;
}

template <class F>
PyType_Slot slot(int number, F function) { return {number, reinterpret_cast<void*>(function)}; }

// codec.cpp: how one C type looks in Python. _codecs.py lists the kinds in the same order.
enum class Kind {
  Integer, Enum, Handle, Bool, Float,
  Address, WritableAddress,          // void*: None, an int or a buffer
  BytesPointer, StrPointer,          // const char*
  RawChars, BytesChars, StrChars,    // char[N]: all N bytes, or those before the first NUL
  Struct, Array,
  Pointer, PointerOrAddress,         // T*: None, one T or a sequence; the second also takes an int
  KernelArguments,
};

struct Codec {
  PyObject_HEAD
  Kind kind;
  Py_ssize_t size, alignment;
  long long low;            // the integers that may be stored
  unsigned long long high;
  int is_signed;            // how an integer is read back
  int is_exact;             // refuses a float with a fraction; for void*, takes a NumPy integer as data
  PyObject* name;
  PyTypeObject* cls;        // of a handle or a struct; null where a handle is a plain int
  PyObject* lookup;         // an enum's members by value, or the codecs of kernel arguments by ctypes type
  Codec* item;
};

// What store() reports about a value, and where it puts the objects that must stay alive.
struct Stored {
  PyObject** kept;  // a dict, made on demand: the address of a pointer -> the object that it points into
  Py_ssize_t length = -1;   // the items, or for void* the bytes, behind a pointer; -1 if unknown
  struct Memory* pointee = nullptr;  // the storage of ours behind a pointer, if any
  bool keep(const void* where, PyObject* target);
};

// memory.cpp: a Python object with C storage. Handles, structs and raw blocks share this layout.
struct Memory {
  PyObject_HEAD
  char* data;
  Py_ssize_t size;
  PyObject* owner;          // whatever holds `data`, if we don't
  PyObject* kept;           // as in Stored; a view uses its root's
  void* allocation;
  bool readonly;
  int8_t count_size;        // For a list that a struct points to: the size of the count member,
  int count_offset;         // that member's offset from the pointer,
  Py_ssize_t count_limit;   // and the largest count that is valid.
  alignas(16) char cell[48];  // the storage of a small value
};

extern PyTypeObject *CodecType, *MemoryType, *HandleType, *StructType;
extern PyObject *RangeError, *LengthError, *NumberError;  // module.cpp

void memory_dealloc(Memory* memory);

// The first test avoids walking the bases, and is enough for every class except a user's subclass.
inline bool is_memory(PyObject* object) {
  return Py_TYPE(object)->tp_dealloc == destructor(memory_dealloc) || PyObject_TypeCheck(object, MemoryType);
}

// The commonest conversion, kept inline: an int that fits an integer, an enum or a handle. Never raises.
inline bool take_int(const Codec& codec, PyObject* value, uint64_t& bits) {
  if (codec.kind > Kind::Bool || !PyLong_Check(value)) return false;
  int overflow;
  long long number = PyLong_AsLongLongAndOverflow(value, &overflow);
  bits = number;
  return !overflow && (number < 0 ? number >= codec.low : bits <= codec.high);
}

bool store(const Codec& codec, PyObject* value, void* where, Stored& stored);
// A struct comes back as a view into `owner`, or as a copy if there is none.
PyObject* load(const Codec& codec, const void* where, Memory* owner = nullptr);
PyObject* load_list(const Codec& item, const char* first, Py_ssize_t count, Memory* owner);
uint64_t read_bits(const void* where, Py_ssize_t size, bool is_signed);
bool write_bits(void* where, Py_ssize_t size, uint64_t bits);
bool wrong_type(const char* expected, PyObject* value, PyObject* kind = PyExc_TypeError);
PyObject* whole_number(const char* expected, PyObject* value, bool is_exact);
bool store_raw_address(PyObject* value, void* where);
void name_the_culprit(const char* format, PyObject* owner, PyObject* member);

bool store_address(PyObject* value, void* where, Stored& stored, bool writable, bool is_data = false);
bool store_text(PyObject* value, void* where, Stored& stored, bool refuses_inner_zero);
bool store_pointer(const Codec& codec, PyObject* value, void* where, Stored& stored);
bool store_kernel_arguments(const Codec& codec, PyObject* value, void* where, Stored& stored);

Memory* allocate(PyTypeObject* cls, Py_ssize_t size, Py_ssize_t alignment = 16);
Memory* make_view(PyTypeObject* cls, char* data, Py_ssize_t size, PyObject* owner);
Memory* root_of(Memory* memory);
Memory* pointee_of(Memory* memory, const char* pointer);
PyObject* pin_buffer(PyObject* exporter, Py_buffer*& buffer);
bool store_in(Memory* memory, Py_ssize_t offset, const Codec& codec, PyObject* value);
char* span_of(PyObject* memory, Py_ssize_t offset, Py_ssize_t size);

bool check_counts(Memory* memory);

// Calls a C function. Each argument is a 64-bit word that starts with its value, or holds a struct's address.
using Thunk = void (*)(void* function, const uint64_t* arguments, void* result);
Thunk find_thunk(const char* signature);

bool add_codec_type(PyObject* module);
bool add_memory_types(PyObject* module);
bool add_field_type(PyObject* module);
bool add_function_maker(PyObject* module);
PyTypeObject* add_type(PyObject* module, const char* name, int size, PyType_Slot* slots,
                       PyTypeObject* base = nullptr);
