// The tensor cores' product. Sums are made in double and rounded once.
#include <climits>
#include <cmath>
#include <cstring>

#include "../include/cudakit/fragments.h"
#include "../include/cudakit/rounding.h"
#include "block.h"

namespace cudakit::runtime {
namespace {

struct Operands {
  const void *a, *b, *c;
  void* d;
};

template <class T> T element_at(const void* fragment, int index) {
  T value;
  memcpy(&value, static_cast<const char*>(fragment) + index * sizeof(T), sizeof(T));
  return value;
}

double decode(Element type, const void* fragment, int index) {
  auto nibble = [&] { return element_at<uint8_t>(fragment, index / 2) >> index % 2 * 4 & 15; };
  switch (type) {
    case Element::f16: return widen<10>(element_at<uint16_t>(fragment, index));
    case Element::bf16: return widen<7>(element_at<uint16_t>(fragment, index));
    case Element::tf32: return bit_cast<float>(element_at<uint32_t>(fragment, index) & 0xffffe000);
    case Element::f32: return element_at<float>(fragment, index);
    case Element::f64: return element_at<double>(fragment, index);
    case Element::e4m3: return widen_e4m3(element_at<uint8_t>(fragment, index));
    case Element::e5m2: return widen<10>(element_at<uint8_t>(fragment, index) << 8);
    case Element::s4: return (nibble() ^ 8) - 8;
    case Element::u4: return nibble();
    case Element::s8: return element_at<int8_t>(fragment, index);
    case Element::u8: return element_at<uint8_t>(fragment, index);
    default: return element_at<int32_t>(fragment, index);
  }
}

void encode(const Product& product, double sum, void* fragment, int index) {
  auto store = [&](auto value) {
    memcpy(static_cast<char*>(fragment) + index * sizeof value, &value, sizeof value);
  };
  switch (product.d) {
    case Element::f16: return store(narrow<10>(sum, rn));
    case Element::f32: return store(float(sum));
    case Element::f64: return store(sum);
    default:
      return store(int32_t(int64_t(product.saturates ? std::clamp<double>(sum, INT_MIN, INT_MAX) : sum)));
  }
}

void multiply(const Product& product, const Bits* lanes) {
  auto [m, n, k, a_type, b_type, c_type, d_type, saturates] = product;
  constexpr int most = 16 * 64;
  double rows[most], columns[most];
  for (int lane = 0; lane < 32; ++lane) {
    auto& operands = *reinterpret_cast<const Operands*>(lanes[lane]);
    for (int i = 0; i < m * k / 32; ++i) {
      Place place = place_in_a(m, n, k, a_type, lane, i);
      rows[place.row * k + place.column] = decode(a_type, operands.a, i);
    }
    for (int i = 0; i < n * k / 32; ++i) {
      Place place = place_in_b(m, n, k, b_type, lane, i);
      columns[place.column * k + place.row] = decode(b_type, operands.b, i);
    }
  }
  for (int lane = 0; lane < 32; ++lane) {
    auto& operands = *reinterpret_cast<const Operands*>(lanes[lane]);
    for (int i = 0; i < m * n / 32; ++i) {
      Place place = place_in_c(m, n, lane, i);
      const double *row = rows + place.row * k, *column = columns + place.column * k;
      double sum = decode(c_type, operands.c, i);
      if (d_type == Element::f64)
        for (int j = 0; j < k; ++j) sum = std::fma(row[j], column[j], sum);
      else
        for (int j = 0; j < k; ++j) sum += row[j] * column[j];
      encode(product, sum, operands.d, i);
    }
  }
}

}  // namespace
}  // namespace cudakit::runtime

// Lane 0 resumes first, and computes the whole product while the other lanes' operands are still on their
// stacks.
extern "C" __attribute__((visibility("default"))) void cudakit::cudakit_multiply(
    Product product, const void* a, const void* b, const void* c, void* d, Site site) {
  using namespace runtime;
  Operands operands{a, b, c, d};
  if (running->wait(Wait::warp, site, Bits(&operands), ~0u).mask != ~0u)
    running->fail(launch_failed, site, "a matrix product that not all 32 lanes of the warp reach");
  if (running->current % 32 == 0) multiply(product, running->warp().values);
}
