// Copies and fills.
#pragma once

#include "array.h"
#include "capture.h"

constexpr CUmemorytype on_host = CU_MEMORYTYPE_HOST, on_device = CU_MEMORYTYPE_DEVICE,
                       anywhere = CU_MEMORYTYPE_UNIFIED;

// Rows of bytes: one side of a copy, or what a fill covers.
struct Region {
  CUdeviceptr start;
  size_t pitch, slice_pitch, span;
  bool is_pageable;

  Region() = default;

  Region(CUmemorytype type, CUdeviceptr start, size_t pitch, size_t slice_rows, CUextent3D extent)
      : start(start), pitch(pitch), slice_pitch(pitch * slice_rows) {
    REQUIRE(type == on_host || type == on_device || type == anywhere, "the memory type %d is unknown", type);
    REQUIRE(extent.height * extent.depth == 1 || pitch >= extent.width, "the pitch is less than the width");
    REQUIRE(extent.depth == 1 || slice_rows >= extent.height, "a slice has fewer rows than the height");
    long double bytes = ((extent.depth - 1.0L) * slice_rows + (extent.height - 1.0L)) * pitch + extent.width;
    REQUIRE(start && bytes < PTRDIFF_MAX, "the address is null, or the size is too large");
    span = bytes;
    is_pageable = type != on_device && !allocation_at(start) && !is_quarantined(start);
    if (is_pageable) return;
    for (auto& piece : allocations_in(start, span, CUDA_ERROR_INVALID_VALUE)) {
      REQUIRE(!piece->is_freed, "the memory at %#llx has been freed", start);
      REQUIRE(piece->origin != Allocation::mapped || piece->place == CU_DEVICE_CPU ||
                  piece->access_of(primary_context(piece->place)),
              "no access to the mapping at %#llx has been set", start);
    }
  }

  // Checks the memory again when the work runs, to catch a graph or a stream that has outlived it.
  std::vector<std::shared_ptr<Allocation>> hold() const {
    if (is_pageable) return {};
    Allocation* first = allocation_at(start);
    REQUIRE_ELSE(first && first->is_reachable, ILLEGAL_ADDRESS,
                 "the memory at %#llx was not allocated when a copy or a fill that uses it ran", start);
    return allocations_in(start, span, CUDA_ERROR_ILLEGAL_ADDRESS);
  }

  char* row(size_t y, size_t z) const { return reinterpret_cast<char*>(start) + y * pitch + z * slice_pitch; }

  void mark_rows_written(CUextent3D extent) const {
    for (size_t z = 0; has_watched_memory && z < extent.depth; z++)
      for (size_t y = 0; y < extent.height; y++) mark_written(row(y, z), extent.width);
  }
};

Region region_in(const Array& array, size_t x, size_t y, size_t z, CUextent3D extent) {
  auto [start, extents, pitch] = array.level();
  auto fits = [](size_t first, size_t count, size_t room) { return first < room && count <= room - first; };
  REQUIRE(
      fits(x, extent.width, pitch) && fits(y, extent.height, extents[1]) && fits(z, extent.depth, extents[2]),
      "the copy runs past the array");
  return {on_device, CUdeviceptr(start) + x + (y + z * extents[1]) * pitch, pitch, extents[1], extent};
}

struct Copy : Operation {
  CUextent3D extent;
  Region source, target;
  std::vector<char> staged;

  Copy(const CUDA_MEMCPY3D& p, Context& context)
      : Operation(CU_GRAPH_NODE_TYPE_MEMCPY), extent{p.WidthInBytes, p.Height, p.Depth} {
    params.memcpy = {0, 0, context.handle(), p};
    REQUIRE(extent.width && extent.height && extent.depth, "the copy is empty");
    auto from = p.srcMemoryType == on_host ? CUdeviceptr(p.srcHost) : p.srcDevice;
    auto to = p.dstMemoryType == on_host ? CUdeviceptr(p.dstHost) : p.dstDevice;
    from += p.srcXInBytes + (p.srcY + p.srcZ * p.srcHeight) * p.srcPitch;
    to += p.dstXInBytes + (p.dstY + p.dstZ * p.dstHeight) * p.dstPitch;
    source = p.srcMemoryType == CU_MEMORYTYPE_ARRAY
                 ? region_in(get<Array>(p.srcArray), p.srcXInBytes, p.srcY, p.srcZ, extent)
                 : Region(p.srcMemoryType, from, p.srcPitch, p.srcHeight, extent);
    target = p.dstMemoryType == CU_MEMORYTYPE_ARRAY
                 ? region_in(get<Array>(p.dstArray), p.dstXInBytes, p.dstY, p.dstZ, extent)
                 : Region(p.dstMemoryType, to, p.dstPitch, p.dstHeight, extent);
  }

