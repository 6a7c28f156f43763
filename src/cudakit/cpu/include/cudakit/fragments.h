// Which elements of a matrix each lane holds for the tensor cores, as on compute capability 8.0 and later.
//
// The hardware multiplies a 16-row tile of A by an 8-column tile of B. The larger shapes of wmma are several
// such tiles, and the one with 8 rows and 32 columns is multiplied transposed.
#pragma once

#include "runtime.h"

namespace cudakit {

struct Place {
  int row, column;
};

constexpr Place transposed(Place place) { return {place.column, place.row}; }

constexpr int elements_per_register(Element type) {
  if (type == Element::s4 || type == Element::u4) return 8;
  if (type == Element::f16 || type == Element::bf16) return 2;
  return type == Element::tf32 || type == Element::f64 ? 1 : 4;
}

// Four neighbouring lanes share a row, with a register each. Later registers go down the tile, then along it.
constexpr Place place_in_tiles(int tile_rows, int columns, int packed, int lane, int index) {
  int in_tile = tile_rows * columns / 32, tile = index / in_tile, part = index % in_tile / packed;
  int halves = tile_rows / 8;
  return {tile * tile_rows + part % halves * 8 + lane / 4,
          (part / halves * 4 + lane % 4) * packed + index % packed};
}

constexpr Place place_in_a(int m, int, int k, Element type, int lane, int index) {
  return place_in_tiles(m == 8 ? 8 : 16, k, elements_per_register(type), lane, index);
}

constexpr Place place_in_b(int, int n, int k, Element type, int lane, int index) {
  return transposed(place_in_tiles(n == 32 ? 16 : 8, k, elements_per_register(type), lane, index));
}

constexpr Place place_in_c(int m, int n, int lane, int index) {
  if (n == 32) return transposed(place_in_c(n, m, lane, index));
  return place_in_tiles(m == 8 ? 8 : 16, n, 2, lane, index);
}

}  // namespace cudakit
