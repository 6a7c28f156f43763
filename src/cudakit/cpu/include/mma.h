// nvcuda::wmma. NVIDIA's own header depends on built-in functions of its compiler.
#pragma once
#pragma GCC system_header

#include "cuda_bf16.h"
#include "cudakit/fragments.h"

namespace nvcuda::wmma {

struct row_major;
struct col_major;
struct matrix_a;
struct matrix_b;
struct accumulator;
namespace precision {
struct tf32;
}
enum layout_t { mem_row_major, mem_col_major };

CUDAKIT_INLINE float __float_to_tf32(float x) { return cudakit::to_tf32(x); }

template <class T> struct helper_traits;
#define CUDAKIT_ELEMENT(T, Storage, name)                               \
  template <> struct helper_traits<T> {                                 \
    using element_type = T;                                             \
    using storage_element_type = Storage;                               \
    using fill_argument_type = Storage;                                 \
    static constexpr cudakit::Element element = cudakit::Element::name; \
  };
CUDAKIT_ELEMENT(__half, __half, f16)
CUDAKIT_ELEMENT(__nv_bfloat16, __nv_bfloat16, bf16)
CUDAKIT_ELEMENT(precision::tf32, float, tf32)
CUDAKIT_ELEMENT(float, float, f32)
CUDAKIT_ELEMENT(double, double, f64)
CUDAKIT_ELEMENT(signed char, signed char, s8)
CUDAKIT_ELEMENT(unsigned char, unsigned char, u8)
CUDAKIT_ELEMENT(int, int, s32)

template <class Use, int m, int n, int k, class T, class Layout = void> class alignas(8) fragment {
  static constexpr bool is_a = __is_same(Use, matrix_a), is_b = __is_same(Use, matrix_b);
  static constexpr int rows = is_b ? k : m, columns = is_a ? k : n, distinct = rows * columns / 32;
  static_assert((k == 16 && m * n == 256 && m >= 8 && n >= 8) || (m == 16 && n == 16 && k == 8) ||
                    (m == 8 && n == 8 && k == 4),
                "wmma has no fragment of this shape");

 public:
  using element_type = T;
  using storage_element_type = typename helper_traits<T>::storage_element_type;
  // A fragment of A or B always has 16 halves, which repeat.
  enum {
    num_elements = __is_same(T, __half) && (is_a || is_b) ? 16 : distinct,
    num_storage_elements = num_elements
  };
  storage_element_type x[num_elements];

  // Calls `move` with each element and its place in memory. The warp does so as one.
  template <class Pointer, class Move>
  CUDAKIT_INLINE static void cudakit_move(Pointer matrix, unsigned stride, bool is_by_rows,
                                          cudakit::Site site, Move move) {
    constexpr cudakit::Element type = helper_traits<T>::element;
    constexpr unsigned bytes = sizeof(storage_element_type);
    __syncwarp(~0u, site);
    unsigned alignment = (is_by_rows ? columns : rows) * bytes < 16 ? 8 : 16;
    cudakit::cudakit_check_alignment(matrix + cudakit::lane() % 2 * stride, alignment);
    for (int i = 0, lane = cudakit::lane(); i < num_elements; ++i) {
      cudakit::Place at = is_a   ? cudakit::place_in_a(m, n, k, type, lane, i % distinct)
                          : is_b ? cudakit::place_in_b(m, n, k, type, lane, i % distinct)
                                 : cudakit::place_in_c(m, n, lane, i);
      if (!is_by_rows) at = transposed(at);
      move(i, matrix[size_t(at.row) * stride + at.column]);
    }
    __syncwarp(~0u, site);
  }
};

template <class Fragment>
CUDAKIT_INLINE void fill_fragment(Fragment& f, const typename Fragment::storage_element_type& value) {
  for (auto& element : f.x) element = value;
}

template <class Fragment>
CUDAKIT_INLINE void load_matrix_sync(Fragment& f, const typename Fragment::storage_element_type* matrix,
                                     unsigned stride, layout_t layout, CUDAKIT_SITE) {
  f.cudakit_move(matrix, stride, layout == mem_row_major, site,
                 [&](int i, auto& element) CUDAKIT_INLINE_LAMBDA { f.x[i] = element; });
}

template <class Use, int m, int n, int k, class T, class Layout,
          cudakit::If<!__is_same(Use, accumulator)> = 0>
CUDAKIT_INLINE void load_matrix_sync(fragment<Use, m, n, k, T, Layout>& f,
                                     const typename helper_traits<T>::storage_element_type* matrix,
                                     unsigned stride, CUDAKIT_SITE) {
  load_matrix_sync(f, matrix, stride, __is_same(Layout, row_major) ? mem_row_major : mem_col_major, site);
}

template <int m, int n, int k, class T>
CUDAKIT_INLINE void store_matrix_sync(T* matrix, const fragment<accumulator, m, n, k, T>& f, unsigned stride,
                                      layout_t layout, CUDAKIT_SITE) {
  f.cudakit_move(matrix, stride, layout == mem_row_major, site,
                 [&](int i, T& element) CUDAKIT_INLINE_LAMBDA { element = f.x[i]; });
}

template <int m, int n, int k, class D, class T, class LayoutA, class LayoutB, class C>
CUDAKIT_INLINE void mma_sync(fragment<accumulator, m, n, k, D>& d,
                             const fragment<matrix_a, m, n, k, T, LayoutA>& a,
                             const fragment<matrix_b, m, n, k, T, LayoutB>& b,
                             const fragment<accumulator, m, n, k, C>& c, bool saturates = false,
                             CUDAKIT_SITE) {
  constexpr cudakit::Element type = helper_traits<T>::element;
  cudakit::cudakit_multiply(
      {m, n, k, type, type, helper_traits<C>::element, helper_traits<D>::element, saturates}, a.x, b.x, c.x,
      d.x, site);
}

}  // namespace nvcuda::wmma
