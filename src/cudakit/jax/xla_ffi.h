// As much of XLA's foreign function interface as the handler uses. It is a stable C interface, to whose structs
// later versions only append, so building needs no JAX.
#pragma once

#include <cstddef>
#include <cstdint>

namespace xla {

constexpr int major_version = 0, minor_version = 1;
constexpr int metadata_extension = 1, internal_error = 13;

struct Error;
struct Context;

struct Extension {
  size_t struct_size;
  int type;
  Extension* next;
};

struct Header {
  size_t struct_size;
  Extension* extension;
};

struct Version {
  Header header;
  int major, minor;
};

struct Metadata {
  size_t struct_size;
  Version version;
  uint32_t traits;
};

struct MetadataRequest {
  Extension extension;
  Metadata* metadata;
};

struct ErrorRequest {
  Header header;
  const char* message;
  int code;
};

struct StreamRequest {
  Header header;
  Context* context;
  void* stream;
};

struct Api {
  Header header;
  Version version;
  const void* internal;
  Error* (*create_error)(ErrorRequest*);
  void* unused[3];
  Error* (*get_stream)(StreamRequest*);
};

struct Buffer {
  Header header;
  int dtype;
  void* data;
};

struct Buffers {
  Header header;
  int64_t count;
  int* kinds;
  Buffer** items;
};

struct Scalar {
  int dtype;
  void* value;
};

struct Attributes {
  Header header;
  int64_t count;
  int* kinds;
  void** names;
  Scalar** values;
};

struct CallFrame {
  Header header;
  const Api* api;
  Context* context;
  int stage;
  Buffers operands, results;
  Attributes attributes;
};

}  // namespace xla
