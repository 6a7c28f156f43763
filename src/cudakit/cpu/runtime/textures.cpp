// The texture unit: addressing, conversion and filtering, and the elements of surfaces.
#include <array>
#include <cmath>
#include <cstring>

#include "../include/cudakit/rounding.h"
#include "block.h"

namespace cudakit::runtime {
namespace {

using Texel = std::array<double, 4>;

const Texture& texture_of(Bits handle, bool is_surface, Site site) {
  auto found = running->textures.find(handle);
  if (found == running->textures.end())
    if (auto texture = running->grid->launch.driver->texture(handle))
      found = running->textures.emplace(handle, std::move(*texture)).first;
  if (found == running->textures.end() || found->second.is_surface != is_surface)
    running->fail(illegal_address, site,
                  format("0x%llx is not a live %s object", handle, is_surface ? "surface" : "texture"));
  return found->second;
}

char* address_of(const Texture::Level& level, size_t x_bytes, size_t y, size_t z) {
  return level.start + (z * level.extents[1] + y) * level.pitch + x_bytes;
}

bool gives_integers(const Texture& texture) {
  return texture.number != Texture::floating && (texture.is_read_as_integer || texture.channel_bytes == 4);
}

double convert(const Texture& texture, const char* address, unsigned channel) {
  uint32_t bits = 0;
  memcpy(&bits, address, texture.channel_bytes);
  if (texture.number == Texture::floating)
    return texture.channel_bytes == 2 ? widen<10>(bits) : bit_cast<float>(bits);
  unsigned spare = 32 - 8 * texture.channel_bytes;
  bool is_signed = texture.number == Texture::signed_integer;
  double value = is_signed ? double(int32_t(bits << spare) >> spare) : bits;
  if (gives_integers(texture)) return value;
  value = std::max(value / (~0u >> spare >> is_signed), -1.0);
  if (!texture.is_srgb || channel >= (texture.channels == 4 ? 3 : 1)) return value;
  return value <= 0.04045 ? value / 12.92 : std::pow((value + 0.055) / 1.055, 2.4);
}

// The colour is first stored in the texture's format. A texture of integers gives the float's bits.
double border_of(const Texture& texture, unsigned channel) {
  float color = texture.border_color[channel];
  if (gives_integers(texture)) {
    uint32_t bits = bit_cast<uint32_t>(color);
    return convert(texture, reinterpret_cast<char*>(&bits), channel);
  }
  if (texture.number == Texture::floating)
    return texture.channel_bytes == 2 ? widen<10>(narrow<10>(color, rz)) : color;
  bool is_signed = texture.number == Texture::signed_integer;
  double steps = ~0u >> (32 - 8 * texture.channel_bytes) >> is_signed;
  return std::trunc(std::clamp<double>(color, -is_signed, 1) * steps) / steps;
}

Texture::AddressMode mode_of(const Texture& texture, int axis) {
  Texture::AddressMode mode = texture.address_modes[axis];
  return mode == Texture::border || texture.is_normalized ? mode : Texture::clamp;
}

// The index of an element, or -1 for the border.
long resolve(const Texture& texture, int axis, long index, long extent) {
  Texture::AddressMode mode = mode_of(texture, axis);
  if (mode == Texture::border) return index >= 0 && index < extent ? index : -1;
  if (mode == Texture::clamp) return std::clamp(index, 0l, extent - 1);
  long period = mode == Texture::wrap ? extent : 2 * extent, turned = (index % period + period) % period;
  return turned < extent ? turned : period - 1 - turned;
}

Texel texel_at(const Texture& texture, const Texture::Level& level, const long (&at)[3]) {
  Texel texel = {};
  bool is_border = at[0] < 0 || at[1] < 0 || at[2] < 0;
  for (unsigned channel = 0; channel < texture.channels; ++channel) {
    size_t x_bytes = (at[0] * texture.channels + channel) * texture.channel_bytes;
    texel[channel] = is_border ? border_of(texture, channel)
                               : convert(texture, address_of(level, x_bytes, at[1], at[2]), channel);
  }
  return texel;
}

// A coordinate in elements, with the hardware's 8 fractional bits where it blends.
struct Position {
  long index;
  int weight;  // of the next element, in 256ths
};

Position position_of(const Texture& texture, int axis, float coordinate, size_t extent, bool blends) {
  double x = coordinate != coordinate ? 0 : std::clamp<double>(coordinate, -0x1p40, 0x1p40);
  // A fraction is cut to 21 bits, which is a 256th of an element where the extent is 8192.
  double steps = std::max<size_t>(1 << 21, 256 * extent);
  if (texture.is_normalized) x = std::floor(x * steps) / steps * extent;
  if (blends) x = std::floor((x - 0.5) * 256 + 0.5) / 256;
  bool is_on_edge = mode_of(texture, axis) == Texture::clamp && (x < 0 || x >= extent - 1);
  return {long(std::floor(x)), blends && !is_on_edge ? int(256 * (x - std::floor(x))) : 0};
}

// The hardware splits a total weight of 256 along z, then x, then y, and rounds at each step.
int weight_of(int corner, const Position (&at)[3]) {
  auto part = [](int whole, int share) { return (whole * share + 128) / 256; };
  int slice = corner & 4 ? at[2].weight : 256 - at[2].weight, right = part(slice, at[0].weight),
      left = slice - right;
  if (corner & 1) return corner & 2 ? part(right, at[1].weight) : right - part(right, at[1].weight);
  return corner & 2 ? left - part(left, 256 - at[1].weight) : part(left, 256 - at[1].weight);
}

Texel sample_level(const Texture& texture, const Texture::Level& level, const Lookup& lookup) {
  bool gathers = lookup.way == Lookup::gather,
       blends = gathers || (texture.blends_texels && !gives_integers(texture));
  // A 1D texture is sampled as 2D at y = 0, so in border mode half of a blend comes from the border.
  int axes = std::max(lookup.axes, 2);
  Position positions[3] = {};
  for (int axis = 0; axis < axes; ++axis)
    positions[axis] = position_of(texture, axis, lookup.at[axis], level.extents[axis], blends);
  long layer = lookup.way == Lookup::layer ? std::clamp<long>(lookup.index, 0, level.extents[2] - 1) : 0;
  Texel result = {};
  for (int corner = 0; corner < (blends ? 1 << axes : 1); ++corner) {
    long at[3] = {0, 0, layer};
    for (int axis = 0; axis < axes; ++axis)
      at[axis] = resolve(texture, axis, positions[axis].index + (corner >> axis & 1), level.extents[axis]);
    double weight = weight_of(corner, positions) / 256.0;
    Texel texel = texel_at(texture, level, at);
    if (!blends) return texel;
    constexpr int gather_order[] = {3, 2, 0, 1};
    if (gathers) result[gather_order[corner]] = texel[lookup.index & 3];
    else if (weight)
      for (int channel = 0; channel < 4; ++channel) result[channel] += weight * texel[channel];
  }
  return result;
}

Texel sample(const Texture& texture, const Lookup& lookup) {
  if (lookup.way == Lookup::fetch) {
    const Texture::Level& row = texture.levels[0];
    return size_t(lookup.index) < row.extents[0] ? texel_at(texture, row, {lookup.index, 0, 0}) : Texel{};
  }
  double biased = (std::floor(lookup.level * 256.0) + std::floor(texture.level_bias * 256.0)) / 256;
  double wanted = std::fmin(std::fmax(biased, texture.first_level), texture.last_level);
  double level = std::fmin(std::fmax(wanted, 0), texture.levels.size() - 1);
  if (!texture.blends_levels || gives_integers(texture)) level = std::floor(level + 0.5);
  double weight = std::floor((level - std::floor(level)) * 256) / 256;
  Texel result = sample_level(texture, texture.levels[size_t(level)], lookup);
  if (!weight) return result;
  Texel next = sample_level(texture, texture.levels[size_t(level) + 1], lookup);
  for (int channel = 0; channel < 4; ++channel) result[channel] += weight * (next[channel] - result[channel]);
  return result;
}

}  // namespace
}  // namespace cudakit::runtime

