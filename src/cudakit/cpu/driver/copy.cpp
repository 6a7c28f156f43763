#include "copy.h"

#include <algorithm>
#include <cstring>

#include "capture.h"
#include "memory.h"

namespace cudakit::cpu {
namespace {

// Rows of bytes: one side of a copy, or what a fill covers.
struct Region {
  CUdeviceptr start;
  size_t pitch, slice_pitch, span;
  bool is_pageable;

  Region() = default;

  Region(CUmemorytype type, CUdeviceptr start, size_t pitch, size_t slice_rows, CUextent3D extent)
      : start(start), pitch(pitch), slice_pitch(pitch * slice_rows) {
    if (type == CU_MEMORYTYPE_ARRAY) lack("CUDA arrays");
    require(type == CU_MEMORYTYPE_HOST || type == CU_MEMORYTYPE_DEVICE || type == CU_MEMORYTYPE_UNIFIED,
            "the memory type %d is unknown", type);
    require(extent.height * extent.depth == 1 || pitch >= extent.width, "the pitch is less than the width");
    require(extent.depth == 1 || slice_rows >= extent.height, "a slice has fewer rows than the height");
    long double bytes = ((extent.depth - 1.0L) * slice_rows + (extent.height - 1.0L)) * pitch + extent.width;
    require(start && bytes < PTRDIFF_MAX, "the address is null, or the size is past all memory");
    span = bytes;
    is_pageable = type != CU_MEMORYTYPE_DEVICE && !allocation_at(start) && !is_quarantined(start);
    if (is_pageable) return;
    for (auto& piece : allocations_in(start, span, CUDA_ERROR_INVALID_VALUE)) {
      require(!piece->is_freed, "the memory at %#llx has been freed", start);
      require(piece->origin != Allocation::mapped || piece->place == CU_DEVICE_CPU ||
                  piece->access_of(primary_context(piece->place)),
              "no access to the mapping at %#llx has been set", start);
    }
  }

  // Checks again when the work runs, which finds a graph or a stream that has outlived its memory.
  std::vector<std::shared_ptr<Allocation>> hold() const {
    if (is_pageable) return {};
    Allocation* first = allocation_at(start);
    require(first && first->is_reachable, CUDA_ERROR_ILLEGAL_ADDRESS,
            "the memory at %#llx was not allocated when a copy or a fill came to use it", start);
    return allocations_in(start, span, CUDA_ERROR_ILLEGAL_ADDRESS);
  }

  char* row(size_t y, size_t z) const { return reinterpret_cast<char*>(start) + y * pitch + z * slice_pitch; }
};

struct Copy : Operation {
  CUextent3D extent;
  Region source, target;
  std::vector<char> staged;

  explicit Copy(const CUDA_MEMCPY3D& p)
      : Operation(CU_GRAPH_NODE_TYPE_MEMCPY), extent{p.WidthInBytes, p.Height, p.Depth} {
    params.memcpy.copyParams = p;
    require(extent.width && extent.height && extent.depth, "the copy is empty");
    auto from = p.srcMemoryType == CU_MEMORYTYPE_HOST ? CUdeviceptr(p.srcHost) : p.srcDevice;
    auto to = p.dstMemoryType == CU_MEMORYTYPE_HOST ? CUdeviceptr(p.dstHost) : p.dstDevice;
    from += p.srcXInBytes + (p.srcY + p.srcZ * p.srcHeight) * p.srcPitch;
    to += p.dstXInBytes + (p.dstY + p.dstZ * p.dstHeight) * p.dstPitch;
    source = Region(p.srcMemoryType, from, p.srcPitch, p.srcHeight, extent);
    target = Region(p.dstMemoryType, to, p.dstPitch, p.dstHeight, extent);
  }

  void stage_source() {
    Unlocked unlocked;
    staged.assign(source.row(0, 0), source.row(0, 0) + source.span);
    source.start = reinterpret_cast<CUdeviceptr>(staged.data());
  }

  void run() const override {
    auto held = std::pair(source.hold(), target.hold());
    Unlocked unlocked;
    for (size_t z = 0; z < extent.depth; z++)
      for (size_t y = 0; y < extent.height; y++)
        std::memmove(target.row(y, z), source.row(y, z), extent.width);
  }
};

struct Fill : Operation {
  Region target;

