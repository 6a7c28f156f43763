// Texture and surface objects. The runtime does the sampling.
#pragma once

#include "array.h"

runtime::Texture::Level level_in_memory(CUdeviceptr start, size_t width, size_t height, size_t pitch,
                                        ElementFormat format) {
  REQUIRE(start % texture_alignment == 0, "a texture's address must be a multiple of %d", texture_alignment);
  REQUIRE(
      width && height && height <= max_texture_height && pitch <= INT32_MAX && width <= pitch / format.size(),
      "the texture is empty or too large, or its rows overlap");
  allocations_in(start, (height - 1) * pitch + width * format.size(), CUDA_ERROR_INVALID_VALUE);
  return {reinterpret_cast<char*>(start), {width, height, 1}, pitch};
}

// Adds the resource's levels, and returns the format of their elements.
ElementFormat add_levels(std::vector<runtime::Texture::Level>& levels, const CUDA_RESOURCE_DESC& resource) {
  if (resource.resType == CU_RESOURCE_TYPE_ARRAY) {
    Array& array = get<Array>(resource.res.array.hArray);
    levels.push_back(array.level());
    return array.format;
  }
  if (resource.resType == CU_RESOURCE_TYPE_MIPMAPPED_ARRAY) {
    Mipmap& mipmap = get<Mipmap>(resource.res.mipmap.hMipmappedArray);
    for (Array& array : mipmap.levels) levels.push_back(array.level());
    return mipmap.levels[0].format;
  }
  if (resource.resType == CU_RESOURCE_TYPE_LINEAR) {
    auto& row = resource.res.linear;
    ElementFormat format(row.format, row.numChannels);
    levels.push_back(
        level_in_memory(row.devPtr, row.sizeInBytes / format.size(), 1, row.sizeInBytes, format));
    return format;
  }
  REQUIRE(resource.resType == CU_RESOURCE_TYPE_PITCH2D, "the resource type %d is unknown", resource.resType);
  auto& rows = resource.res.pitch2D;
  ElementFormat format(rows.format, rows.numChannels);
  REQUIRE(rows.pitchInBytes % texture_pitch_alignment == 0, "a texture's pitch must be a multiple of %d",
          texture_pitch_alignment);
  levels.push_back(level_in_memory(rows.devPtr, rows.width, rows.height, rows.pitchInBytes, format));
  return format;
}

struct Texture : Handled<CUtexObject, CUDA_ERROR_INVALID_VALUE> {
  static constexpr const char* noun = "texture or surface";

  const CUDA_RESOURCE_DESC resource;
  const CUDA_TEXTURE_DESC sampling;
  runtime::Texture layout = {};

  Texture(Context* context, const CUDA_RESOURCE_DESC& resource, const CUDA_TEXTURE_DESC& sampling,
          bool is_surface)
      : Handled(context), resource(resource), sampling(sampling) {
    ElementFormat format = add_levels(layout.levels, resource);
    layout.number = format.number;
    layout.channel_bytes = format.channel_bytes;
    layout.channels = format.channels;
    for (int axis = 0; axis < 3; axis++) {
      REQUIRE(unsigned(sampling.addressMode[axis]) <= CU_TR_ADDRESS_MODE_BORDER,
              "an address mode is unknown");
      layout.address_modes[axis] = runtime::Texture::AddressMode(sampling.addressMode[axis]);
    }
    layout.is_surface = is_surface;
    layout.is_normalized = sampling.flags & CU_TRSF_NORMALIZED_COORDINATES;
    layout.is_read_as_integer = sampling.flags & CU_TRSF_READ_AS_INTEGER;
    layout.is_srgb = sampling.flags & CU_TRSF_SRGB;
    layout.blends_texels = sampling.filterMode == CU_TR_FILTER_MODE_LINEAR;
    layout.blends_levels = sampling.mipmapFilterMode == CU_TR_FILTER_MODE_LINEAR;
    layout.level_bias = sampling.mipmapLevelBias;
    layout.first_level = sampling.minMipmapLevelClamp;
    layout.last_level = sampling.maxMipmapLevelClamp;
    std::copy_n(sampling.borderColor, 4, layout.border_color);
  }
};

ENTRY(cuTexObjectCreate, CUtexObject& texture, const CUDA_RESOURCE_DESC& resource,
      const CUDA_TEXTURE_DESC& sampling, const CUDA_RESOURCE_VIEW_DESC* view, Context& current) {
  if (view) lack("resource views");
  texture = create<Texture>(&current, resource, sampling, false).handle();
}

ENTRY(cuSurfObjectCreate, CUsurfObject& surface, const CUDA_RESOURCE_DESC& resource, Context& current) {
  REQUIRE(resource.resType == CU_RESOURCE_TYPE_ARRAY &&
              get<Array>(resource.res.array.hArray).shape.Flags & CUDA_ARRAY3D_SURFACE_LDST,
          "a surface needs an array that was created with CUDA_ARRAY3D_SURFACE_LDST");
  surface = create<Texture>(&current, resource, CUDA_TEXTURE_DESC{}, true).handle();
}

ENTRY(cuTexObjectGetResourceDesc, CUDA_RESOURCE_DESC& resource, Texture& texture) {
  resource = texture.resource;
}
ENTRY(cuTexObjectGetTextureDesc, CUDA_TEXTURE_DESC& sampling, Texture& texture) {
  sampling = texture.sampling;
}
OFFER(cuSurfObjectGetResourceDesc, cuTexObjectGetResourceDesc_body)
OFFER(cuTexObjectDestroy, destroy<Texture>)
OFFER(cuSurfObjectDestroy, destroy<Texture>)
