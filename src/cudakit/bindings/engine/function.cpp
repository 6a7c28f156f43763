// Turns a plan of a C function's parameters into a Python function.
#include <algorithm>
#include <cerrno>
#include <string>
#include <vector>

#include "engine.h"

namespace {

constexpr int most_parameters = 20;
thread_local int last_errno;

// _functions.py lists the roles in the same order.
enum class Role {
  In,
  ByReference,  // takes a value, and passes its address
  InOut,        // the same, and returns what C left there
  Out,
  Array,        // room for `count` items, returned as a list
  Chars,        // the same, returned as bytes
  Borrowed,     // C gives the address of `count` items of its own
};

struct Parameter {
  Role role;
  Ref codec;     // or a dict of codecs, by the value of the parameter `selector`
  int selector;
  int count;     // the parameter that says how many items or bytes C uses, or -1
  int slack;     // how many items short of `count` a list may be; -1 lets the list be omitted
  uint32_t version;  // what a versioned struct's first member must hold
  int is_required;   // a pointer that C dereferences without checking for null
  int input;     // the position in the Python call, or -1
  bool is_scalar_output;  // a number, an enum, a handle or an address that C only writes
};

struct Plan {
  std::vector<Parameter> parameters;
  std::vector<int> outputs;
  Py_ssize_t inputs = 0;
  Thunk thunk;
  void* address = nullptr;
  int may_block;
  bool is_plain = true;  // no parameter depends on another
  // Whether the result tuple may be reused, which needs scalar outputs. From Python 3.14 a tuple caches its
  // hash, so it must not be changed.
  bool reuses_result = PY_VERSION_HEX < 0x030E0000;
  Ref last_result;
  Ref result;   // the codec of the C result, or None
  Ref success;  // the status to put before the outputs; None if failures raise instead
  Ref fail;     // raises for a status; None if the C result is a value
  Ref name, input_names, resolve;
  Ref defaults;  // of the last inputs
  PyMethodDef definition;
  std::string doc;
};

// The state of one call. Only the first few entries of each array are ever touched.
struct Frame {
  union Cell { void* pointer; uint64_t words[2]; };
  uint64_t values[most_parameters];
  Cell targets[most_parameters];
  const Codec* codecs[most_parameters];
  Py_ssize_t lengths[most_parameters];
  PyObject* made[most_parameters];  // structs and arrays for C to fill; `kept` owns them
  uint64_t result[4];
  Ref kept;
};

CUDAKIT_NOINLINE bool bind_keywords(const Plan& plan, PyObject* const* given, Py_ssize_t count,
                                    PyObject* keywords, PyObject** bound) {
  PyObject* name = plan.name;
  if (count > plan.inputs)
    return fail(PyExc_TypeError, "%U() takes %zd arguments, not %zd", name, plan.inputs, count);
  for (Py_ssize_t i = 0; i < plan.inputs; ++i) bound[i] = i < count ? given[i] : nullptr;
  for (Py_ssize_t i = 0; keywords && i < PyTuple_GET_SIZE(keywords); ++i) {
    PyObject* keyword = PyTuple_GET_ITEM(keywords, i);
    Py_ssize_t position = PySequence_Index(plan.input_names, keyword);
    if (position < 0) return fail(PyExc_TypeError, "%U() has no argument '%U'", name, keyword);
    if (bound[position]) return fail(PyExc_TypeError, "%U() got argument '%U' twice", name, keyword);
    bound[position] = given[count + i];
  }
  Py_ssize_t required = plan.inputs - PyTuple_Size(plan.defaults);
  for (Py_ssize_t i = required; i < plan.inputs; ++i)
    if (!bound[i]) bound[i] = PyTuple_GetItem(plan.defaults, i - required);
  for (Py_ssize_t i = 0; i < plan.inputs; ++i)
    if (!bound[i])
      return fail(PyExc_TypeError, "%U() is missing argument '%U'", name,
                  PyTuple_GetItem(plan.input_names, i));
  return true;
}

bool take_value(const Codec& codec, PyObject* value, Frame& frame, int i) {
  if (codec.kind == Kind::Handle && Py_TYPE(value) == codec.cls) {
    frame.values[i] = read_bits(reinterpret_cast<Memory*>(value)->data, codec.size, false);
    return true;
  }
  if (codec.kind == Kind::Struct) {
    if (!PyObject_TypeCheck(value, codec.cls)) return wrong_type(PyUnicode_AsUTF8(codec.name), value);
    char* data = span_of(value, 0, codec.size);
    return data && write_as(&frame.values[i], data);
  }
  // The caller holds an argument during the call, so a pointer into one needs no keeping.
  if (codec.item && Py_TYPE(value) == codec.item->cls &&
      reinterpret_cast<Memory*>(value)->size == codec.item->size) {
    frame.lengths[i] = 1;
    write_as(&frame.values[i], reinterpret_cast<Memory*>(value)->data);
    return check_counts(reinterpret_cast<Memory*>(value));
  }
  Stored stored{frame.kept.slot()};
  if (!store(codec, value, &frame.values[i], stored)) return false;
  frame.lengths[i] = stored.length;
  return !codec.item || !stored.pointee || check_counts(stored.pointee);
}

void point_at_target(Frame& frame, int i) {
  frame.targets[i] = {};
  write_as(&frame.values[i], &frame.targets[i]);
}

bool make_target(const Parameter& parameter, PyObject* const* given, Frame& frame, int i) {
  const Codec& codec = *frame.codecs[i];
  Stored stored{frame.kept.slot()};
  point_at_target(frame, i);
  if (parameter.role > Role::Out) return true;
  void* target = &frame.targets[i];
  if (codec.kind == Kind::Struct) {
    Ref made = as_object(allocate(codec.cls, codec.size, codec.alignment));
    if (!made || !stored.keep(&frame.values[i], made)) return false;
    target = made.as<Memory>()->data;
    write_as(&frame.values[i], target);
    frame.made[i] = made;
    if (parameter.version) write_as(target, parameter.version);
  }
  return parameter.role == Role::Out || store(codec, given[parameter.input], target, stored);
}

bool select_codec(const Parameter& parameter, Frame& frame, int i) {
  Ref key = PyLong_FromLong(read_as<int32_t>(&frame.values[parameter.selector]));
  PyObject* codec = key ? PyDict_GetItem(parameter.codec, key) : nullptr;
  frame.codecs[i] = reinterpret_cast<Codec*>(codec);
  return codec || fail(NumberError, "%S has no value of a known type", key.as<PyObject>());
}

const void* counter_of(const Plan& plan, const Parameter& parameter, const Frame& frame) {
  if (plan.parameters[parameter.count].role == Role::In) return &frame.values[parameter.count];
  return &frame.targets[parameter.count];
}

uint64_t count_of(const Plan& plan, const Parameter& parameter, const Frame& frame) {
  const Codec& counter = *frame.codecs[parameter.count];
  return read_bits(counter_of(plan, parameter, frame), counter.size, counter.is_signed);
}

bool make_room(uint64_t count, Frame& frame, int i) {
  if (count > most_items) return fail(PyExc_OverflowError, "a count must be from 0 to %llu", most_items);
  Ref room = as_object(allocate(StructType, count * frame.codecs[i]->size, frame.codecs[i]->alignment));
  if (!room || !Stored{frame.kept.slot()}.keep(&frame.values[i], room)) return false;
  frame.made[i] = room;
  return write_as(&frame.values[i], count ? room.as<Memory>()->data : nullptr);  // null asks for the count
}

bool check_length(const Plan& plan, const Parameter& parameter, const Frame& frame, int i) {
  Py_ssize_t length = frame.lengths[i];
  if (length < 0 || (parameter.slack < 0 && length == 0)) return true;
  if (count_of(plan, parameter, frame) <= static_cast<uint64_t>(length + std::max(parameter.slack, 0)))
    return true;
  Ref asked = load(*frame.codecs[parameter.count], counter_of(plan, parameter, frame));
  return asked && fail(LengthError, "its length is %zd, but the count is %S", length, asked.as<PyObject>());
}

bool blame(const Plan& plan, int input) {
  if (input >= 0)
    name_the_culprit("%U() argument '%U': %S", plan.name, PyTuple_GetItem(plan.input_names, input));
  return false;
}

// The rarer conversions are kept out of line, so that the code for the common ones stays short.
CUDAKIT_NOINLINE bool convert(const Plan& plan, PyObject* const* given, Frame& frame, int i) {
  const Parameter& parameter = plan.parameters[i];
  if (parameter.selector >= 0) return true;
  bool is_taken = parameter.role == Role::In ? take_value(*frame.codecs[i], given[parameter.input], frame, i)
                                             : make_target(parameter, given, frame, i);
  if (is_taken && parameter.is_required && !frame.values[i])
    is_taken = fail(PyExc_TypeError, "expected %U, not %R", frame.codecs[i]->item->name, given[parameter.input]);
  return is_taken || blame(plan, parameter.input);
}

CUDAKIT_NOINLINE bool convert_dependents(const Plan& plan, PyObject* const* given, Frame& frame) {
  for (size_t i = 0; i < plan.parameters.size(); ++i) {
    const Parameter& parameter = plan.parameters[i];
    if (parameter.selector >= 0 && !select_codec(parameter, frame, i))
      return blame(plan, plan.parameters[parameter.selector].input);
    if (parameter.selector >= 0 && !make_target(parameter, given, frame, i))
      return blame(plan, parameter.input);
    if (parameter.count < 0 || parameter.role == Role::Borrowed) continue;
    if (parameter.role == Role::In && !check_length(plan, parameter, frame, i))
      return blame(plan, parameter.input);
    if (parameter.role != Role::In && !make_room(count_of(plan, parameter, frame), frame, i))
      return blame(plan, plan.parameters[parameter.count].input);
  }
  return true;
}

bool prepare(const Plan& plan, PyObject* const* given, Frame& frame) {
  int i = 0;
  for (const Parameter& parameter : plan.parameters) {
    const Codec* codec = frame.codecs[i] = parameter.codec.as<Codec>();
    if (parameter.is_scalar_output) point_at_target(frame, i);
    else if (!(parameter.role == Role::In && take_int(*codec, given[parameter.input], frame.values[i])) &&
             !convert(plan, given, frame, i))
      return false;
    ++i;
  }
  return plan.is_plain || convert_dependents(plan, given, frame);
}

CUDAKIT_NOINLINE PyObject* load_output(const Plan& plan, const Frame& frame, int i) {
  const Codec& codec = *frame.codecs[i];
  switch (plan.parameters[i].role) {
    case Role::Array: {
      auto* room = reinterpret_cast<Memory*>(frame.made[i]);
      return load_list(codec, room->data, room->size / codec.size, room);
    }
    case Role::Chars: return PyBytes_FromObject(frame.made[i]);
    case Role::Borrowed: {
      auto* first = static_cast<const char*>(frame.targets[i].pointer);
      return load_list(*codec.item, first, first ? count_of(plan, plan.parameters[i], frame) : 0, nullptr);
    }
    default: return codec.kind == Kind::Struct ? Py_NewRef(frame.made[i]) : load(codec, &frame.targets[i]);
  }
}

CUDAKIT_NOINLINE PyObject* report_failure(const Plan& plan, const Frame& frame) {
  Ref status = load(*plan.result.as<Codec>(), frame.result);
  if (!status || plan.success == Py_None) return status ? PyObject_CallOneArg(plan.fail, status) : nullptr;
  PyObject* tuple = PyTuple_New(1 + plan.outputs.size());
  for (size_t i = 0; tuple && i <= plan.outputs.size(); ++i)
    PyTuple_SET_ITEM(tuple, i, i ? Py_NewRef(Py_None) : status.release());
  return tuple;
}

// Builds the return value from the status (unless failures raise), the C result (if it is not a status), and
// the outputs. If failures raise, a single value is returned without a tuple.
CUDAKIT_NOINLINE PyObject* collect(Plan& plan, const Frame& frame) {
  bool raises = plan.success == Py_None, has_value = plan.fail == Py_None && plan.result != Py_None;
  Py_ssize_t count = !raises + has_value + plan.outputs.size();
  if (raises && count == 0) Py_RETURN_NONE;
  if (raises && count == 1)
    return has_value ? load(*plan.result.as<Codec>(), frame.result) : load_output(plan, frame, plan.outputs[0]);
  Ref tuple = PyTuple_New(count);
  if (!tuple) return nullptr;
  PyObject** item = tuple.as<PyTupleObject>()->ob_item;
  if (!raises) *item++ = Py_NewRef(plan.success);
  if (has_value && !(*item++ = load(*plan.result.as<Codec>(), frame.result))) return nullptr;
  for (int i : plan.outputs)
    if (!(*item++ = load_output(plan, frame, i))) return nullptr;
  if (plan.reuses_result) plan.last_result = Py_NewRef(tuple);
  return tuple.release();
}

// Reuses the last result tuple once the caller has dropped it, as zip() does.
PyObject* refill(const Plan& plan, const Frame& frame) {
  Ref tuple = Py_NewRef(plan.last_result);
  PyObject** item = tuple.as<PyTupleObject>()->ob_item + (plan.success != Py_None);
  for (int i : plan.outputs) {
    PyObject* value = load(*frame.codecs[i], &frame.targets[i]);
    if (!value) return nullptr;
    Py_DECREF(std::exchange(*item++, value));
  }
  return tuple.release();
}

Plan*& plan_of(PyObject* holder) { return *static_cast<Plan**>(PyModule_GetState(holder)); }

PyObject* call(PyObject* holder, PyObject* const* given, Py_ssize_t count, PyObject* keywords) {
  Plan& plan = *plan_of(holder);
  PyObject* bound[most_parameters];
  if (keywords || count != plan.inputs) {
    if (!bind_keywords(plan, given, count, keywords, bound)) return nullptr;
    given = bound;
  }
  Frame frame;
  if (!prepare(plan, given, frame)) return nullptr;
  if (!plan.address) {
    Ref address = PyObject_CallNoArgs(plan.resolve);
    if (!address || !(plan.address = PyLong_AsVoidPtr(address))) return nullptr;
  }
  if (plan.may_block) {
    void* const address = plan.address;  // Another thread that is making its first call may store it again.
    PyThreadState* thread = PyEval_SaveThread();
    plan.thunk(address, frame.values, frame.result);
    if (plan.fail == Py_None) last_errno = errno;
    PyEval_RestoreThread(thread);
  } else {
    plan.thunk(plan.address, frame.values, frame.result);
  }
  if (plan.fail != Py_None && read_as<int32_t>(frame.result) != 0) return report_failure(plan, frame);
  bool is_dropped = plan.last_result && Py_REFCNT(plan.last_result.as<PyObject>()) == 1;
  return is_dropped ? refill(plan, frame) : collect(plan, frame);
}

bool add_parameter(Plan& plan, PyObject* row) {
  Parameter parameter;
  PyObject* codec;
  if (!PyArg_ParseTuple(row, "iOiiiIp", &parameter.role, &codec, &parameter.selector, &parameter.count,
                        &parameter.slack, &parameter.version, &parameter.is_required))
    return false;
  parameter.codec = Py_NewRef(codec);
  parameter.input = parameter.role >= Role::Out ? -1 : plan.inputs++;
  parameter.is_scalar_output = parameter.role == Role::Out && parameter.selector < 0 &&
                               parameter.codec.as<Codec>()->kind <= Kind::Address;
  if (parameter.role >= Role::InOut) {
    plan.outputs.push_back(plan.parameters.size());
    plan.reuses_result &= parameter.is_scalar_output;
  }
  plan.is_plain &= parameter.selector < 0 && parameter.count < 0;
  plan.parameters.push_back(std::move(parameter));
  return plan.parameters.size() <= most_parameters || fail(PyExc_ValueError, "too many parameters");
}

void free_plan(void* holder) { delete plan_of(static_cast<PyObject*>(holder)); }

// Each plan is stored in a module object of its own, because help() and pickle treat a built-in as a plain
// function only if it is bound to a module.
PyModuleDef holder_definition = {PyModuleDef_HEAD_INIT, "plan", {}, sizeof(Plan*), {}, {}, {}, {}, free_plan};

// For "O&": stores a new reference in a Ref.
int hold(PyObject* value, Ref* holder) { return *holder = Py_NewRef(value), true; }

PyObject* make_function(PyObject*, PyObject* arguments) {
  Ref holder = PyModule_Create(&holder_definition);
  if (!holder) return nullptr;
  Plan& plan = *(plan_of(holder) = new Plan);
  PyObject *module, *rows;
  const char *name, *doc, *signature;
  if (!PyArg_ParseTuple(arguments, "UO&ssO!O&O&O&O&O&O&p", &module, hold, &plan.name, &doc, &signature,
                        &PyTuple_Type, &rows, hold, &plan.input_names, hold, &plan.defaults, hold,
                        &plan.result, hold, &plan.success, hold, &plan.fail, hold, &plan.resolve,
                        &plan.may_block) ||
      !(name = PyUnicode_AsUTF8(plan.name)))
    return nullptr;
  plan.reuses_result &= plan.fail != Py_None;
  for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(rows); ++i)
    if (!add_parameter(plan, PyTuple_GET_ITEM(rows, i))) return nullptr;
  if (!(plan.thunk = find_thunk(signature)))
    return PyErr_Format(PyExc_ImportError, "the engine is older than its tables: rebuild cudakit to call %s",
                        name);
  plan.doc = doc;
  plan.definition = {name, PyCFunction(call), METH_FASTCALL | METH_KEYWORDS, plan.doc.c_str()};
  return PyCFunction_NewEx(&plan.definition, holder, module);
}

}  // namespace

bool add_function_maker(PyObject* module) {
  static PyMethodDef functions[] = {
      {"make_function", make_function, METH_VARARGS},
      {"last_errno", [](PyObject*, PyObject*) { return PyLong_FromLong(last_errno); }, METH_NOARGS},
      {}};
  return PyModule_AddFunctions(module, functions) == 0;
}