  explicit Fill(const CUDA_MEMSET_NODE_PARAMS_v2& p) : Operation(CU_GRAPH_NODE_TYPE_MEMSET) {
    params.memset = p;
    require(p.elementSize == 1 || p.elementSize == 2 || p.elementSize == 4, "an element has 1, 2 or 4 bytes");
    require(p.width && p.height && p.width < PTRDIFF_MAX / 4, "the fill is empty, or past all memory");
    require(p.dst % p.elementSize == 0 && (p.height == 1 || p.pitch % p.elementSize == 0),
            "the address or the pitch is not a multiple of the element's %u bytes", p.elementSize);
    target = Region(CU_MEMORYTYPE_DEVICE, p.dst, p.pitch, p.height, {p.width * p.elementSize, p.height, 1});
  }

  void run() const override {
    auto held = target.hold();
    Unlocked unlocked;
    const auto& p = params.memset;
    for (size_t y = 0; y < p.height; y++) {
      void* row = target.row(y, 0);
      if (p.elementSize == 1)
        std::memset(row, p.value, p.width);
      else if (p.elementSize == 2)
        std::fill_n(static_cast<uint16_t*>(row), p.width, p.value);
      else
        std::fill_n(static_cast<uint32_t*>(row), p.width, p.value);
    }
  }
};

enum Timing { in_order, blocking };

// As on a GPU, pageable memory is the caller's again when the call returns.
void copy(const CUDA_MEMCPY3D& params, CUstream handle, Timing timing) {
  auto stream = share(stream_of(handle));
  if (!params.WidthInBytes || !params.Height || !params.Depth) return;
  auto operation = std::make_shared<Copy>(params);
  operation->params.memcpy.copyCtx = stream->context->handle();
  if (timing == blocking) forbid_capture_of(*stream);
  if (is_capturing(*stream)) return capture_operation(*stream, operation);
  bool must_wait = timing == blocking || operation->target.is_pageable;
  if (!must_wait && operation->source.is_pageable) operation->stage_source();
  operation->enqueue(*stream);
  if (!must_wait) return;
  wait_for(stream->last);
  stream->context->report_fault();
}

CUDA_MEMCPY3D linear(CUmemorytype to_type, CUdeviceptr to, CUmemorytype from_type, CUdeviceptr from,
                     size_t size) {
  auto describe = [](CUmemorytype type, CUdeviceptr address, CUmemorytype& resolved, auto& host,
                     auto& device) {
    Allocation* found = allocation_at(address);
    bool is_device = found && (found->place != CU_DEVICE_CPU || found->is_managed);
    resolved = type != CU_MEMORYTYPE_UNIFIED ? type : is_device ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST;
    if (resolved == CU_MEMORYTYPE_HOST)
      host = reinterpret_cast<void*>(address);
    else
      device = address;
  };
  CUDA_MEMCPY3D params = {};
  describe(to_type, to, params.dstMemoryType, params.dstHost, params.dstDevice);
  describe(from_type, from, params.srcMemoryType, params.srcHost, params.srcDevice);
  params.WidthInBytes = size;
  params.Height = params.Depth = 1;
  return params;
}

CUDA_MEMCPY3D any_to_any(CUdeviceptr to, CUdeviceptr from, size_t size) {
  return linear(CU_MEMORYTYPE_UNIFIED, to, CU_MEMORYTYPE_UNIFIED, from, size);
}

CUDA_MEMCPY3D host_to_device(CUdeviceptr to, const void* from, size_t size) {
  return linear(CU_MEMORYTYPE_DEVICE, to, CU_MEMORYTYPE_HOST, CUdeviceptr(from), size);
}

CUDA_MEMCPY3D device_to_host(void* to, CUdeviceptr from, size_t size) {
  return linear(CU_MEMORYTYPE_HOST, CUdeviceptr(to), CU_MEMORYTYPE_DEVICE, from, size);
}

CUDA_MEMCPY3D device_to_device(CUdeviceptr to, CUdeviceptr from, size_t size) {
  return linear(CU_MEMORYTYPE_DEVICE, to, CU_MEMORYTYPE_DEVICE, from, size);
}

CUDA_MEMCPY3D one_slice(const CUDA_MEMCPY2D* plane) {
  const CUDA_MEMCPY2D& p = at(plane);
  return {p.srcXInBytes,
          p.srcY,
          0,
          0,
          p.srcMemoryType,
          p.srcHost,
          p.srcDevice,
          p.srcArray,
          nullptr,
          p.srcPitch,
          0,
          p.dstXInBytes,
          p.dstY,
          0,
          0,
          p.dstMemoryType,
          p.dstHost,
          p.dstDevice,
          p.dstArray,
          nullptr,
          p.dstPitch,
          0,
          p.WidthInBytes,
          p.Height,
          1};
}

template <class Element>
void fill(CUdeviceptr to, size_t pitch, Element value, size_t width, size_t height, CUstream handle) {
  Stream& stream = stream_of(handle);
  if (!width || !height) return;
  Allocation* found = allocation_at(to);
  require(!found || found->place != CU_DEVICE_CPU || found->access_of(*stream.context),
          "the device has no access to the host memory at %#llx", to);
  submit(stream, fill_operation({to, pitch, value, sizeof value, width, height, stream.context->handle()}));
}

}  // namespace

OperationPtr copy_operation(const CUDA_MEMCPY3D& params, Context& context) {
  auto operation = std::make_shared<Copy>(params);
  operation->params.memcpy.copyCtx = context.handle();
  return operation;
}

OperationPtr fill_operation(const CUDA_MEMSET_NODE_PARAMS_v2& params) {
  return std::make_shared<Fill>(params);
}

void check_runs(const size_t* firsts, size_t run_count, size_t item_count) {
  require(firsts && run_count && firsts[0] == 0 && firsts[run_count - 1] < item_count &&
              std::adjacent_find(firsts, firsts + run_count, std::greater_equal<>()) == firsts + run_count,
          "a batch's indices must rise from 0, and stay below its count");
}

// Each copy has a blocking form, and one in the order of a stream.
#define LIST(...) __VA_ARGS__
#define COPY(name, timing, parameters, description)                    \
  ENTRY(name, LIST parameters) { copy(description, nullptr, timing); } \
  ENTRY(name##Async, LIST parameters, CUstream stream) { copy(description, stream, in_order); }

COPY(cuMemcpy, blocking, (CUdeviceptr to, CUdeviceptr from, size_t size), any_to_any(to, from, size))
COPY(cuMemcpyHtoD, blocking, (CUdeviceptr to, const void* from, size_t size), host_to_device(to, from, size))
COPY(cuMemcpyDtoH, blocking, (void* to, CUdeviceptr from, size_t size), device_to_host(to, from, size))
COPY(cuMemcpyDtoD, in_order, (CUdeviceptr to, CUdeviceptr from, size_t size),
     device_to_device(to, from, size))
COPY(cuMemcpyPeer, in_order, (CUdeviceptr to, CUcontext, CUdeviceptr from, CUcontext, size_t size),
     device_to_device(to, from, size))
COPY(cuMemcpy2D, blocking, (const CUDA_MEMCPY2D* params), one_slice(params))
COPY(cuMemcpy3D, blocking, (const CUDA_MEMCPY3D* params), at(params))

#define FILLS(bits, Element)                                                                                \
  ENTRY(cuMemsetD##bits, CUdeviceptr to, Element value, size_t count) {                                     \
    fill(to, 0, value, count, 1, nullptr);                                                                  \
  }                                                                                                         \
  ENTRY(cuMemsetD##bits##Async, CUdeviceptr to, Element value, size_t count, CUstream stream) {             \
    fill(to, 0, value, count, 1, stream);                                                                   \
  }                                                                                                         \
  ENTRY(cuMemsetD2D##bits, CUdeviceptr to, size_t pitch, Element value, size_t width, size_t height) {      \
    fill(to, pitch, value, width, height, nullptr);                                                         \
  }                                                                                                         \
  ENTRY(cuMemsetD2D##bits##Async, CUdeviceptr to, size_t pitch, Element value, size_t width, size_t height, \
        CUstream stream) {                                                                                  \
    fill(to, pitch, value, width, height, stream);                                                          \
  }

FILLS(8, unsigned char)
FILLS(16, unsigned short)
FILLS(32, unsigned)

ENTRY(cuMemcpyBatchAsync, CUdeviceptr* targets, CUdeviceptr* sources, size_t* sizes, size_t count,
      CUmemcpyAttributes* options, size_t* first_copies, size_t option_count, CUstream handle) {
  Stream& stream = stream_of(handle);
  require(targets && sources && sizes && options && !stream.is_legacy(),
          "a batch needs copies, options, and a stream of its own");
  check_runs(first_copies, option_count, count);
  for (size_t i = 0; i < option_count; i++)
    require(options[i].srcAccessOrder, "the order of access to the sources is not set");
  require(!is_capturing(stream), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
          "a batch of copies cannot be captured");
  for (size_t i = 0; i < count; i++) Copy{any_to_any(targets[i], sources[i], sizes[i])};  // all or none
  for (size_t i = 0; i < count; i++) cuMemcpyAsync_body(targets[i], sources[i], sizes[i], handle);
}

ENTRY(cuMemcpyWithAttributesAsync, CUdeviceptr to, CUdeviceptr from, size_t size, CUmemcpyAttributes* options,
      CUstream stream) {
  size_t first = 0;
  cuMemcpyBatchAsync_body(&to, &from, &size, 1, options, &first, 1, stream);
}

}  // namespace cudakit::cpu