  void stage_source() {
    Unlocked unlocked;
    staged.assign(source.row(0, 0), source.row(0, 0) + source.span);
    source.start = CUdeviceptr(staged.data());
  }

  void run() const override {
    auto held = std::pair(source.hold(), target.hold());
    target.mark_rows_written(extent);
    Unlocked unlocked;
    for (size_t z = 0; z < extent.depth; z++)
      for (size_t y = 0; y < extent.height; y++)
        std::memmove(target.row(y, z), source.row(y, z), extent.width);
  }
};

struct Fill : Operation {
  Region target;

  Fill(const CUDA_MEMSET_NODE_PARAMS_v2& p, Context& context) : Operation(CU_GRAPH_NODE_TYPE_MEMSET) {
    params.memset = p;
    params.memset.ctx = context.handle();
    REQUIRE(p.elementSize == 1 || p.elementSize == 2 || p.elementSize == 4, "an element has 1, 2 or 4 bytes");
    REQUIRE(p.width && p.height && p.width < PTRDIFF_MAX / 4, "the fill is empty or too large");
    REQUIRE(p.dst % p.elementSize == 0 && (p.height == 1 || p.pitch % p.elementSize == 0),
            "the address or the pitch is not a multiple of the element's %u bytes", p.elementSize);
    target = Region(on_device, p.dst, p.pitch, p.height, {p.width * p.elementSize, p.height, 1});
  }

  void run() const override {
    auto held = target.hold();
    const auto& p = params.memset;
    target.mark_rows_written({p.width * p.elementSize, p.height, 1});
    Unlocked unlocked;
    for (size_t y = 0; y < p.height; y++) {
      void* row = target.row(y, 0);
      if (p.elementSize == 1) std::memset(row, p.value, p.width);
      if (p.elementSize == 2) std::fill_n(static_cast<uint16_t*>(row), p.width, p.value);
      if (p.elementSize == 4) std::fill_n(static_cast<uint32_t*>(row), p.width, p.value);
    }
  }
};

enum Timing { in_order, blocking };

// As on a GPU, the caller may reuse pageable memory as soon as the call returns.
template <Timing timing>
void copy_box(const CUDA_MEMCPY3D& params, Stream& stream) {
  if (!params.WidthInBytes || !params.Height || !params.Depth) return;
  auto held = share(stream);
  auto operation = std::make_shared<Copy>(params, *stream.context);
  if (timing == blocking) forbid_capture_of(stream);
  if (is_capturing(stream)) return submit(stream, operation);
  bool must_wait = timing == blocking || operation->target.is_pageable;
  if (!must_wait && operation->source.is_pageable) operation->stage_source();
  operation->enqueue(stream);
  if (!must_wait) return;
  wait_for(stream.last);
  stream.context->report_fault();
}

template <Timing timing>
void copy_plane(const CUDA_MEMCPY2D& p, Stream& stream) {
  CUDA_MEMCPY3D one_slice = {
      p.srcXInBytes, p.srcY, 0, 0, p.srcMemoryType, p.srcHost, p.srcDevice, p.srcArray, {}, p.srcPitch, 0,
      p.dstXInBytes, p.dstY, 0, 0, p.dstMemoryType, p.dstHost, p.dstDevice, p.dstArray, {}, p.dstPitch, 0,
      p.WidthInBytes, p.Height, 1};
  copy_box<timing>(one_slice, stream);
}

CUDA_MEMCPY3D linear(CUmemorytype to_type, CUdeviceptr to, CUmemorytype from_type, CUdeviceptr from,
                     size_t size) {
  auto describe = [](CUmemorytype type, CUdeviceptr address, CUmemorytype& resolved, auto& host,
                     auto& device) {
    Allocation* found = allocation_at(address);
    resolved = type != anywhere ? type : found && !found->is_on_host() ? on_device : on_host;
    if (resolved == on_host) host = reinterpret_cast<void*>(address);
    else device = address;
  };
  CUDA_MEMCPY3D params = {.WidthInBytes = size, .Height = 1, .Depth = 1};
  describe(to_type, to, params.dstMemoryType, params.dstHost, params.dstDevice);
  describe(from_type, from, params.srcMemoryType, params.srcHost, params.srcDevice);
  return params;
}

