// CUDA arrays and mipmaps. Their elements lie row by row in ordinary memory.
#pragma once

#include "allocation.h"

struct ElementFormat {
  runtime::Texture::Number number;
  unsigned channel_bytes, channels;

  ElementFormat(CUarray_format format, unsigned channels) : channels(channels) {
    REQUIRE(channels == 1 || channels == 2 || channels == 4, "an element has 1, 2 or 4 channels");
    auto is = [&](runtime::Texture::Number kind, unsigned bytes) { number = kind, channel_bytes = bytes; };
    switch (format) {
      case CU_AD_FORMAT_UNSIGNED_INT8: is(runtime::Texture::unsigned_integer, 1); break;
      case CU_AD_FORMAT_UNSIGNED_INT16: is(runtime::Texture::unsigned_integer, 2); break;
      case CU_AD_FORMAT_UNSIGNED_INT32: is(runtime::Texture::unsigned_integer, 4); break;
      case CU_AD_FORMAT_SIGNED_INT8: is(runtime::Texture::signed_integer, 1); break;
      case CU_AD_FORMAT_SIGNED_INT16: is(runtime::Texture::signed_integer, 2); break;
      case CU_AD_FORMAT_SIGNED_INT32: is(runtime::Texture::signed_integer, 4); break;
      case CU_AD_FORMAT_HALF: is(runtime::Texture::floating, 2); break;
      case CU_AD_FORMAT_FLOAT: is(runtime::Texture::floating, 4); break;
      default: lack("compressed, planar and normalized array formats");
    }
  }

  size_t size() const { return channel_bytes * channels; }
};

const CUDA_ARRAY3D_DESCRIPTOR& checked_shape(const CUDA_ARRAY3D_DESCRIPTOR& shape) {
  if (shape.Flags & ~(CUDA_ARRAY3D_LAYERED | CUDA_ARRAY3D_SURFACE_LDST | CUDA_ARRAY3D_TEXTURE_GATHER))
    lack("cube maps, and sparse or deferred arrays");
  bool is_layered = shape.Flags & CUDA_ARRAY3D_LAYERED;
  REQUIRE(shape.Width && (is_layered ? shape.Depth : shape.Height || !shape.Depth), "an extent is 0");
  bool fits = shape.Depth ? std::max({shape.Width, shape.Height, shape.Depth}) <= max_texture_depth
                          : shape.Width <= max_texture_width && shape.Height <= max_texture_height;
  REQUIRE(fits, "the array is larger than the device allows");
  return shape;
}

struct Array : Handled<CUarray> {
  static constexpr const char* noun = "array";

  const CUDA_ARRAY3D_DESCRIPTOR shape;
  const ElementFormat format;
  const size_t rows, slices;
  const std::shared_ptr<Allocation> memory;

  Array(Context* context, const CUDA_ARRAY3D_DESCRIPTOR& given)
      : Handled(context), shape(checked_shape(given)), format(shape.Format, shape.NumChannels),
        rows(std::max<size_t>(shape.Height, 1)), slices(std::max<size_t>(shape.Depth, 1)),
        memory(std::make_shared<Allocation>(nullptr, Allocation::plain, context->device,
                                            shape.Width * format.size() * rows * slices)) {
    memory->charge.emplace(context->device, memory->size);
  }

  runtime::Texture::Level level() const {
    return {reinterpret_cast<char*>(memory->start), {shape.Width, rows, slices}, shape.Width * format.size()};
  }
};

struct Mipmap : Handled<CUmipmappedArray> {
  static constexpr const char* noun = "mipmapped array";

  std::deque<Array> levels;

  Mipmap(Context* context, CUDA_ARRAY3D_DESCRIPTOR shape, unsigned count) : Handled(context) {
    bool is_layered = shape.Flags & CUDA_ARRAY3D_LAYERED;
    auto halve = [](size_t& extent) { return extent > 1 && (extent /= 2); };
    do levels.emplace_back(context, shape);
    while (levels.size() < count &&
           halve(shape.Width) | halve(shape.Height) | (!is_layered && halve(shape.Depth)));
  }
};

// As on a GPU, this waits for all the work of the context.
template <class T>
void destroy_when_idle(T& object) {
  auto held = object.weak_from_this().lock();
  destroy<T>(object.handle());
  object.context->wait_until_idle();
}

ENTRY(cuArray3DCreate, CUarray& array, const CUDA_ARRAY3D_DESCRIPTOR& shape, Context& current) {
  array = create<Array>(&current, shape).handle();
}

ENTRY(cuArrayCreate, CUarray& array, const CUDA_ARRAY_DESCRIPTOR& shape, Context& current) {
  cuArray3DCreate_body(array, {shape.Width, shape.Height, 0, shape.Format, shape.NumChannels, 0}, current);
}

ENTRY(cuArray3DGetDescriptor, CUDA_ARRAY3D_DESCRIPTOR& shape, Array& array) { shape = array.shape; }

ENTRY(cuArrayGetDescriptor, CUDA_ARRAY_DESCRIPTOR& shape, Array& array) {
  REQUIRE(!array.shape.Depth, "the array has three dimensions");
  shape = {array.shape.Width, array.shape.Height, array.shape.Format, array.shape.NumChannels};
}

ENTRY(cuMipmappedArrayCreate, CUmipmappedArray& mipmap, const CUDA_ARRAY3D_DESCRIPTOR& shape, unsigned levels,
      Context& current) {
  mipmap = create<Mipmap>(&current, shape, levels).handle();
}

ENTRY(cuMipmappedArrayGetLevel, CUarray& array, Mipmap& mipmap, unsigned level) {
  REQUIRE(level < mipmap.levels.size(), "the mipmap has %zu levels", mipmap.levels.size());
  array = mipmap.levels[level].handle();
}

OFFER(cuArrayDestroy, destroy_when_idle<Array>)
OFFER(cuMipmappedArrayDestroy, destroy_when_idle<Mipmap>)
