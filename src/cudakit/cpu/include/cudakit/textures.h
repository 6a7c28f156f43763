// Reading textures, and reading and writing surfaces.
#pragma once
#pragma GCC system_header

typedef unsigned long long cudaTextureObject_t, cudaSurfaceObject_t;
// NVIDIA's surface_types.h defines this enum too, so we define its include guard.
#define __SURFACE_TYPES_H__
enum cudaSurfaceBoundaryMode { cudaBoundaryModeZero, cudaBoundaryModeClamp, cudaBoundaryModeTrap };

namespace cudakit {

template <class T> auto channel_of(T& vector, int) -> decltype(vector.x);
template <class T> T channel_of(T&, long);

template <class T> CUDAKIT_INLINE T look_up_texel(Bits texture, const Lookup& lookup, Site site) {
  T texel;
  using Channel = decltype(channel_of(texel, 0));
  unsigned channels[4];
  cudakit_sample(texture, lookup, channels, site);
  for (Size i = 0; i < sizeof(T) / sizeof(Channel); ++i)
    reinterpret_cast<Channel*>(&texel)[i] = bit_cast<Channel>(channels[i]);
  return texel;
}

// Like textures, surfaces are not checked for races.
template <class T> CUDAKIT_INLINE T read_element(void* element) {
  return element ? load_unchecked(static_cast<T*>(element)) : T{};
}
template <class T> CUDAKIT_INLINE void write_element(void* element, T value) {
  if (element) store_unchecked(static_cast<T*>(element), value);
}

}  // namespace cudakit

#define CUDAKIT_LIST(...) __VA_ARGS__
#define CUDAKIT_TEXTURE(name, parameters, way, ...)                                                        \
  template <class T> CUDAKIT_INLINE T name(cudaTextureObject_t t, CUDAKIT_LIST parameters, CUDAKIT_SITE) { \
    return cudakit::look_up_texel<T>(t, {cudakit::Lookup::way, __VA_ARGS__}, site);                        \
  }                                                                                                        \
  template <class T>                                                                                       \
  CUDAKIT_INLINE void name(T* texel, cudaTextureObject_t t, CUDAKIT_LIST parameters, CUDAKIT_SITE) {       \
    *texel = cudakit::look_up_texel<T>(t, {cudakit::Lookup::way, __VA_ARGS__}, site);                      \
  }
CUDAKIT_TEXTURE(tex1Dfetch, (int x), fetch, 1, {}, 0, x)
CUDAKIT_TEXTURE(tex1D, (float x), sample, 1, {x})
CUDAKIT_TEXTURE(tex2D, (float x, float y), sample, 2, {x, y})
CUDAKIT_TEXTURE(tex3D, (float x, float y, float z), sample, 3, {x, y, z})
CUDAKIT_TEXTURE(tex1DLod, (float x, float level), sample, 1, {x}, level)
CUDAKIT_TEXTURE(tex2DLod, (float x, float y, float level), sample, 2, {x, y}, level)
CUDAKIT_TEXTURE(tex3DLod, (float x, float y, float z, float level), sample, 3, {x, y, z}, level)
CUDAKIT_TEXTURE(tex1DLayered, (float x, int layer), layer, 1, {x}, 0, layer)
CUDAKIT_TEXTURE(tex2DLayered, (float x, float y, int layer), layer, 2, {x, y}, 0, layer)
CUDAKIT_TEXTURE(tex1DLayeredLod, (float x, int layer, float level), layer, 1, {x}, level, layer)
CUDAKIT_TEXTURE(tex2DLayeredLod, (float x, float y, int layer, float level), layer, 2, {x, y}, level, layer)
CUDAKIT_TEXTURE(tex2Dgather, (float x, float y, int channel = 0), gather, 2, {x, y}, 0, channel)

#define CUDAKIT_ON_SURFACE(parameters) \
  cudaSurfaceObject_t s, CUDAKIT_LIST parameters, cudaSurfaceBoundaryMode mode = cudaBoundaryModeTrap, CUDAKIT_SITE
#define CUDAKIT_SURFACE(name, parameters, ...)                                                         \
  template <class T> CUDAKIT_INLINE T name##read(CUDAKIT_ON_SURFACE(parameters)) {                     \
    return cudakit::read_element<T>(cudakit_surface_element(s, __VA_ARGS__, sizeof(T), mode, site));   \
  }                                                                                                    \
  template <class T> CUDAKIT_INLINE void name##read(T* value, CUDAKIT_ON_SURFACE(parameters)) {        \
    *value = cudakit::read_element<T>(cudakit_surface_element(s, __VA_ARGS__, sizeof(T), mode, site)); \
  }                                                                                                    \
  template <class T> CUDAKIT_INLINE void name##write(T value, CUDAKIT_ON_SURFACE(parameters)) {        \
    cudakit::write_element(cudakit_surface_element(s, __VA_ARGS__, sizeof(T), mode, site), value);     \
  }
CUDAKIT_SURFACE(surf1D, (int x), x, 0, 0)
CUDAKIT_SURFACE(surf2D, (int x, int y), x, y, 0)
CUDAKIT_SURFACE(surf3D, (int x, int y, int z), x, y, z)
CUDAKIT_SURFACE(surf1DLayered, (int x, int layer), x, 0, layer)
CUDAKIT_SURFACE(surf2DLayered, (int x, int y, int layer), x, y, layer)