template <Timing timing, CUmemorytype from_type, CUmemorytype to_type>
void copy_bytes(Address to, Address from, size_t size, Stream& stream) {
  copy_box<timing>(linear(to_type, to, from_type, from, size), stream);
}

OFFER(cuMemcpy, copy_bytes<blocking, anywhere, anywhere>)
OFFER(cuMemcpyAsync, copy_bytes<in_order, anywhere, anywhere>)
OFFER(cuMemcpyHtoD, copy_bytes<blocking, on_host, on_device>)
OFFER(cuMemcpyHtoDAsync, copy_bytes<in_order, on_host, on_device>)
OFFER(cuMemcpyDtoH, copy_bytes<blocking, on_device, on_host>)
OFFER(cuMemcpyDtoHAsync, copy_bytes<in_order, on_device, on_host>)
OFFER(cuMemcpyDtoD, copy_bytes<in_order, on_device, on_device>)
OFFER(cuMemcpyDtoDAsync, copy_bytes<in_order, on_device, on_device>)
OFFER(cuMemcpy2D, copy_plane<blocking>)
OFFER(cuMemcpy2DAsync, copy_plane<in_order>)
OFFER(cuMemcpy3D, copy_box<blocking>)
OFFER(cuMemcpy3DAsync, copy_box<in_order>)

ENTRY(cuMemcpyPeerAsync, CUdeviceptr to, CUcontext, CUdeviceptr from, CUcontext, size_t size,
      Stream& stream) {
  copy_bytes<in_order, on_device, on_device>(to, from, size, stream);
}
OFFER(cuMemcpyPeer, cuMemcpyPeerAsync_body)

ENTRY(cuMemcpyBatchAsync, CUdeviceptr* targets, CUdeviceptr* sources, size_t* sizes, size_t count,
      CUmemcpyAttributes* options, size_t* first_copies, size_t option_count, Stream& stream) {
  REQUIRE(targets && sources && sizes && options && !stream.is_legacy(),
          "a batch needs copies, attributes, and a stream other than the legacy default stream");
  check_runs(first_copies, option_count, count);
  for (size_t i = 0; i < option_count; i++)
    REQUIRE(options[i].srcAccessOrder, "the order of access to the sources is not set");
  REQUIRE_ELSE(!is_capturing(stream), STREAM_CAPTURE_UNSUPPORTED, "a batch of copies cannot be captured");
  auto held = share(stream);
  auto box = [&](size_t i) { return linear(anywhere, targets[i], anywhere, sources[i], sizes[i]); };
  for (size_t i = 0; i < count; i++) Copy{box(i), *stream.context};  // all or none
  for (size_t i = 0; i < count; i++) copy_box<in_order>(box(i), stream);
}

ENTRY(cuMemcpyWithAttributesAsync, CUdeviceptr to, CUdeviceptr from, size_t size, CUmemcpyAttributes* options,
      Stream& stream) {
  size_t first = 0;
  cuMemcpyBatchAsync_body(&to, &from, &size, 1, options, &first, 1, stream);
}

template <class Element>
void fill_rows(CUdeviceptr to, size_t pitch, Element value, size_t width, size_t height, Stream& stream) {
  if (!width || !height) return;
  Allocation* found = allocation_at(to);
  REQUIRE(!found || found->place != CU_DEVICE_CPU || found->access_of(*stream.context),
          "the device has no access to the host memory at %#llx", to);
  CUDA_MEMSET_NODE_PARAMS_v2 params = {to, pitch, value, sizeof value, width, height};
  submit(stream, std::make_shared<Fill>(params, *stream.context));
}

template <class Element>
void fill_row(CUdeviceptr to, Element value, size_t count, Stream& stream) {
  fill_rows(to, 0, value, count, 1, stream);
}

#define FILLS(bits)                                       \
  OFFER(cuMemsetD##bits, fill_row<uint##bits##_t>)        \
  OFFER(cuMemsetD##bits##Async, fill_row<uint##bits##_t>) \
  OFFER(cuMemsetD2D##bits, fill_rows<uint##bits##_t>)     \
  OFFER(cuMemsetD2D##bits##Async, fill_rows<uint##bits##_t>)
FILLS(8)
FILLS(16)
FILLS(32)