using namespace cudakit::runtime;

#pragma GCC visibility push(default)
namespace cudakit {
extern "C" {

void cudakit_sample(Bits handle, const Lookup& lookup, unsigned channels[4], Site site) {
  const Texture& texture = texture_of(handle, false, site);
  Texel texel = sample(texture, lookup);
  for (int i = 0; i < 4; ++i)
    channels[i] = gives_integers(texture) ? unsigned(int64_t(texel[i])) : bit_cast<unsigned>(float(texel[i]));
}

void* cudakit_surface_element(Bits handle, int x, int y, int z, Size size, int boundary_mode, Site site) {
  enum { zero, clamp, trap };
  const Texture& surface = texture_of(handle, true, site);
  const Texture::Level& level = surface.levels[0];
  if (x % long(size))
    running->fail(misaligned_address, site,
                  format("x is a byte offset, but %d is not a multiple of the element's %zu bytes", x, size));
  long at[3] = {x, y, z};
  long last[3] = {long(level.pitch / size * size - size), long(level.extents[1] - 1),
                  long(level.extents[2] - 1)};
  for (int axis = 0; axis < 3; ++axis) {
    if (at[axis] >= 0 && at[axis] <= last[axis]) continue;
    if (boundary_mode == trap)
      running->fail(illegal_address, site, format("(%d, %d, %d) is outside the surface", x, y, z));
    if (boundary_mode == zero || last[axis] < 0) return nullptr;
    at[axis] = std::clamp(at[axis], 0l, last[axis]);
  }
  return address_of(level, at[0], at[1], at[2]);
}

}  // extern "C"
}  // namespace cudakit
#pragma GCC visibility pop
